package projector

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/liveness"
)

// +kubebuilder:rbac:groups=appstate.dev,resources=appstateheartbeats,verbs=get;list

// minCensusInterval bounds the requests that one AppState with short leases can cause.
const minCensusInterval = time.Second

// deadSessions finds the sessions that have died and that no app is left to end. It ends none,
// since the controller commits nothing.
type deadSessions struct {
	cache    client.Reader
	server   *kube.Client
	censuses reconciling.Memory[census]
	changed  chan<- event.GenericEvent

	mutex sync.Mutex
	// verdicts has an entry for each AppState with sessions, from its first look.
	verdicts map[types.NamespacedName]map[string]bool
}

type census struct {
	*liveness.Census
	looked time.Time
}

func (d *deadSessions) setup(manager ctrl.Manager, changed chan<- event.GenericEvent) (err error) {
	d.cache, d.changed, d.verdicts = manager.GetClient(), changed, map[types.NamespacedName]map[string]bool{}
	if d.server, err = kube.New(manager.GetConfig(), kube.AppStates, "none", "none"); err != nil {
		return err
	}
	hashOf := func(o client.Object) uint64 { return o.(*stored.AppState).SessionsHash }
	options := reconciling.Options()
	options.MaxConcurrentReconciles = workers
	return ctrl.NewControllerManagedBy(manager).Named("sessions").WithOptions(options).
		For(&stored.AppState{}, builder.WithPredicates(predicate.Funcs{
			CreateFunc: func(e event.CreateEvent) bool { return hashOf(e.Object) != 0 },
			UpdateFunc: func(e event.UpdateEvent) bool { return hashOf(e.ObjectOld) != hashOf(e.ObjectNew) },
		})).
		Complete(d)
}

// of returns the dead sessions of an AppState, and false if they have not been looked for yet.
func (d *deadSessions) of(object *stored.AppState) (dead map[string]bool, known bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	dead, known = d.verdicts[client.ObjectKeyFromObject(object)]
	return dead, known || object.SessionsHash == 0
}

// record reports whether the verdict is news. nil removes the last one.
func (d *deadSessions) record(name types.NamespacedName, dead map[string]bool) bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	last, known := d.verdicts[name]
	if d.verdicts[name] = dead; dead == nil {
		delete(d.verdicts, name)
	}
	return known != (dead != nil) || !maps.Equal(last, dead)
}

func (d *deadSessions) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	name, object := request.NamespacedName, &stored.AppState{}
	if err := d.cache.Get(ctx, name, object); apierrors.IsNotFound(err) {
		d.censuses.Forget(name)
		d.record(name, nil)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	c, all := d.censuses.Of(name, object.UID), object.Sessions()
	if c.Census == nil {
		c.Census = liveness.New(d.server.In(name.Namespace).Named(name.Name), liveness.Sparing)
	}
	var wait time.Duration
	if interval := c.Interval(all); interval > 0 {
		if wait = max(interval, minCensusInterval) - time.Since(c.looked); wait <= 0 {
			if err := c.Look(ctx, all); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Cannot tell which sessions are dead")
			}
			c.looked, wait = time.Now(), max(c.Interval(all), minCensusInterval)
		}
	}
	dead, settled := c.Dead(all)
	if _, known := d.of(object); (known || settled) && d.record(name, dead) {
		select {
		case d.changed <- event.GenericEvent{Object: object}:
		case <-ctx.Done():
		}
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}
