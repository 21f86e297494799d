package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/jsonpatch"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/state"
)

// maxProjectionKeys is the longest list of keys that a projection may have.
const maxProjectionKeys = 256

func (im *Import) checkAdoptable() error {
	owner, label := metav1.GetControllerOf(im.configMap), im.configMap.Labels[v1alpha1.LabelOwner]
	var reason string
	switch {
	case ptr.Deref(im.configMap.Immutable, false):
		reason = "is immutable"
	case owner != nil && (!strings.HasPrefix(owner.APIVersion, v1alpha1.GroupName+"/") || owner.Name != im.Name):
		reason = fmt.Sprintf("is controlled by %s %s", owner.Kind, owner.Name)
	case label != "" && label != im.Name:
		reason = "belongs to AppState " + label
	default:
		return nil
	}
	return fmt.Errorf("ConfigMap %s %s: import without --adopt, and project to another name", im.configMap.Name, reason)
}

func (im *Import) projectionIndex(spec v1alpha1.AppStateSpec) int {
	return slices.IndexFunc(spec.Projections, func(p v1alpha1.Projection) bool { return p.Name == im.configMap.Name })
}

// newProjection names each key if it can, so that the AppState's others do not reach the pods.
func (im *Import) newProjection() v1alpha1.Projection {
	keys := projection.ConfigMapKeys(im.configMap)
	if len(keys) == 0 || len(keys) > maxProjectionKeys {
		keys = []string{"*"}
	}
	return v1alpha1.Projection{Name: im.configMap.Name, Keys: keys, DeletionPolicy: v1alpha1.DeletionPolicyRetain}
}

func (im *Import) specWithProjection(spec v1alpha1.AppStateSpec) v1alpha1.AppStateSpec {
	spec = *spec.DeepCopy()
	if i := im.projectionIndex(spec); i >= 0 {
		spec.Projections[i].DeletionPolicy = v1alpha1.DeletionPolicyRetain
	} else {
		spec.Projections = append(spec.Projections, im.newProjection())
	}
	return spec
}

// validateAdoption checks that the controller would leave the ConfigMap's content as it is.
func (im *Import) validateAdoption(ctx context.Context, o *objects.Client, result *unstructured.Unstructured, present *state.Object, steps []Step) error {
	object, err := objects.Typed(result)
	if err != nil {
		return err
	}
	im.addPackedKeys(object, present, steps)
	content, problem := projection.Render(object, object.Spec.Projections[im.projectionIndex(object.Spec)])
	if problem != nil {
		return fmt.Errorf("ConfigMap %s cannot be projected: %s", im.configMap.Name, problem.Message)
	}
	if differences := content.Differences(im.configMap); len(differences) > 0 {
		keys := projection.QuoteKeys(differences)
		if !maps.Equal(joinValues(content.Data, content.BinaryData), im.values) {
			return conflictf("nothing was imported, since the projection would add, change or remove %s in ConfigMap %s: "+
				"adopt it into an AppState of its own, or correct spec.projections", keys, im.configMap.Name)
		}
		im.Report.Warnf("%s will move from binaryData to data: files stay the same, but envFrom will take it too", keys)
	}
	return im.label(ctx, o, true)
}

// addPackedKeys puts in the result of a dry run what the packed keys will be after the steps.
func (im *Import) addPackedKeys(object *v1alpha1.AppState, present *state.Object, steps []Step) {
	packed, values := im.packing(object), joinValues(object.Data, object.BinaryData)
	for entry := range present.Keys.List("") {
		if packed.Covers(entry.Key) && !entry.IsDefault() {
			values[entry.Key] = entry.Value
		}
	}
	for _, s := range steps {
		if s.Action == Delete {
			delete(values, s.Key)
		} else if packed.Covers(s.Key) {
			values[s.Key] = im.values[s.Key]
		}
	}
	object.Data, object.BinaryData, object.Extensions = nil, map[string][]byte{}, nil
	for key, value := range values {
		object.BinaryData[key] = []byte(value)
	}
}

// label hands the ConfigMap over, unless it has changed since it was read.
func (im *Import) label(ctx context.Context, o *objects.Client, dryRun bool) error {
	patch, err := json.Marshal(corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: im.configMap.ResourceVersion, Labels: map[string]string{v1alpha1.LabelOwner: im.Name},
	}})
	if err != nil || im.configMap.Labels[v1alpha1.LabelOwner] == im.Name && projection.IsProjected(im.configMap) {
		return err
	}
	_, err = o.Core.ConfigMaps(o.Namespace).Patch(ctx, im.configMap.Name, types.MergePatchType, patch, objects.PatchOptions(dryRun))
	if apierrors.IsConflict(err) {
		return conflictf("ConfigMap %s changed during the import, and was not adopted: "+
			"stop what writes it, and run this again with --overwrite", im.configMap.Name)
	} else if err != nil {
		return fmt.Errorf("label ConfigMap %s: %w", im.configMap.Name, err)
	}
	return nil
}

// adoptConfigMap labels the ConfigMap and adds its projection. The keys must have been
// written, or the projection would empty it. The label alone changes nothing, so a
// failure between the two steps is harmless.
func (im *Import) adoptConfigMap(ctx context.Context, o *objects.Client) error {
	if err := im.label(ctx, o, false); err != nil {
		return err
	}
	if err := im.addProjection(ctx, o); err != nil {
		return fmt.Errorf("%w\nThe keys are imported. Run the same command again to finish the adoption", err)
	}
	im.Report.Adopted()
	return nil
}

// addProjection makes its patch conditional on spec, and not on the resourceVersion,
// which a busy app would always change first.
func (im *Import) addProjection(ctx context.Context, o *objects.Client) error {
	object, err := o.GetUntyped(ctx, im.Name)
	if err != nil {
		return err
	}
	state, err := objects.Typed(object)
	if err != nil {
		return err
	}
	spec, hasSpec := object.Object["spec"]
	added := []v1alpha1.Projection{im.newProjection()}
	change := jsonpatch.Add("/spec/projections/-", added[0])
	switch i := im.projectionIndex(state.Spec); {
	case i >= 0:
		change = jsonpatch.Add(fmt.Sprintf("/spec/projections/%d/deletionPolicy", i), v1alpha1.DeletionPolicyRetain)
	case !hasSpec:
		change = jsonpatch.Add("/spec", v1alpha1.AppStateSpec{Projections: added})
	case len(state.Spec.Projections) == 0:
		change = jsonpatch.Add("/spec/projections", added)
	}
	return o.Patch(ctx, im.Name, state.UID, jsonpatch.Test("/spec", spec), change)
}
