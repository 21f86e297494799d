package rollout

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/projection/consumer"
)

const (
	baselineKey    = "baseline.json"
	baselinePrefix = "appstate-rollout-"
	// baselineOwner is the value of a baseline's [v1alpha1.LabelOwner], which brings it into the
	// cache. No AppState's name has a capital.
	baselineOwner = "Rollout"
)

func baselineName(workload types.UID) string { return baselinePrefix + string(workload) }

// baseline is what a workload's pods were started with. It is kept in a ConfigMap
// that the workload owns, since `kubectl rollout undo` restores old annotations.
type baseline struct {
	Taken consumer.Snapshot `json:"taken"`
	// Roll is set from the decision to roll until the template is patched, so that
	// a crash between the two writes neither loses the roll nor repeats it.
	Roll *roll `json:"roll,omitempty"`

	// meta is that of the ConfigMap. It has no UID until it is saved.
	meta metav1.ObjectMeta
}

type roll struct {
	// Stamp is the next value of annotationRoll.
	Stamp string `json:"stamp"`
	// Keys names what changed, for the event.
	Keys string `json:"keys"`
}

// load reads a workload's baseline. One that is absent or damaged is empty, which
// rolls nothing.
func (r *reconciler) load(ctx context.Context, workload client.Object) (*baseline, error) {
	stored := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: workload.GetNamespace(), Name: baselineName(workload.GetUID())}
	if err := r.live.Get(ctx, key, stored); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the baseline: %w", err)
	}
	loaded := &baseline{}
	if json.Unmarshal([]byte(stored.Data[baselineKey]), loaded) != nil {
		loaded = &baseline{}
	}
	loaded.meta = stored.ObjectMeta
	loaded.meta.Namespace, loaded.meta.Name = key.Namespace, key.Name
	// A stored one that had lost its owner would be taken for an orphan.
	loaded.meta.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: r.kind.name, Name: workload.GetName(), UID: workload.GetUID(),
	}}
	return loaded, nil
}

// save writes a baseline, unless someone else has since it was read.
func (r *reconciler) save(ctx context.Context, b *baseline) error {
	text, err := json.Marshal(b)
	if err != nil {
		return err
	}
	stored := &corev1.ConfigMap{ObjectMeta: b.meta, Data: map[string]string{baselineKey: string(text)}}
	metav1.SetMetaDataLabel(&stored.ObjectMeta, v1alpha1.LabelOwner, baselineOwner)
	if b.meta.UID != "" {
		err = r.client.Update(ctx, stored)
	}
	// If it was deleted, starting afresh would lose the change that is being saved.
	if b.meta.UID == "" || apierrors.IsNotFound(err) {
		stored.UID, stored.ResourceVersion = "", ""
		err = r.client.Create(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("write the baseline: %w", err)
	}
	b.meta = stored.ObjectMeta
	return nil
}
