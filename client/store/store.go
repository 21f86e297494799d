package store

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/sessions"
	"github.com/appstate-dev/appstate/internal/state"
)

// Store is an open AppState. It is safe for concurrent use, and fastest when a
// process shares one, since transactions that wait together commit together.
//
// A Store follows the AppState's name. While the object is deleted, calls fail
// with [ErrNoAppState]. If it is created again they use the new one, on which no
// older version or fence is valid.
type Store struct {
	handle
	metrics *metrics
}

// Open reads an AppState and starts to watch it. ctx bounds only the opening;
// the caller must call [Store.Close]. It fails with [ErrNoAppState] if there is
// no such object.
//
// A store needs the verbs get, list and watch on this one AppState, and update
// and patch to write. Packed keys need get on appstatesegments, and create, patch and
// delete to write. config.Timeout, or else ten seconds, bounds each request.
// config's rate limits are not used: a store has one commit in flight at most.
func Open(ctx context.Context, config *rest.Config, namespace, name string, opts ...Option) (*Store, error) {
	o := options{log: logr.FromContextOrDiscard(ctx), resync: 15 * time.Second}
	for _, opt := range opts {
		opt(&o)
	}
	m := newMetrics(namespace, name)
	settings := engine.Options{Namespace: namespace, Name: name, Create: o.create, Resync: o.resync, Observer: m, Log: o.log}
	if o.scoped {
		settings.Scope = state.NewScope(o.keys, o.prefixes)
	}
	e, err := engine.Open(ctx, config, settings)
	if err != nil {
		return nil, err
	}
	if err := m.register(o.registerer, e); err != nil {
		e.Close()
		return nil, e.Wrap("open", err)
	}
	if !o.scoped {
		sessions.Watch(e, o.log)
	}
	return &Store{handle: newHandle(e.Unfenced()), metrics: m}, nil
}

// Close ends the store's watch, and every call in progress: with
// [ErrOutcomeUnknown] if its write has been sent, or else with [ErrClosed]. The
// stored state stays. If the store is merging segments, it first waits up to two seconds
// for that. Close may be called again.
func (s *Store) Close() {
	s.engine.Close()
	s.metrics.unregister()
}

// Done returns a channel that is closed when the store is.
func (s *Store) Done() <-chan struct{} { return s.engine.Done() }

// Namespace returns the AppState's namespace.
func (s *Store) Namespace() string { return s.engine.Namespace() }

// Name returns the AppState's name.
func (s *Store) Name() string { return s.engine.Name() }

// Snapshot returns the latest state that the store has seen, with no request and
// no lock.
func (s *Store) Snapshot() *Snapshot { return (*Snapshot)(s.engine.Snapshot()) }

// Staleness bounds how far [Store.Snapshot] trails the server: it includes every
// write that finished longer ago than this. It stays within the resync interval
// while the server answers.
func (s *Store) Staleness() time.Duration { return s.engine.Staleness() }

// Refresh asks the server, and returns a snapshot that includes every write that
// finished before the call. If the AppState is gone, the snapshot is empty and
// has no UID.
func (s *Store) Refresh(ctx context.Context) (*Snapshot, error) {
	snapshot, err := s.engine.Refresh(ctx, state.Reads{Prefixes: []string{"", v1alpha1.ReservedPrefix}})
	return (*Snapshot)(snapshot), err
}

// Compact does at once the upkeep of packed keys that writers otherwise do in the
// background. It packs or unpacks keys as spec.packed says, merges all segments, and deletes
// those that have been out of use for a minute. No key or version changes.
// It fails with [ErrTooLarge] if keys do not fit where they should go.
func (s *Store) Compact(ctx context.Context) error { return s.engine.Compact(ctx) }
