package replica

import (
	"slices"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Published is a state whose segments are loaded, with what the replica knows about it. It never changes.
type Published struct {
	*state.Object
	// Snapshot is shared by the states that differ only in metadata and status. Unlike the
	// object, it leaves out the keys that the replica has been told to hide.
	Snapshot *Snapshot
	// LedgerChanged is when the replica first saw the commit log, the pause and the balance as they are.
	LedgerChanged time.Time
	// NextExpiry is the earliest expiry of a key, or zero.
	NextExpiry time.Time

	outdated chan struct{}
}

// HasExpired reports whether the state holds a key that has expired by now.
func (p *Published) HasExpired(now time.Time) bool {
	return !p.NextExpiry.IsZero() && !p.NextExpiry.After(now)
}

// Snapshot is one committed content of an AppState.
type Snapshot struct {
	object   *state.Object
	outdated <-chan struct{}
	// tokensFrom is [format.Metadata.TokensFrom] on the local clock, or a little later.
	tokensFrom time.Time

	packing  sync.Once
	asPacked *state.Object
}

// Object returns the first state that had this content.
func (s *Snapshot) Object() *state.Object { return s.object }

// AsPacked is [state.Object.AsPacked], which it works out once.
func (s *Snapshot) AsPacked() *state.Object {
	s.packing.Do(func() { s.asPacked = s.object.AsPacked() })
	return s.asPacked
}

// Outdated returns a channel that is closed once there is a newer snapshot.
func (s *Snapshot) Outdated() <-chan struct{} { return s.outdated }

// UntilTokens returns how long a term or a grant must wait for [format.Metadata.TokensFrom]. That
// is positive only in the AppState's first second.
func (s *Snapshot) UntilTokens() time.Duration { return time.Until(s.tokensFrom) }

// publish makes an object of this epoch the current one. It needs r.mu.
func (r *Replica) publish(object *state.Object, sameContent bool) {
	r.publishedEpoch = r.epoch
	r.store(object, sameContent || !r.Current().Exists() && !object.Exists())
	r.loading.notify()
}

func (r *Replica) store(object *state.Object, sameContent bool) {
	defer r.changed.Notify()
	previous := r.Current()
	next := *previous
	next.Object = object
	if !next.Ledger.Commits.Equal(previous.Ledger.Commits) || next.Ledger.Pause != previous.Ledger.Pause ||
		next.Meta.Balance != previous.Meta.Balance {
		next.LedgerChanged = time.Now()
	}
	if next.Meta.Labels != previous.Meta.Labels {
		defer r.Relabelled.Notify()
	}
	if sameContent {
		r.latest.Store(&next)
		return
	}
	// A damaged object has the keys of the one before.
	if next.outdated = make(chan struct{}); object.Damage == nil {
		next.NextExpiry = object.Keys.NextExpiry()
	}
	if next.HasExpired(r.hidden) {
		object = object.Hiding(r.hidden)
	}
	next.Snapshot = &Snapshot{object: object, outdated: next.outdated, tokensFrom: previous.Snapshot.tokensFrom}
	if next.Meta.UID != previous.Meta.UID {
		// The object exists, so a second is enough whatever the clocks say.
		next.Snapshot.tokensFrom = time.Now().Add(min(next.Meta.TokensFrom().Sub(r.server.Now()), time.Second))
	}
	r.latest.Store(&next)
	close(previous.outdated)
	for s := range r.subscriptions {
		s.push(queued{snapshot: next.Snapshot, bytes: object.Size().Bytes + object.Keys.Packed.BytesBeyond(&previous.Keys.Packed)})
	}
}

// Hide makes snapshots leave out the keys that have expired by now, and returns the result.
func (r *Replica) Hide(now time.Time) *Published {
	r.mu.Lock()
	defer r.mu.Unlock()
	if current := r.Current(); now.After(r.hidden) {
		if r.hidden = now; current.HasExpired(now) {
			r.store(current.Object, false)
		}
	}
	return r.Current()
}

// What a subscription keeps for a slow consumer before it starts to skip snapshots.
const (
	backlogLength = 256
	backlogBytes  = 8 << 20
)

// Subscription is the backlog of snapshots that one consumer has yet to see.
type Subscription struct {
	// Ready is notified when Next has something to return.
	Ready waiting.Signal

	mu      sync.Mutex
	backlog []queued
	bytes   int
}

// queued is a snapshot, and about how much memory it adds to that of the one before.
type queued struct {
	snapshot *Snapshot
	bytes    int
}

// Subscribe returns the present snapshot, and a subscription to those after it.
func (r *Replica) Subscribe() (*Snapshot, *Subscription) {
	s := &Subscription{Ready: waiting.NewSignal()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subscriptions[s] = struct{}{}
	return r.Current().Snapshot, s
}

// Unsubscribe ends a subscription.
func (r *Replica) Unsubscribe(s *Subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.subscriptions, s)
}

// Backlog returns how many snapshots, and of what total size, subscribers have yet to see.
func (r *Replica) Backlog() (snapshots, bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.subscriptions {
		s.mu.Lock()
		snapshots, bytes = snapshots+len(s.backlog), bytes+s.bytes
		s.mu.Unlock()
	}
	return snapshots, bytes
}

// push adds a snapshot. In a full backlog it replaces the newest.
func (s *Subscription) push(next queued) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.backlog); n >= backlogLength || s.bytes >= backlogBytes {
		s.bytes -= s.backlog[n-1].bytes
		next.bytes, s.backlog = max(next.bytes, s.backlog[n-1].bytes), s.backlog[:n-1]
	}
	s.backlog = append(s.backlog, next)
	s.bytes += next.bytes
	s.Ready.Notify()
}

// Next removes and returns the oldest snapshot, or nil.
func (s *Subscription) Next() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.backlog) == 0 {
		return nil
	}
	next := s.backlog[0]
	s.backlog = slices.Delete(s.backlog, 0, 1)
	s.bytes -= next.bytes
	return next.snapshot
}
