package projection

import (
	"context"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

// Source is one state of an AppState. A [Renderer] reads nothing else, and
// asks only for what its projections select.
type Source interface {
	// Keys returns the keys that start with a prefix and have a value, in order.
	// It may leave out those with more than a number of slashes. The caller does not change the slice.
	Keys(ctx context.Context, prefix string, slashes int) ([]string, error)
	// Value returns what an app wrote to a key, or else its default. The caller may keep it.
	Value(ctx context.Context, key string) (value []byte, found bool, err error)
	// Types returns spec.types. Value does not apply them.
	Types() valuetype.Types
	// Leader returns the leader record, or nil.
	Leader() *v1alpha1.Leader
}

// SourceOf returns the Source of the keys that an AppState holds itself, expired or not.
// It never fails. [Open] gives all keys.
func SourceOf(object *v1alpha1.AppState) Source {
	plain := *object
	plain.Extensions = nil
	source, _ := Open(&plain, nil) // only extensions can be unreadable
	return source
}

// AsIfReleased returns a shallow copy of an AppState that has a leader, with the record
// that a release would leave. That is how projections show a leader that has expired.
func AsIfReleased(state *v1alpha1.AppState) *v1alpha1.AppState {
	released := *state
	released.Leader = &v1alpha1.Leader{Term: state.Leader.Term, LeaseDurationMillis: state.Leader.LeaseDurationMillis}
	return &released
}
