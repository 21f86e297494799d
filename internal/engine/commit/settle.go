package commit

import (
	"context"
	"errors"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// This file takes a batch that this writer has filled to its outcome, and answers its callers.

// RefusedError is the server's refusal to store an object of this size.
type RefusedError struct {
	Size format.Size
	Err  error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// settleBatch finishes each request of a batch, or puts it back in the queue.
func (w *Writer) settleBatch(ctx context.Context, b *batch) {
	if len(b.requests) == 0 && b.edited == b.base.Object {
		return
	}
	// wanted also ends when every caller of the batch has given up.
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	if ctx.Err() != nil || !w.queue.markInFlight(b.requests, cancel) {
		w.shrinkBatches(b.requests)
		return
	}
	w.growBatches()
	if b.edited == b.base.Object {
		w.confirmReads(wanted, b)
	} else if conflict := w.commitBatch(wanted, b); conflict {
		w.afterConflict(b.base)
	} else if w.proposed == nil && b.base.Meta.Committer == "" {
		w.proposals.Withdraw(ctx)
	}
}

// confirmReads completes a batch that wrote nothing. Its results rest on the replica,
// which may be stale, so they count only once a read has shown that it is not.
func (w *Writer) confirmReads(ctx context.Context, b *batch) {
	confirmed, unconfirmed := partition(b.requests, func(r *Request) bool { return r.readSinceCall })
	if len(unconfirmed) == 0 {
		w.queue.finish(confirmed, nil)
		return
	}
	now, err := w.replica.Read(ctx)
	switch {
	case kube.Refused(err):
		w.queue.finish(b.requests, err)
	case err != nil:
		w.queue.retry(b.requests)
		w.backOff(ctx, err)
	case now.Snapshot == b.base.Snapshot:
		w.resetBackoff()
		w.queue.finish(b.requests, nil)
	default:
		w.resetBackoff()
		for _, r := range unconfirmed {
			r.readSinceCall = true
		}
		w.queue.finish(confirmed, nil)
		w.queue.retry(unconfirmed)
	}
}

// commitBatch completes a batch that wrote, and reports whether another writer was first. If
// the write lands, that also confirms the results of the requests that wrote nothing.
func (w *Writer) commitBatch(ctx context.Context, b *batch) (conflict bool) {
	id, start, now := format.NewCommitID(), time.Now(), w.replica.Now()
	next := b.edited.Commit(id, w.lastCommit)
	names, transactions := w.authors(b)
	next.CommitReceipts(now, next.Meta.Committer == w.id && w.mayShare(), next.Size())
	next.Ledger.Pause, next.Meta.Turns, next.Meta.Committer = w.pauseAfter(b), w.turnsAfter(b), w.committerAfter(b)
	next.Meta.Writer = format.NewWriter(next.Ledger.Commits.Sequence, now, names...)
	next.Meta.Balance = w.budget.after(b.base, next.StoredBytes()+b.edited.Charged)
	result, err := w.send(ctx, write{id: id, base: b.base.Object, next: next})
	writers, readers := partition(b.requests, func(r *Request) bool { return r.wrote })

	switch {
	case result == format.Committed:
		if w.lastCommit = id; b.proposals == 0 {
			w.landed.Add(1)
		}
		w.turns.begin(w.replica.Current().Object)
		w.turns.committed, w.turns.backoff = next.Ledger.Commits.Sequence, 0
		if w.noteServed(writers); next.Meta.Committer != b.base.Meta.Committer {
			w.Named.Notify()
		}
		w.resetBackoff()
		w.observer.Committed(transactions, time.Since(start))
		w.queue.finish(b.requests, nil)
	case result == format.Unknown:
		w.observer.OutcomeUnknown()
		w.queue.finish(writers, err)
		w.queue.retry(readers)
	case err == nil: // another writer was first
		w.observer.Conflicted()
		w.queue.retry(b.requests)
		return true
	case !kube.Refused(err):
		w.queue.retry(b.requests)
		w.backOff(ctx, err)
	case errors.Is(err, format.ErrUnsupported) && next.Receipts.Key != b.base.Receipts.Key:
		// The CRD of AppStates is older than that of proposals.
		w.StopSharing(err)
		w.queue.retry(b.requests)
	case len(writers) == 0: // it had only the receipt for this writer's own proposal
		w.abandon(outcome.WithLastFailure(outcome.ErrOutcomeUnknown, err))
		w.queue.finish(readers, err)
	case len(writers) == 1:
		w.queue.finish(writers, &RefusedError{Size: next.Size(), Err: err})
		w.queue.retry(readers)
	default:
		// The server does not say whose write it refused, so each is sent by itself.
		for _, r := range writers {
			r.unbatched = true
		}
		w.queue.retry(append(writers, readers...))
	}
	return false
}
