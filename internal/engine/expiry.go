package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// A key expires by a commit, which any open store makes in the background. A call waits for that
// commit only if it meets the key. A store that cannot commit, since it may only read or the
// server is away, hides the key from its snapshots instead.
const (
	// expiryGrain is the grain of the clock for expiry. Keys that expire within one share a commit.
	expiryGrain = 250 * time.Millisecond
	// hideAfter is how long snapshots wait for that commit.
	hideAfter = 400 * time.Millisecond
	// askAgainAfter is how long a store that was not allowed to commit believes that.
	askAgainAfter = time.Minute
)

// now returns a time that the API server's clock has reached.
func (e *Engine) now() time.Time { return e.replica.Now().Truncate(expiryGrain) }

// removeExpired commits the deletion of the keys that an operation names, or else of all that have
// expired by its time. It reports false if this store may not.
func (e *Engine) removeExpired(ctx context.Context, op *state.Expire) (bool, error) {
	if op.Keys != nil {
		_, allowed, err := e.expire(ctx, Urgent, op)
		return allowed, err
	}
	// Callers take turns, or each would upload the same batch.
	select {
	case e.expiring <- struct{}{}:
		defer func() { <-e.expiring }()
	case <-ctx.Done():
		return false, outcome.Interrupted(ctx, nil)
	}
	for e.replica.Current().HasExpired(op.By) {
		if removed, allowed, err := e.expire(ctx, Urgent, op); removed == 0 {
			return allowed, err
		}
	}
	return true, nil
}

// expire commits one batch. ok is false if that has failed, or this store may not.
func (e *Engine) expire(ctx context.Context, urgency Urgency, op *state.Expire) (removed int64, ok bool, _ error) {
	if refused := e.expiryRefused.Load(); refused != nil && time.Since(*refused) < askAgainAfter {
		return 0, false, nil
	}
	// With a zero asOf, this transaction does not itself wait for expiry.
	t := &transaction{Handle: e.Unfenced(), urgency: urgency, operation: op}
	switch err := t.complete(ctx); {
	case err == nil && t.result == nil:
		return t.number, true, nil
	case err == nil:
		return 0, false, nil
	case kube.Refused(err) || errors.Is(err, format.ErrUnsupported):
		e.expiryRefused.Store(new(time.Now()))
		e.log.V(1).Info("Hiding expired keys, since they cannot be removed", "err", err)
		return 0, false, nil
	case errors.Is(err, outcome.ErrOutcomeUnknown):
		// The caller's own call has not been sent, so it must not get this error.
		return e.expire(ctx, urgency, op)
	default:
		return 0, false, err
	}
}

func (e *Engine) hideExpired() { e.replica.Hide(e.now()) }

// expireKeys removes or hides each key when its time comes, until ctx ends.
func (e *Engine) expireKeys(ctx context.Context) {
	var backoff waiting.Backoff
	for e.awaitExpiry(ctx) {
		stop := e.keepHiding(ctx)
		removed, err := e.expireUnlessOthersDo(ctx)
		if err != nil {
			backoff.Wait(ctx, err)
		} else if backoff = (waiting.Backoff{}); !removed {
			e.hideExpired()
			waiting.Sleep(ctx, expiryGrain)
		}
		stop()
	}
}

// expireUnlessOthersDo removes batch after batch. It returns once it sees that another store is
// doing the same, and reports false if this store may not.
func (e *Engine) expireUnlessOthersDo(ctx context.Context) (bool, error) {
	count := func() int { return e.replica.Current().Keys.Count() }
	// The first store to commit saves the others the trouble.
	before, wait := count(), rand.N(expiryGrain)
	for ; waiting.Sleep(ctx, wait) && before-count() >= state.ExpiryBatch; wait = time.Second + rand.N(time.Second) {
		before = count()
	}
	for now := e.now(); e.replica.Current().HasExpired(now); {
		before = count()
		if removed, ok, err := e.expire(ctx, Ordinary, &state.Expire{By: now}); removed == 0 {
			return ok, err
		} else if before-count() >= 2*state.ExpiryBatch {
			waiting.Sleep(ctx, rand.N(2*time.Second))
			break
		}
	}
	return true, nil
}

// awaitExpiry waits until a key has expired. It reports false if ctx has ended.
func (e *Engine) awaitExpiry(ctx context.Context) bool {
	for ctx.Err() == nil {
		current := e.replica.Current()
		var due <-chan time.Time
		if current.HasExpired(e.now()) {
			return true
		} else if !current.NextExpiry.IsZero() {
			// What is known of the server's clock may change, so a long wait is cut short.
			due = time.After(min(max(current.NextExpiry.Sub(e.now())-expiryGrain, expiryGrain/5), time.Minute))
		}
		select {
		case <-due:
		case <-current.Snapshot.Outdated():
		case <-ctx.Done():
		}
	}
	return false
}

// keepHiding hides expired keys for as long as a commit takes too long.
func (e *Engine) keepHiding(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	e.workers.Go(func() {
		for waiting.Sleep(ctx, hideAfter) {
			e.hideExpired()
		}
	})
	return stop
}
