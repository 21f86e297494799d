package store

import (
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// Version identifies one value of one key. Versions can be compared only for
// equality. Every write through this library gives a key a version that it never
// had. Another writer's change, such as kubectl's, changes the version for as
// long as the value differs: one that is put back exactly goes unnoticed.
type Version string

// Entry is a key and its value. The caller owns Value.
type Entry struct {
	Key     string
	Value   []byte
	Version Version
	// Default is true if the value is that of spec.defaults, since no app wrote one.
	Default bool
	// Expires is when the key ends, on the API server's clock. It is zero unless the
	// key was written with [TTL].
	Expires time.Time
}

// Snapshot is one committed state of an AppState. It never changes, and is safe
// for concurrent use.
type Snapshot engine.Snapshot

func (s *Snapshot) object() *state.Object { return (*engine.Snapshot)(s).Object() }

// Get returns a key's entry, or [ErrNotFound].
func (s *Snapshot) Get(key string) (Entry, error) {
	keys := &s.object().Keys
	return get(keys, key, keys.Find)
}

// List returns the entries whose keys start with prefix, sorted by key.
func (s *Snapshot) List(prefix string) []Entry {
	return list(&s.object().Keys, s.object().Keys.List(prefix))
}

// Diff returns the events that lead from an earlier snapshot to this one, for the keys
// under a prefix, sorted by key.
func (s *Snapshot) Diff(earlier *Snapshot, prefix string) []Event {
	if s == earlier {
		return nil
	}
	return diff(earlier.object(), s.object(), prefix)
}

// DryRun calls fn once as a transaction on this state, and drops its writes. It makes no
// request. It returns fn's error, or else the one that a commit would get from the limits,
// such as [ErrTooLarge]. The API server may still refuse what passes here.
func (s *Snapshot) DryRun(fn func(tx *Tx) error) error {
	return (*engine.Snapshot)(s).AsPacked().DryRun(func(tx *state.Tx) error { return fn((*Tx)(tx)) })
}

// UID returns the AppState's UID, which is empty while it does not exist.
func (s *Snapshot) UID() types.UID { return s.object().Meta.UID }

// Leader returns the record of the latest term, which is zero if there has been
// none. It cannot tell whether the holder is alive; package election can.
func (s *Snapshot) Leader() v1alpha1.Leader {
	leader := *s.object().Leader.DeepCopy()
	leader.Guard = ""
	return leader
}

// Outdated returns a channel that is closed once the store has a newer snapshot.
func (s *Snapshot) Outdated() <-chan struct{} { return (*engine.Snapshot)(s).Outdated() }

// versioner is a state's keys, or a transaction.
type versioner interface {
	Version(*format.Record) string
}

func get(keys versioner, key string, find func(string) (*format.Record, error)) (Entry, error) {
	r, err := find(key)
	if err != nil {
		return Entry{}, err
	}
	if r == nil {
		return Entry{}, outcome.ForKey(key, ErrNotFound)
	}
	return entryOf(keys, r), nil
}

func list(keys versioner, records iter.Seq[*format.Record]) (entries []Entry) {
	for r := range records {
		entries = append(entries, entryOf(keys, r))
	}
	return entries
}

func entryOf(keys versioner, r *format.Record) Entry {
	entry := Entry{Key: r.Key, Value: []byte(r.Value), Version: Version(keys.Version(r)), Default: r.IsDefault()}
	if r.Expires != 0 {
		entry.Expires = time.UnixMilli(r.Expires)
	}
	return entry
}
