// Package importer fills an AppState from a ConfigMap, files, env files, Consul's export or a backup.
//
// An [Import] reads its sources first. It then plans what to do with each key, has the
// API server check the result in a dry run, and writes all keys in one transaction, or in
// several if they are too large for one.
package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/plugin/input"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/projection"
)

// Import is one import into one AppState. Call its Read methods, and then Run or Manifest.
type Import struct {
	Name string
	// Overwrite allows replacing keys that were written with another value.
	Overwrite bool
	// Prune deletes the written keys that the sources lack, apart from reserved ones.
	Prune bool
	// DryRun stops after the API server has checked the plan.
	DryRun bool
	// Adopt also makes the source ConfigMap a retained projection.
	Adopt bool

	Input  *input.Reader
	Report Reporter
	// Open opens the AppState, and returns the handle to write through.
	Open func(ctx context.Context, create bool, opts ...store.Option) (*engine.Handle, error)

	// values, and export or configMap, are what the sources hold.
	values map[string]string
	// attributes has those of the keys that come from an export, ours or Consul's.
	attributes map[string]exportfile.Attributes
	export     *exportfile.File
	configMap  *corev1.ConfigMap
	// heldBack has the keys of files that were left out, which Prune must not take for deleted.
	heldBack []string
	// packsFolders is whether the plan makes the keys in folders pack themselves.
	packsFolders bool
}

// Reporter is told of each stage as it completes, since a later one may still fail.
type Reporter interface {
	Warnf(format string, args ...any)
	// Progress is told how many bytes have been sent.
	Progress(done, total int)
	// Planned ends a dry run.
	Planned(steps []Step) error
	Imported(steps []Step)
	Restored(keys int)
	Adopted()
}

// The text of each of these errors says what to do next.
type (
	// ConflictError means that what the cluster holds stands in the import's way.
	ConflictError struct{ error }
	// UnknownOutcomeError means that a restore may or may not have created the AppState.
	UnknownOutcomeError struct{ error }
	// IncompleteError means that a part of the work is done, and that running again finishes it.
	IncompleteError struct{ error }
)

func conflictf(format string, args ...any) error { return ConflictError{fmt.Errorf(format, args...)} }

// Run writes what the sources hold to the AppState.
func (im *Import) Run(ctx context.Context, o *objects.Client) error {
	if im.Prune && len(im.values) == 0 {
		// Most likely the command that should have filled a pipe has failed.
		return errors.New("the sources have no key, so --prune would delete all: if you mean that, use kubectl appstate delete")
	}
	if im.export != nil {
		return im.restore(ctx, o)
	}
	return im.merge(ctx, o)
}

// Manifest returns an AppState that has the keys as spec.defaults. It makes no request.
func (im *Import) Manifest(namespace string) (*v1alpha1.AppState, error) {
	var binary []string
	for key, value := range im.values {
		if !utf8.ValidString(value) {
			binary = append(binary, key)
		}
	}
	if binary != nil {
		return nil, fmt.Errorf("a default must be UTF-8 text, unlike the value of %s: import without --as-defaults", projection.QuoteKeys(binary))
	}
	manifest := &v1alpha1.AppState{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: v1alpha1.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: im.Name},
		Spec:       v1alpha1.AppStateSpec{Defaults: im.values, History: &v1alpha1.History{Keys: []string{"**"}}},
	}
	if im.Adopt {
		manifest.Spec = im.specWithProjection(manifest.Spec)
	}
	if text, err := json.Marshal(manifest); err != nil {
		return nil, err
	} else if len(text) > v1alpha1.MaxObjectBytes || len(im.values) > v1alpha1.MaxKeys {
		return nil, &store.TooLargeError{Bytes: len(text), Keys: len(im.values), MaxBytes: v1alpha1.MaxObjectBytes, MaxKeys: v1alpha1.MaxKeys}
	}
	return manifest, nil
}
