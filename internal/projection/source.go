package projection

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Source is one revision of an AppState's state. A [Renderer] reads nothing else, and
// asks only for what its projections select.
type Source interface {
	// Keys returns the keys that start with a prefix and have a value, in order.
	// It may leave out those with more than a number of slashes. The caller does not change the slice.
	Keys(ctx context.Context, prefix string, slashes int) ([]string, error)
	// Value returns what an app wrote to a key, or else its default. The caller may keep it.
	Value(ctx context.Context, key string) (value []byte, found bool, err error)
	// Leader returns the leader record, or nil.
	Leader() *v1alpha1.Leader
}

// SourceOf returns the Source of the keys that an AppState holds itself, expired or not.
// It never fails. [Open] gives all keys.
func SourceOf(state *v1alpha1.AppState) Source { return &objectSource{state: state} }

// AsIfReleased returns a shallow copy of an AppState that has a leader, with the record
// that a release would leave. That is how projections show a leader that has expired.
func AsIfReleased(state *v1alpha1.AppState) *v1alpha1.AppState {
	released := *state
	released.Leader = &v1alpha1.Leader{Term: state.Leader.Term, LeaseDurationMillis: state.Leader.LeaseDurationMillis}
	return &released
}

type objectSource struct {
	state *v1alpha1.AppState
	// sorted is nil until a glob needs it.
	sorted []string
}

func (s *objectSource) Keys(_ context.Context, prefix string, _ int) ([]string, error) {
	if s.sorted == nil {
		s.sorted = slices.Sorted(Keys(s.state))
	}
	start, _ := slices.BinarySearch(s.sorted, prefix)
	end := start
	for end < len(s.sorted) && strings.HasPrefix(s.sorted[end], prefix) {
		end++
	}
	return s.sorted[start:end], nil
}

func (s *objectSource) Value(_ context.Context, key string) ([]byte, bool, error) {
	// Without its extensions, the AppState gives a packed key's default.
	plain := v1alpha1.AppState{Spec: s.state.Spec, Data: s.state.Data, BinaryData: s.state.BinaryData}
	return plain.Value(key)
}

func (s *objectSource) Leader() *v1alpha1.Leader {
	// Packing starts a record at term 1, which unlike any claim has no lease duration.
	if l := s.state.Leader; l != nil && s.state.Extensions != nil && l.Term == 1 && l.Holder == "" && l.LeaseDurationMillis == 0 {
		return nil
	}
	return s.state.Leader
}

// Keys yields each key that has a value in the AppState itself, once.
func Keys(state *v1alpha1.AppState) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range state.Data {
			if !yield(key) {
				return
			}
		}
		for key := range state.BinaryData {
			if !yield(key) {
				return
			}
		}
		for key := range state.Spec.Defaults {
			_, text := state.Data[key]
			_, binary := state.BinaryData[key]
			if !text && !binary && !yield(key) {
				return
			}
		}
	}
}
