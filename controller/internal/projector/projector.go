// Package projector keeps a ConfigMap filled for each projection of an AppState,
// and reports on that in the AppState's status.
//
// It reads from caches, which may lag, so it holds to three rules. Every write of
// a ConfigMap is conditional on the copy that was read. A cached AppState is good
// only for replacing content that an earlier generation of it wrote, and only until
// status describes a later one; any other write waits for a live read. And status
// calls a ConfigMap ready only after reading or writing it on the server.
//
// No AppState may hold up the others, or fill etcd. So a pass waits for the AppState's
// write budget, costly passes take turns, and deletion cancels a pass.
package projector

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/appstate-dev/appstate/controller/internal/content"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/projection"
)

// +kubebuilder:rbac:groups=appstate.dev,resources=appstates,verbs=get;list;watch
// +kubebuilder:rbac:groups=appstate.dev,resources=appstates/status,verbs=patch
// +kubebuilder:rbac:groups=appstate.dev,resources=appstatesegments,verbs=get
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	indexOwner  = "owner"
	indexTarget = "target"
	// unwatchedRecheck is how often someone else's ConfigMap, or a damaged segment, is looked
	// at again. Neither is in the cache, so no event tells of a repair.
	unwatchedRecheck = 10 * time.Second
	// staleRecheck is how soon a pass is repeated that met a stale copy.
	staleRecheck = 100 * time.Millisecond
	// workers is how many passes run at once. At most one of them is costly.
	workers = 8
	// maxRest bounds the pause after a pass that had fallen behind.
	maxRest = 100 * time.Millisecond
	// budgetWarningPeriod is the least time between two warnings that an AppState waits for its budget.
	budgetWarningPeriod = 10 * time.Minute
)

// errStale means that a newer copy of something is on its way to the cache.
var errStale = errors.New("the copy is out of date")

type reconciler struct {
	client   client.Client
	live     client.Reader
	recorder events.EventRecorder
	trackers reconciling.Memory[tracker]
	accounts *reconciling.Memory[reconciling.Account]
	meters   reconciling.Memory[rateMeter]
	running  running
	line     line
	leaders  heartbeats
	dead     deadSessions
	blocks   *content.Cache
	// queue brings a pass when a key expires, even one that a failure would put off.
	queue workqueue.TypedRateLimitingInterface[ctrl.Request]
}

// tracker is what is remembered of one AppState between passes.
type tracker struct {
	account *reconciling.Account
	pace    reconciling.Pace
	reports reports
	fields  projection.Fields
	// generation is the latest that a pass has seen, and warnedAt the time of the last warning of the budget.
	generation int64
	warnedAt   time.Time
}

// restIfBehind follows a pass over a generation. If writers outpace the projector, writing as fast
// as it can would double their load, for states that no pod lives to see. So after a write it rests
// twice the pass's duration for each generation since the last pass. A write that comes alone never waits.
func (t *tracker) restIfBehind(generation int64, wrote bool, began time.Time) {
	if since := generation - t.generation; wrote && t.generation != 0 && since > 1 {
		t.pace.Rest(began, 2*since, maxRest)
	}
	t.generation = max(t.generation, generation)
}

// Setup adds the projector to a manager.
func Setup(ctx context.Context, manager ctrl.Manager, blocks *content.Cache, accounts *reconciling.Memory[reconciling.Account]) error {
	r := &reconciler{client: manager.GetClient(), live: manager.GetAPIReader(), recorder: manager.GetEventRecorder("appstate.dev/projector"), blocks: blocks, accounts: accounts}
	if err := manager.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, indexOwner, func(o client.Object) []string {
		return []string{controllerName(o)}
	}); err != nil {
		return err
	}
	if err := manager.GetFieldIndexer().IndexField(ctx, &stored.AppState{}, indexTarget, func(o client.Object) []string {
		return o.(*stored.AppState).Projections
	}); err != nil {
		return err
	}
	if err := r.leaders.setup(manager); err != nil {
		return err
	}
	if err := r.dead.setup(manager, r.leaders.changed); err != nil {
		return err
	}
	options := reconciling.Options()
	options.MaxConcurrentReconciles = workers
	return ctrl.NewControllerManagedBy(manager).Named("projector").WithOptions(options).
		For(&stored.AppState{}, builder.WithPredicates(r.observer())).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(
			reconciling.Referrers(r.client, &stored.AppStateList{}, indexTarget))).
		WatchesRawSource(source.Channel(r.leaders.changed, &handler.EnqueueRequestForObject{})).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
			r.queue = queue
			return nil
		})).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	// The pass is known before it reads the cache, so that no deletion falls between the two.
	ctx, done := r.running.start(ctx, request.NamespacedName)
	defer done()
	var wait time.Duration
	var err error
	defer func() {
		// This is deferred so that a pass that panics gives up its place too.
		if !errors.Is(err, errNotFirst) {
			r.line.leave(request.NamespacedName)
		}
	}()
	switch wait, err = r.reconcile(ctx, request.NamespacedName); {
	case errors.Is(err, errNotFirst):
		// At the low priority of a controller's first passes, it could hold up the line.
		return ctrl.Result{RequeueAfter: lineRecheck, Priority: new(0)}, nil
	case errors.Is(err, errStale):
		return ctrl.Result{RequeueAfter: staleRecheck}, nil
	case errors.Is(ctx.Err(), context.Canceled):
		// The controller is stopping, or the deletion brings a pass of its own.
		return ctrl.Result{}, nil
	case err != nil:
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}

// reconcile runs a pass if one may start. It returns how soon to come back, or zero.
func (r *reconciler) reconcile(ctx context.Context, name types.NamespacedName) (time.Duration, error) {
	object := &stored.AppState{}
	err := r.client.Get(ctx, name, object)
	if apierrors.IsNotFound(err) {
		// The garbage collector carries out the deletion policies.
		r.trackers.Forget(name)
		r.meters.Forget(name)
		r.accounts.Forget(name)
		gauges.remove(name)
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	// Otherwise a restart would bring the keys of dead sessions back. The verdict brings a pass.
	if _, known := r.dead.of(object); !known {
		return 0, nil
	}
	if r.line.isBehind(name) {
		return 0, errNotFirst
	}
	t, began := r.trackers.Of(name, object.UID), time.Now()
	t.account = r.accounts.Of(name, object.UID)
	// A pass starts only when there is no debt, and then makes all its writes. So neither
	// status nor the last projection is starved by the first.
	if wait := t.account.UntilAffordable(reconciling.Projector, object.Budget); wait > 0 {
		if began.Sub(t.warnedAt) >= budgetWarningPeriod {
			t.warnedAt = began
			log.FromContext(ctx).Info("Projections and status wait for the write budget", "budget", object.Budget.String(), "wait", wait)
			r.recorder.Eventf(object, nil, corev1.EventTypeWarning, "WriteBudgetSpent", "Project",
				"ConfigMaps and status wait for the write budget of %v a second: write less often, project less, or raise spec.writeBudget", object.Budget)
		}
		return wait, nil
	}
	if wait := t.pace.RestUntil().Sub(began); wait > 0 {
		return wait, nil
	}
	p := r.newPass(object)
	wait, err := p.run(ctx)
	if !p.expiresAt.IsZero() {
		r.queue.AddAfter(ctrl.Request{NamespacedName: name}, time.Until(p.expiresAt))
	}
	p.restIfBehind(p.state.Generation, p.wrote, began)
	return wait, err
}
