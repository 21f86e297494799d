package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// A key expires by a commit, which every open store tries to make. One that cannot, since it
// may only read or the server is away, hides the key from its snapshots instead.
const (
	// expiryGrain is the grain of the clock for expiry. Keys that expire within one share a commit.
	expiryGrain = 250 * time.Millisecond
	// hideAfter is how long snapshots wait for that commit.
	hideAfter = 400 * time.Millisecond
	// askAgainAfter is how long a store that was not allowed to commit believes that.
	askAgainAfter = time.Minute
)

// now returns a time that the API server's clock has reached.
func (e *Engine) now() time.Time { return cmp.Or(e.server.Now(), time.Now()).Truncate(expiryGrain) }

func hasExpired(current *replica.Published, now time.Time) bool {
	return !current.NextExpiry.IsZero() && !current.NextExpiry.After(now)
}

// removeExpired commits the deletion of the keys that have expired by now. It reports false
// if this store may not.
func (e *Engine) removeExpired(ctx context.Context, urgency Urgency, now time.Time) (bool, error) {
	if refused := e.expiryRefused.Load(); refused != nil && time.Since(*refused) < askAgainAfter {
		return false, nil
	}
	// With a zero asOf, this transaction does not itself wait for expiry.
	t := &transaction{Handle: e.Unfenced(), urgency: urgency, operation: &state.Expire{By: now}}
	switch err := t.complete(ctx); {
	case err == nil:
		return t.result == nil, nil
	case kube.Refused(err) || errors.Is(err, format.ErrUnsupported):
		e.expiryRefused.Store(new(time.Now()))
		e.log.V(1).Info("Hiding expired keys, since they cannot be removed", "err", err)
		return false, nil
	case errors.Is(err, outcome.ErrOutcomeUnknown):
		// The caller's own call has not been sent, so it must not get this error.
		return e.removeExpired(ctx, urgency, now)
	default:
		return false, err
	}
}

func (e *Engine) hideExpired() { e.replica.Hide(e.now()) }

// expireKeys removes or hides each key when its time comes, until ctx ends.
func (e *Engine) expireKeys(ctx context.Context) {
	var backoff waiting.Backoff
	for e.awaitExpiry(ctx) {
		stop := e.keepHiding(ctx)
		// The first store to commit saves the others the trouble.
		waiting.Sleep(ctx, rand.N(expiryGrain))
		removed, err := true, error(nil)
		if now := e.now(); hasExpired(e.replica.Current(), now) {
			removed, err = e.removeExpired(ctx, Ordinary, now)
		}
		if err != nil {
			backoff.Wait(ctx, err)
		} else if backoff = (waiting.Backoff{}); !removed {
			e.hideExpired()
			waiting.Sleep(ctx, expiryGrain)
		}
		stop()
	}
}

// awaitExpiry waits until a key has expired. It reports false if ctx has ended.
func (e *Engine) awaitExpiry(ctx context.Context) bool {
	for ctx.Err() == nil {
		current := e.replica.Current()
		var due <-chan time.Time
		if hasExpired(current, e.now()) {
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
