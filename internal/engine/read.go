package engine

import (
	"context"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Snapshot is [replica.Snapshot].
type Snapshot = replica.Snapshot

// Snapshot returns the latest state that the engine has seen, with no request and no lock.
func (e *Engine) Snapshot() *Snapshot { return e.replica.Current().Snapshot }

// Staleness bounds how far [Engine.Snapshot] trails the server.
func (e *Engine) Staleness() time.Duration { return e.replica.Staleness() }

// Refresh returns a snapshot that includes every write that finished before the call. It waits
// for a commit only if one of the keys that the caller will read has expired. Other keys that
// have just expired may still be in it.
func (e *Engine) Refresh(ctx context.Context, reads state.Reads) (*Snapshot, error) {
	snapshot, err := e.refreshUnexpired(ctx, reads)
	if err == nil {
		err = snapshot.Object().Damage
	}
	if err != nil {
		return nil, e.Wrap("read", err)
	}
	return snapshot, nil
}

// Confirm is [Engine.Refresh] for a caller who reads no key. It never waits for a commit.
func (e *Engine) Confirm(ctx context.Context) (*Snapshot, error) {
	return e.Refresh(ctx, state.Reads{})
}

// refreshUnexpired returns a linearizable snapshot, without those of some keys that had expired when it was called.
func (e *Engine) refreshUnexpired(ctx context.Context, reads state.Reads) (*Snapshot, error) {
	current, err := e.refresh(ctx)
	if err != nil {
		return nil, err
	}
	now := e.now()
	if !current.HasExpired(now) || current.Damage != nil {
		return current.Snapshot, nil
	}
	met, d := &state.Expired{}, current.Edit(state.TxInfo{})
	d.Hide(now, met)
	d.Keys.Touch(reads)
	removal := met.Removal(current.Object, now)
	if removal == nil {
		return current.Snapshot, nil
	}
	if removed, err := e.removeExpired(ctx, removal); err != nil {
		return nil, err
	} else if !removed {
		return e.replica.Hide(now).Snapshot, nil
	}
	return e.Snapshot(), nil
}

func (e *Engine) refresh(caller context.Context) (*replica.Published, error) {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(e.running, cancel)()

	var (
		backoff     waiting.Backoff
		lastFailure error
	)
	for e.running.Err() == nil {
		if caller.Err() != nil {
			return nil, outcome.Interrupted(caller, lastFailure)
		}
		current, err := e.reader.Read(ctx)
		if err == nil {
			return current, nil
		}
		if kube.Refused(err) {
			return nil, err
		}
		if ctx.Err() == nil {
			lastFailure = err
			e.log.V(1).Info("Retrying a read", "err", err)
			backoff.Wait(ctx, err)
		}
	}
	return nil, outcome.ErrClosed
}

// Follow passes on a linearizable snapshot and then each later one, until yield returns false. It
// skips some if yield is far behind. It fails on a snapshot with damage. reads is as for [Engine.Refresh].
func (e *Engine) Follow(ctx context.Context, reads state.Reads, yield func(*Snapshot) bool) error {
	if _, err := e.refreshUnexpired(ctx, reads); err != nil {
		return err
	}
	next, subscription := e.replica.Subscribe()
	defer e.replica.Unsubscribe(subscription)
	for denied := e.follower.Denied(); ; next = subscription.Next() {
		if next != nil {
			if err := next.Object().Damage; err != nil || !yield(next) {
				return err
			}
			if ctx.Err() == nil {
				continue
			}
		}
		select {
		case <-subscription.Ready:
		case <-ctx.Done():
		case <-e.running.Done():
			return outcome.ErrClosed
		case <-denied:
			if err := e.follower.Denial(); err != nil {
				return err
			}
			denied = nil // the right has been granted since
		}
		if ctx.Err() != nil {
			return outcome.Interrupted(ctx, nil)
		}
	}
}
