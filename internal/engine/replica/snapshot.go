package replica

import (
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/state"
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
