// Package rollout rolls a workload when a projected key changes that its pods read
// only once. It compares hashes of those keys with a stored baseline, so it does
// not matter which events it saw, or whether it was running.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/projection/consumer"
)

// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets;daemonsets,verbs=list;watch;patch

const (
	indexUsed = "used"
	// blockedRecheck is how often a blocked roll looks again. What it lacks may be in
	// a ConfigMap that is not projected, and so not watched.
	blockedRecheck = 10 * time.Second
)

type reconciler struct {
	kind      kind
	client    client.Client
	live      client.Reader
	recorder  events.EventRecorder
	workloads reconciling.Memory[tracker]
}

// tracker is what is remembered of one workload. Losing it only restarts the wait.
type tracker struct {
	baseline *baseline
	// seen is the hash of the last snapshot, and changes times those since the last roll.
	seen    string
	changes reconciling.Debounce
	overlap overlap
	// warned holds the last warning of each reason.
	warned map[string]string
}

// Setup adds a rollout controller for each kind of workload to a manager.
func Setup(ctx context.Context, manager ctrl.Manager) error {
	for _, kind := range kinds {
		r := &reconciler{kind: kind, client: manager.GetClient(), live: manager.GetAPIReader(), recorder: manager.GetEventRecorder("appstate.dev/rollout")}
		if err := manager.GetFieldIndexer().IndexField(ctx, kind.empty(), indexUsed, func(o client.Object) []string {
			return consumer.ConfigMaps(consumer.Uses(&kind.template(o).Spec))
		}); err != nil {
			return err
		}
		if err := ctrl.NewControllerManagedBy(manager).Named("rollout-"+strings.ToLower(kind.name)).WithOptions(reconciling.Options()).
			For(kind.empty()).
			Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(reconciling.Referrers(r.client, kind.list, indexUsed))).
			Complete(r); err != nil {
			return err
		}
	}
	return setupOrphans(manager)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	workload := r.kind.empty()
	if err := r.client.Get(ctx, request.NamespacedName, workload); apierrors.IsNotFound(err) {
		return ctrl.Result{}, r.forget(ctx, request.NamespacedName)
	} else if err != nil || workload.GetDeletionTimestamp() != nil {
		return ctrl.Result{}, err
	}
	t := r.workloads.Of(request.NamespacedName, workload.GetUID())
	wait, err := r.reconcile(ctx, workload, t)
	if err != nil {
		// The write may have been applied, or may have lost a race with another.
		t.baseline = nil
		if reconciling.NamespaceIsGoing(err) {
			return ctrl.Result{}, nil
		}
		if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			r.warn(workload, t, "RollFailed", err.Error())
		}
		return ctrl.Result{}, err
	}
	r.warn(workload, t, "RollFailed", "")
	return ctrl.Result{RequeueAfter: wait}, nil
}

// forget deletes the baseline of a workload that is gone or has opted out, so that
// opting in again does not roll it.
func (r *reconciler) forget(ctx context.Context, name types.NamespacedName) error {
	if uid, known := r.workloads.UID(name); known {
		stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: baselineName(uid)}}
		if err := r.client.Delete(ctx, stored); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete the baseline: %w", err)
		}
	}
	r.workloads.Forget(name)
	return nil
}

// reconcile returns how soon to come back, or zero. The cache decides whether there
// is anything to do; what is written rests on live reads.
func (r *reconciler) reconcile(ctx context.Context, workload client.Object, t *tracker) (wait time.Duration, err error) {
	if t.baseline == nil {
		if t.baseline, err = r.load(ctx, workload); err != nil {
			return 0, err
		}
		if b := t.baseline; b.meta.UID != "" && b.meta.Labels[v1alpha1.LabelOwner] != baselineOwner {
			if err := r.save(ctx, b); err != nil {
				return 0, err
			}
		}
	}
	quiet, longest, err := timing(workload.GetAnnotations())
	if err = errors.Join(err, checkMounts(workload.GetAnnotations())); err != nil {
		r.warn(workload, t, "InvalidAnnotation", err.Error())
	} else {
		r.warn(workload, t, "InvalidAnnotation", "")
	}
	template, b, now := r.kind.template(workload), t.baseline, time.Now()
	cached, err := r.snapshot(ctx, newView(r.client, workload.GetNamespace()), workload, b)
	if err != nil {
		return 0, err
	}
	changed, unrolled := b.Taken.Compare(cached)
	newTemplate, newKeys := t.overlap.see(template, now), cached.Hash() != t.seen
	if newKeys {
		t.seen, t.overlap.early = cached.Hash(), nil
		// A return to the baseline counts too, while a roll is waiting.
		if len(changed) > 0 || t.changes.Remaining(now, quiet, longest) > 0 {
			t.changes.Touch(now)
		}
	}
	if len(changed) > 0 && (newTemplate || newKeys && now.Sub(t.overlap.changedAt) < quiet) {
		r.markEarlyPods(ctx, workload, &t.overlap)
	}
	wait = t.changes.Remaining(now, quiet, longest)
	due := wait == 0 && (len(changed) > 0 || b.Roll != nil)
	if wait == 0 && !due {
		t.changes = reconciling.Debounce{}
		r.warn(workload, t, "RollBlocked", "")
	}

	live := newView(r.live, workload.GetNamespace())
	if len(unrolled)+len(b.Taken) > 0 && unrolled.Hash() != b.Taken.Hash() {
		if err := r.follow(ctx, live, workload, b); err != nil {
			return 0, err
		}
	}
	if !due {
		return wait, nil
	}
	obstacle, err := live.obstacle(ctx, &template.Spec)
	if err != nil {
		return 0, err
	}
	if obstacle != "" {
		r.warn(workload, t, "RollBlocked", "not rolling, since "+obstacle)
		return blockedRecheck, nil
	}
	if err := r.roll(ctx, live, workload, t, cached); err != nil {
		return 0, err
	}
	// The cache may be behind what was rolled to. Whatever it shows next starts a new wait.
	t.seen, t.changes, t.overlap = "", reconciling.Debounce{}, overlap{template: t.overlap.template}
	return 0, nil
}

func (r *reconciler) snapshot(ctx context.Context, from *view, workload client.Object, b *baseline) (consumer.Snapshot, error) {
	return from.snapshot(ctx, &r.kind.template(workload).Spec, rollsForMounts(workload), b.Taken)
}

// follow makes the baseline cover the keys that the template takes now. That is no
// reason to roll: a new template starts new pods by itself.
func (r *reconciler) follow(ctx context.Context, live *view, workload client.Object, b *baseline) error {
	current, err := r.snapshot(ctx, live, workload, b)
	if err != nil {
		return err
	}
	if _, unrolled := b.Taken.Compare(current); unrolled.Hash() != b.Taken.Hash() {
		b.Taken = unrolled
		return r.save(ctx, b)
	}
	return nil
}

// roll patches the template, unless the pods have had the keys in cached from the start.
func (r *reconciler) roll(ctx context.Context, live *view, workload client.Object, t *tracker, cached consumer.Snapshot) error {
	b := t.baseline
	current, err := r.snapshot(ctx, live, workload, b)
	if err != nil {
		return err
	}
	if changed, _ := b.Taken.Compare(current); len(changed) > 0 {
		if later, _ := cached.Compare(current); len(later) == 0 && b.Roll == nil && r.needsNoRoll(ctx, workload, &t.overlap) {
			r.recorder.Eventf(workload, nil, corev1.EventTypeNormal, "RollNotNeeded", "Roll", "%s",
				projection.Clip("the pods of the new template start with the change of "+projection.QuoteKeys(changed)))
			b.Taken = current
			return r.save(ctx, b)
		}
		// The hash alone could equal one that `kubectl rollout undo` has brought back.
		b.Taken, b.Roll = current, &roll{Stamp: fmt.Sprintf("%s-%s", current.Hash(), b.meta.ResourceVersion), Keys: projection.QuoteKeys(changed)}
		if err := r.save(ctx, b); err != nil {
			return err
		}
	}
	if b.Roll == nil {
		return nil
	}
	if err := r.stamp(ctx, workload, b.Roll.Stamp); err != nil {
		return err
	}
	r.recorder.Eventf(workload, nil, corev1.EventTypeNormal, "Rolled", "Roll", "%s", projection.Clip("rolling for a change of "+b.Roll.Keys))
	b.Roll = nil
	return r.save(ctx, b)
}

// warn records a warning unless it repeats the last one. An empty one means that the problem is over.
func (r *reconciler) warn(workload client.Object, t *tracker, reason, message string) {
	if t.warned[reason] == message {
		return
	}
	if t.warned == nil {
		t.warned = map[string]string{}
	}
	if t.warned[reason] = message; message != "" {
		// The recorder folds events that differ only in their message, which would hide a new cause.
		action := fmt.Sprintf("Roll-%08x", crc32.ChecksumIEEE([]byte(message)))
		r.recorder.Eventf(workload, nil, corev1.EventTypeWarning, reason, action, "%s", projection.Clip(message))
	}
}
