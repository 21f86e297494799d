package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/projection"
)

func isAppState(owner *metav1.OwnerReference) bool {
	return owner != nil && owner.Kind == v1alpha1.Kind && strings.HasPrefix(owner.APIVersion, v1alpha1.GroupName+"/")
}

// controllerName returns the name of the AppState that controls an object, if one does.
func controllerName(object client.Object) string {
	if owner := metav1.GetControllerOfNoCopy(object); isAppState(owner) {
		return owner.Name
	}
	return ""
}

// foreign says why a ConfigMap is not this AppState's to write, or returns nil.
func foreign(configMap *corev1.ConfigMap, state *v1alpha1.AppState) *projection.Problem {
	owner, label := metav1.GetControllerOfNoCopy(configMap), configMap.Labels[v1alpha1.LabelOwner]
	switch {
	case metav1.IsControlledBy(configMap, state):
		return nil
	case owner != nil && controllerName(configMap) != state.Name:
		return projection.Problemf(v1alpha1.ReasonNotOwned,
			"the ConfigMap is controlled by %.63s %.253q: project to another name", owner.Kind, owner.Name)
	case label == state.Name:
		return nil
	case label != "":
		return projection.Problemf(v1alpha1.ReasonNotOwned,
			"the ConfigMap belongs to AppState %q: project to another name, or change its label %s", label, v1alpha1.LabelOwner)
	}
	return projection.Problemf(v1alpha1.ReasonNotOwned,
		"the ConfigMap exists and is not this AppState's: project to another name, or have its content replaced with: "+
			"kubectl label -n %s configmap %s %s=%s", configMap.Namespace, configMap.Name, v1alpha1.LabelOwner, state.Name)
}

// claim sets the label, and the owner reference that stands for the policy Delete.
// It reports whether that changed anything.
func claim(configMap *corev1.ConfigMap, state *v1alpha1.AppState, policy v1alpha1.DeletionPolicy) bool {
	before := configMap.ObjectMeta.DeepCopy()
	metav1.SetMetaDataLabel(&configMap.ObjectMeta, v1alpha1.LabelOwner, state.Name)
	if policy == v1alpha1.DeletionPolicyRetain {
		disown(configMap, state)
	} else if !metav1.IsControlledBy(configMap, state) {
		disown(configMap, state)
		owner := format.OwnerReference(state.Name, state.UID)
		owner.Controller = new(true)
		configMap.OwnerReferences = append(configMap.OwnerReferences, owner)
	}
	return !equality.Semantic.DeepEqual(before, &configMap.ObjectMeta)
}

// disown removes the references to this AppState, and to earlier ones of its name.
func disown(configMap *corev1.ConfigMap, state *v1alpha1.AppState) {
	configMap.OwnerReferences = slices.DeleteFunc(configMap.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return isAppState(&owner) && owner.Name == state.Name
	})
}

// prune deletes the ConfigMaps of projections that were removed under the policy
// Delete. One that has only the label was retained, or awaits its projection.
func (p *pass) prune(ctx context.Context) error {
	var owned corev1.ConfigMapList
	if err := p.client.List(ctx, &owned, client.InNamespace(p.state.Namespace), client.MatchingFields{indexOwner: p.state.Name}); err != nil {
		return err
	}
	var errs []error
	for _, configMap := range owned.Items {
		projected := slices.ContainsFunc(p.state.Spec.Projections, func(s v1alpha1.Projection) bool { return s.Name == configMap.Name })
		if projected || !metav1.IsControlledBy(&configMap, p.state) || configMap.DeletionTimestamp != nil {
			continue
		}
		if err := p.confirm(ctx); err != nil {
			return err
		}
		if err := p.remove(ctx, configMap.DeepCopy()); lostRace(err) {
			errs = append(errs, errStale)
		} else if err != nil {
			errs = append(errs, fmt.Errorf("remove ConfigMap %s: %w", configMap.Name, err))
		}
	}
	return errors.Join(errs...)
}

// handOver takes this AppState's owner reference off a cached ConfigMap, whose values it reads from the server.
func (p *pass) handOver(ctx context.Context, cached *corev1.ConfigMap) error {
	configMap := &corev1.ConfigMap{}
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(cached), configMap); err != nil {
		return err
	}
	if configMap.ResourceVersion != cached.ResourceVersion {
		return errStale
	}
	disown(configMap, p.state)
	return p.write(ctx, configMap)
}

func (p *pass) remove(ctx context.Context, configMap *corev1.ConfigMap) error {
	if configMap.Labels[v1alpha1.LabelOwner] != p.state.Name {
		// Someone has handed it to another AppState.
		return p.handOver(ctx, configMap)
	}
	// The version guards against a cached copy from before a change to Retain.
	if err := p.client.Delete(ctx, configMap, client.Preconditions{UID: &configMap.UID, ResourceVersion: &configMap.ResourceVersion}); err != nil {
		return err
	}
	p.recorder.Eventf(p.state, configMap, corev1.EventTypeNormal, "Deleted", "Prune", "ConfigMap %s: deleted with its projection", configMap.Name)
	return nil
}
