// Package history records the revisions of an AppState's keys: those in spec.history, or else
// those that its projections take whole.
//
// A pass looks at the selected keys soon after each write, so that it knows which writers
// may have changed them. Writing a revision is held to a rate and to the write budget, and
// changes that wait for that are merged. The log is read from the server before each write,
// and written conditionally, so neither a restart nor a second controller adds a revision.
package history

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/content"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/revision"
)

const (
	// After a burst, an AppState's history is written once in each period. So is its condition.
	burst  = 3
	period = 5 * time.Second
	// After a look at the keys comes a pause this many times as long, and at most a period.
	pauseFactor = 20
	// maxCost bounds the work of matching the globs.
	maxCost projection.Cost = 250 * time.Millisecond
	// maxFetchCost bounds that of reading packed keys. It is enough to list all that an AppState can have.
	maxFetchCost projection.Cost = 2 * time.Second
	// recheck is how often a ConfigMap is read again that cannot be used. It may not be in the cache.
	recheck = 30 * time.Second
)

type reconciler struct {
	client client.Client
	live   client.Reader
	blocks *content.Cache
	inbox  inbox
	// accounts is shared with the projector, which forgets those of deleted AppStates.
	accounts *reconciling.Memory[reconciling.Account]
	trackers reconciling.Memory[tracker]
}

// tracker is what is remembered of one AppState between passes.
type tracker struct {
	// done is the generation that needs no more work, while the ConfigMap stays at version.
	done    int64
	version string
	// seen is the digest of the keys at the last look, and recorded that of the newest revision.
	seen, recorded [sha256.Size]byte
	limit          int
	// pending has the writes that may have made the changes between those two.
	pending writes

	account            *reconciling.Account
	pace               reconciling.Pace
	revisions, reports *rate.Limiter

	// problem is what the condition should say, once checked is true. omitted is the
	// problem of the newest revision, if it lacks values.
	problem, omitted *projection.Problem
	checked          bool
}

// Setup adds the history controller to a manager. It needs no right that the projector lacks.
func Setup(manager ctrl.Manager, blocks *content.Cache, accounts *reconciling.Memory[reconciling.Account]) error {
	r := &reconciler{client: manager.GetClient(), live: manager.GetAPIReader(), blocks: blocks, accounts: accounts}
	options := reconciling.Options()
	options.MaxConcurrentReconciles = 2 // each may hold a decoded log
	return ctrl.NewControllerManagedBy(manager).Named("history").WithOptions(options).
		For(&stored.AppState{}, builder.WithPredicates(r.inbox.observer())).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
			if name, ok := strings.CutSuffix(o.GetName(), revision.ConfigMapName("")); ok {
				return []ctrl.Request{{NamespacedName: types.NamespacedName{Namespace: o.GetNamespace(), Name: name}}}
			}
			return nil
		})).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := r.inbox.latest(request.NamespacedName)
	if object == nil {
		r.trackers.Forget(request.NamespacedName)
		return ctrl.Result{}, nil
	}
	t := r.trackers.Of(request.NamespacedName, object.UID)
	if t.account = r.accounts.Of(request.NamespacedName, object.UID); t.revisions == nil {
		t.revisions, t.reports = rate.NewLimiter(rate.Every(period), burst), rate.NewLimiter(rate.Every(period), burst)
	}
	p := &pass{reconciler: r, tracker: t, object: object}
	wait, err := p.run(ctx)
	if problem, ok := errors.AsType[*projection.Problem](err); ok {
		t.problem, t.checked, err = problem, true, nil
	} else if reconciling.NamespaceIsGoing(err) || errors.Is(ctx.Err(), context.Canceled) {
		return ctrl.Result{}, nil
	} else if err != nil {
		t.problem, t.checked = projection.Problemf(v1alpha1.ReasonRequestFailed, "%v", err), true
	}
	reportIn, reportErr := p.report(ctx)
	if err = errors.Join(err, reportErr); err != nil {
		return ctrl.Result{}, err
	}
	if wait == 0 || reportIn > 0 && reportIn < wait {
		wait = reportIn
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}

// untilAllowed returns how long until a limiter has a token, without taking it.
func untilAllowed(limiter *rate.Limiter) time.Duration {
	return max(0, time.Duration((1-limiter.Tokens())*float64(period)))
}
