// Package backup copies an AppState out of the cluster. Package importer restores it.
package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/state"
)

// Export returns an AppState's spec and state at one instant.
func Export(ctx context.Context, o *objects.Client, name string, progress objects.Progress) (*exportfile.File, error) {
	object, decoded, err := o.GetWhole(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	// The export keeps spec as it is encoded here, where people should find "<", not "\u003c".
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object.Object); err != nil {
		return nil, err
	}
	file, err := exportfile.Of(text.Bytes())
	if err != nil {
		return nil, o.Fail("export", name, err)
	}
	file.AddExtensions(decoded)
	return file, nil
}

// Flat returns an AppState that has a snapshot's types, and all of its keys as defaults.
func Flat(name string, snapshot *store.Snapshot) *v1alpha1.AppState {
	state := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.AppStateSpec{Defaults: map[string]string{}}}
	state.Spec.Types = (*engine.Snapshot)(snapshot).Object().Types()
	for _, entry := range snapshot.List("") {
		state.Spec.Defaults[entry.Key] = string(entry.Value)
	}
	return state
}

// IllegalKeys returns the keys whose names a ConfigMap cannot hold, apart from reserved ones.
func IllegalKeys(object *v1alpha1.AppState) (illegal []string) {
	for _, key := range state.PlainNames(object) {
		if !strings.HasPrefix(key, v1alpha1.ReservedPrefix) && !projection.IsLegalName(key) {
			illegal = append(illegal, key)
		}
	}
	return illegal
}

// ConfigMap returns a plain ConfigMap with the present value of each key that it can hold.
func ConfigMap(state *v1alpha1.AppState, namespace string) (*corev1.ConfigMap, error) {
	content, problem := projection.Render(state, v1alpha1.Projection{Keys: []string{"*"}})
	if problem != nil && problem.Reason != v1alpha1.ReasonTooLarge {
		return nil, problem
	} else if problem != nil {
		return nil, fmt.Errorf("the keys of %s pass the 1 MiB that a ConfigMap holds: split them between projections", state.Name)
	}
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: state.Name},
		Data:       content.Data, BinaryData: content.BinaryData,
	}, nil
}
