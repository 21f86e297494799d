package store

import (
	"cmp"
	"context"
	"iter"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/state"
)

// EventType says what happened to a key.
type EventType string

// The types of event. A key whose default comes back is Updated, not Deleted.
const (
	Created EventType = "Created"
	Updated EventType = "Updated"
	Deleted EventType = "Deleted"
)

// Event is a change of one key. Old is zero if it was Created, and New if it was Deleted.
type Event struct {
	Type     EventType
	Key      string
	Old, New Entry
}

// Changes is one step from a committed state to a later one.
type Changes struct {
	// Events is sorted by key.
	Events []Event
	// Snapshot is the state after the events.
	Snapshot *Snapshot
	// Replaced is true if the AppState itself was deleted, created again or both.
	// The events then lead from the old object's keys to the new one's.
	Replaced bool
}

// Watch yields the keys under a prefix: first the present state, as Created events
// and even if there are none, and then each change, in order.
//
// The changes of one transaction come together. Those of several may be merged
// into one step: when they shared a commit, when the watch was interrupted, or
// when the consumer is far behind. So a slow consumer blocks no one, and costs
// bounded memory.
//
// The sequence ends with an error: ctx's, [ErrClosed], [ErrCorrupt], or the server's refusal.
func (s *Store) Watch(ctx context.Context, prefix string) iter.Seq2[Changes, error] {
	return func(yield func(Changes, error) bool) {
		var last *state.Object
		err := s.engine.Follow(ctx, state.Reads{Prefixes: []string{prefix}}, func(snapshot *engine.Snapshot) bool {
			first, before := last == nil, cmp.Or(last, state.Absent(""))
			last = snapshot.Object()
			changes := Changes{Events: diff(before, last, prefix), Snapshot: (*Snapshot)(snapshot), Replaced: !first && last.Meta.UID != before.Meta.UID}
			return !first && changes.Events == nil && !changes.Replaced || yield(changes, nil)
		})
		if err != nil {
			yield(Changes{}, s.engine.Wrap("watch", err))
		}
	}
}

func diff(before, after *state.Object, prefix string) (events []Event) {
	for old, next := range state.Changed(&before.Keys, &after.Keys, prefix) {
		event := Event{Type: Updated}
		if old == nil {
			event.Type = Created
		} else {
			event.Key, event.Old = old.Key, entryOf(&before.Keys, old)
		}
		if next == nil {
			event.Type = Deleted
		} else {
			event.Key, event.New = next.Key, entryOf(&after.Keys, next)
		}
		events = append(events, event)
	}
	return events
}
