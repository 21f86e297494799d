// Package history reads an AppState's revisions for the plugin, compares them, and rolls back to one.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/revision"
	"github.com/appstate-dev/appstate/internal/state"
)

// The text of each of these errors says what to do next.
type (
	// NotRecordedError means that the history lacks what was asked for.
	NotRecordedError struct{ error }
	// ChangedError means that the live state is not the one that a rollback went by.
	ChangedError struct{ error }
)

func notRecordedf(format string, args ...any) error {
	return NotRecordedError{fmt.Errorf(format, args...)}
}

// History is the revisions of one AppState. It has at least one.
type History struct {
	*revision.Log
	AppState *v1alpha1.AppState
}

// Load reads an AppState's history.
func Load(ctx context.Context, o *objects.Client, name string) (*History, error) {
	state, err := o.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	h := &History{Log: &revision.Log{}, AppState: state}
	configMap, err := o.Core.ConfigMaps(o.Namespace).Get(ctx, revision.ConfigMapName(name), metav1.GetOptions{})
	if err == nil {
		h.Log, err = revision.Read(configMap, state)
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
	case len(h.Revisions) > 0:
		return h, nil
	case revision.SelectionOf(&state.Spec).IsEmpty():
		err = NotRecordedError{errors.New(`it keeps none: give it a spec.history, with the keys of settings, such as {keys: [mode]}`)}
	default:
		err = notRecordedf("the controller has recorded nothing yet: if that lasts, `kubectl appstate doctor -n %s %s` says why", o.Namespace, name)
	}
	return nil, fmt.Errorf("read the history of appstate %s/%s: %w", o.Namespace, name, err)
}

// at returns the state of a revision.
func (h *History) at(number int64) (revision.State, error) {
	state, found := h.State(number)
	if !found {
		return state, notRecordedf("appstate %s/%s has no revision %d: its history has %d to %d",
			h.AppState.Namespace, h.AppState.Name, number, h.Revisions[0].Number, h.Newest().Number)
	}
	return state, nil
}

// Scope limits a store to the keys that the history covers, so that it loads no other segments.
func (h *History) Scope() store.Option { return store.Only(h.Newest().Prefixes()...) }

// Present returns the live state of the keys that the newest revision covers. It shows them as the
// controller would record them, so a key that expires or ends with a session counts as not written.
func (h *History) Present(keys *state.Keys) revision.State {
	state := revision.State{Selection: h.Newest().Selection, Values: map[string]revision.Value{}}
	for _, prefix := range state.Prefixes() {
		for r := range keys.List(prefix) {
			switch text, hasDefault := h.AppState.Spec.Defaults[r.Key]; {
			case !state.Covers(r.Key):
			case !r.IsFleeting():
				state.Values[r.Key] = revision.Value{Data: r.Value, Default: r.IsDefault()}
			case hasDefault:
				state.Values[r.Key] = revision.Value{Data: text, Default: true}
			}
		}
	}
	return state
}

// Of returns the revisions that changed a key, and each with which its record begins.
func (h *History) Of(key string) (revisions []revision.Revision, _ error) {
	for i, r := range h.Revisions {
		if slices.Contains(r.Changed, key) || r.Covers(key) && (i == 0 || !h.Revisions[i-1].Covers(key)) {
			revisions = append(revisions, r)
		}
	}
	if revisions == nil {
		return nil, notRecordedf("the history of appstate %s/%s does not cover %.520q: add it to spec.history.keys", h.AppState.Namespace, h.AppState.Name, key)
	}
	return revisions, nil
}

// lastChange returns the newest revision that changed any key for which wanted is true.
// The history also has the revision before it.
func (h *History) lastChange(wanted func(key string) bool) (revision.Revision, error) {
	for i := len(h.Revisions) - 1; i > 0; i-- {
		for _, key := range h.Revisions[i].Changed {
			if wanted(key) {
				return h.Revisions[i], nil
			}
		}
	}
	return revision.Revision{}, notRecordedf("the history of appstate %s/%s has no such change since its oldest revision, %d",
		h.AppState.Namespace, h.AppState.Name, h.Revisions[0].Number)
}
