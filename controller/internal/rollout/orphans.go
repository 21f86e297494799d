package rollout

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
)

// isOrphan reports whether a ConfigMap is a baseline without a workload. A restore leaves it so:
// the workload has a new UID, and the garbage collector ignores what has no owner.
func isOrphan(configMap client.Object) bool {
	return configMap.GetLabels()[v1alpha1.LabelOwner] == baselineOwner && strings.HasPrefix(configMap.GetName(), baselinePrefix) &&
		len(configMap.GetOwnerReferences()) == 0
}

// setupOrphans adds the controller that deletes those.
func setupOrphans(manager ctrl.Manager) error {
	c := manager.GetClient()
	return ctrl.NewControllerManagedBy(manager).Named("rollout-orphans").WithOptions(reconciling.Options()).
		For(&corev1.ConfigMap{}, builder.WithPredicates(predicate.NewPredicateFuncs(isOrphan))).
		Complete(reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
			configMap := &corev1.ConfigMap{}
			err := c.Get(ctx, request.NamespacedName, configMap)
			if err == nil && isOrphan(configMap) {
				err = c.Delete(ctx, configMap, client.Preconditions{UID: &configMap.UID, ResourceVersion: &configMap.ResourceVersion})
			}
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}))
}
