package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/lease"
)

// ErrNoLeader means that [Current] found no live leader.
var ErrNoLeader = errors.New("no one leads")

// Leader is a live leader as others see it. The zero value means that there is none.
type Leader struct {
	Identity string
	Term     int64
	// Addresses are what it has published so far, by name.
	Addresses map[string]string
}

func (l Leader) equal(other Leader) bool {
	return l.Identity == other.Identity && l.Term == other.Term && maps.Equal(l.Addresses, other.Addresses)
}

// Current returns the present leader, or [ErrNoLeader].
func Current(ctx context.Context, st *store.Store) (Leader, error) {
	var current Leader
	err := observe(ctx, st, func(leader Leader) bool {
		current = leader
		return false
	})
	if err == nil && current.Identity == "" {
		err = ErrNoLeader
	}
	if err != nil {
		return Leader{}, observeError(st, err)
	}
	return current, nil
}

// Observe yields the present leader, and then each change of leader or addresses,
// without campaigning. It yields the zero Leader when there is none: after a
// release, or once no heartbeat has been seen for the leader's lease duration. A
// slow consumer gets only the latest.
//
// The sequence ends with an error: ctx's, [store.ErrClosed], or the server's refusal.
func Observe(ctx context.Context, st *store.Store) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		if err := observe(ctx, st, func(leader Leader) bool { return yield(leader, nil) }); err != nil {
			yield(Leader{}, observeError(st, err))
		}
	}
}

func observeError(st *store.Store, err error) error {
	return fmt.Errorf("observe the leader of appstate %s/%s: %w", st.Namespace(), st.Name(), err)
}

func observe(ctx context.Context, st *store.Store, yield func(Leader) bool) error {
	api, err := leaseClient(st)
	if err != nil {
		return err
	}
	ctx, cancel := whileOpen(ctx, st)
	defer cancel()
	m := lease.NewMonitor(api)
	defer m.Stop()
	// The record comes first: a leader that it names has taken the Lease before.
	// The watch is replaced even if that read fails, or a silent one would stay.
	resync := func(refreshing context.Context) error {
		_, err := engine.Of(st).Confirm(refreshing)
		select {
		case syncErr := <-m.Restart(ctx):
			return cmp.Or(err, syncErr)
		case <-refreshing.Done():
			return refreshing.Err()
		}
	}
	if err := retry(ctx, func() error { return resync(ctx) }); ctx.Err() != nil {
		return whyEnded(ctx)
	} else if err != nil {
		return err
	}

	var (
		last *Leader
		// checked is the last mismatch for which the server has been asked.
		checked = mismatchOf(m.Latest(), st.Snapshot())
	)
	for {
		snapshot, seen := st.Snapshot(), m.Latest()
		leader, remaining := liveLeader(seen, snapshot)
		if found := mismatchOf(seen, snapshot); found != (mismatch{}) && found != checked {
			// A silent watch looks like a dead leader, so ask the server first. If it
			// does not answer either, the leader counts as dead.
			checked = found
			refreshing, cancel := context.WithTimeout(ctx, 2*time.Second)
			_ = resync(refreshing)
			cancel()
			continue
		}
		if ctx.Err() != nil {
			return whyEnded(ctx)
		}
		if last == nil || !last.equal(leader) {
			last = &Leader{Identity: leader.Identity, Term: leader.Term, Addresses: maps.Clone(leader.Addresses)}
			if !yield(leader) {
				return nil
			}
			continue
		}

		var expired <-chan time.Time
		if remaining > 0 {
			expired = time.After(remaining)
		}
		select {
		case <-snapshot.Outdated():
		case <-m.Changed:
		case <-expired:
		case <-ctx.Done():
		}
	}
}

// liveLeader returns the leader, if its heartbeat is alive, and how long that holds without
// another renewal.
func liveLeader(seen *lease.Observation, snapshot *store.Snapshot) (Leader, time.Duration) {
	record := snapshot.Leader()
	if record.Holder == "" || seen.Lease == nil || seen.Lease.Released() || seen.Lease.Nonce() != record.Nonce {
		return Leader{}, 0
	}
	remaining := seen.Lease.Duration() - time.Since(seen.Renewed)
	if remaining <= 0 {
		return Leader{}, 0
	}
	if len(record.Addresses) == 0 {
		record.Addresses = nil
	}
	return Leader{Identity: record.Holder, Term: record.Term, Addresses: record.Addresses}, remaining
}

// mismatch identifies a leader record that names a holder, together with a state of the
// Lease that does not show that holder alive.
type mismatch struct {
	term  int64
	nonce string
	seen  *lease.Observation
}

// mismatchOf returns the zero mismatch if the two agree.
func mismatchOf(seen *lease.Observation, snapshot *store.Snapshot) mismatch {
	record := snapshot.Leader()
	if _, remaining := liveLeader(seen, snapshot); record.Holder == "" || remaining > 0 {
		return mismatch{}
	}
	return mismatch{record.Term, record.Nonce, seen}
}
