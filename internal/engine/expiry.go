package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/pack"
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
	// maxPauses is how often in a row a store gives way to uploads without seeing keys go. They may all be of something else.
	maxPauses = 15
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
	// Callers take turns, or each would work out the same batch.
	select {
	case e.expiring <- struct{}{}:
		defer func() { <-e.expiring }()
	case <-ctx.Done():
		return false, outcome.Interrupted(ctx, nil)
	}
	return e.removeAll(ctx, Urgent, op.By)
}

// removeAll commits batch after batch, until no key is left that has expired by a time. It reports false if this store may not.
func (e *Engine) removeAll(ctx context.Context, urgency Urgency, by time.Time) (bool, error) {
	for e.replica.Current().HasExpired(by) {
		if removed, allowed, err := e.expire(ctx, urgency, &state.Expire{By: by}); removed == 0 {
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
	if op.Keys == nil {
		t.share = &sharing{}
	}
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

// sharing is what one batch of expired keys knows of the other stores' progress.
type sharing struct {
	// pauses counts the pauses since keys last went, and keys is how many were left then.
	pauses, keys int
}

// uploadBatch uploads a batch of expired keys, unless another store may be uploading the same one.
// It then pauses instead, and the next step finds what is left.
func (t *transaction) uploadBatch(ctx context.Context) (err error) {
	// Half a batch counts, since other keys may have been added meanwhile.
	if keys := t.draft.Base.Keys.Count(); t.share.pauses == 0 || t.share.keys-keys >= state.ExpiryBatch/2 {
		*t.share = sharing{keys: keys}
	}
	if t.share.pauses == maxPauses {
		t.upload, err = t.packer.Upload(ctx, t.urgency, t.draft)
		return err
	}
	if t.upload, err = t.packer.UploadRemoval(ctx, t.urgency, t.draft); !errors.Is(err, pack.ErrOtherUpload) {
		return err
	}
	t.share.pauses++
	pause := time.Second
	if t.urgency == Urgent {
		pause /= 10 // a caller is waiting
	}
	waiting.Sleep(ctx, pause+rand.N(pause))
	return nil
}

func (e *Engine) hideExpired() { e.replica.Hide(e.now()) }

// expireKeys removes or hides each key when its time comes, until ctx ends.
func (e *Engine) expireKeys(ctx context.Context) {
	var backoff waiting.Backoff
	for e.awaitExpiry(ctx) {
		stop := e.keepHiding(ctx)
		// The first store to commit saves the others the trouble.
		waiting.Sleep(ctx, rand.N(expiryGrain))
		removed, err := e.removeAll(ctx, Ordinary, e.now())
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
