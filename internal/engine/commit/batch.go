package commit

import (
	"context"
	"runtime"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

const (
	// maxBatch keeps a steady stream of new callers from holding a commit open.
	maxBatch = format.MaxBatch
	// maxCharged ends a batch, so that what it pays for segments and proposals stays within the largest debt.
	maxCharged = 1 << 20

	// maxProposals ends a batch, so that its receipts do not push out those of the last one.
	maxProposals = 256

	// Patience is how long the writer keeps a place after [Lend]. Callers who have not had a
	// place before share that time. Those who come again have met a conflict, and each has its own.
	Patience = 20 * time.Millisecond
	// maxLent ends a batch that has waited so long for callers in all.
	maxLent = 5 * Patience
)

// batch is some requests whose steps have been taken one after the other.
type batch struct {
	// base is what the first one read, and edited what the last one left.
	base     *replica.Published
	edited   *state.Object
	requests []*Request
	// proposing is whether the batch will be sent as a proposal, and not as a commit.
	proposing bool
	// proposals counts the requests that are other writers' proposals, and turns those of them that ask for one.
	proposals, turns int
	// lent is how long the batch has waited for callers.
	lent time.Duration
}

// hasRoomFor reports whether a request may join.
func (b *batch) hasRoomFor(r *Request) bool {
	if r.proposal == nil {
		return true
	}
	return b.proposals < maxProposals && b.edited.Uncommitted()+len(r.proposal.Changes) <= maxBatch && (!r.asksForTurn() || b.turns < format.MaxTurns)
}

// fillBatch takes along whatever waits, since the object is the cost of a commit and not the transaction.
func (w *Writer) fillBatch(ctx context.Context, base *replica.Published, next move) *batch {
	b, limit := &batch{base: base, edited: base.Object, proposing: next == proposeBatch}, w.batchLimit
	if b.proposing {
		limit = min(limit, format.MaxProposedChanges)
	} else {
		b.edited = w.declineOwn(b.edited)
	}
	defer func(start time.Time) { w.turns.filling = min(time.Since(start), maxMeasured) }(time.Now())
	for yielded := false; len(b.requests) < limit && b.edited.Uncommitted() < maxBatch && b.edited.Charged < maxCharged && b.lent < maxLent; {
		r := w.queue.take(b.requests, b.hasRoomFor)
		if r == nil {
			// The callers of the last batch may be about to call again. Without
			// a chance to, they would split into two batches that alternate.
			if yielded || len(b.requests) >= w.lastBatchSize {
				break
			}
			runtime.Gosched()
			yielded = true
			continue
		}
		yielded = false
		w.takeStep(ctx, b, r)
	}
	w.lastBatchSize = len(b.requests)
	return b
}

// answerReads tries each new request by itself, and completes those that write nothing,
// since they need no budget. It reports whether there were any to try.
func (w *Writer) answerReads(ctx context.Context) bool {
	untried, base := w.queue.takeUntried(), w.replica.Current()
	tried := &batch{base: base}
	for _, r := range untried {
		tried.edited = base.Object
		w.takeStep(ctx, tried, r)
	}
	for _, r := range tried.requests {
		r.needsWrite = r.wrote
	}
	writers, readers := partition(tried.requests, func(r *Request) bool { return r.needsWrite })
	w.queue.postpone(writers)
	if len(readers) > 0 {
		w.settleBatch(ctx, &batch{base: base, edited: base.Object, requests: readers})
	}
	return len(untried) > 0
}

// takeStep gives a request's step a draft of its own, and adds the request to the batch if the step says so.
func (w *Writer) takeStep(ctx context.Context, b *batch, r *Request) {
	for {
		draft := b.edited.Edit(state.TxInfo{Stamp: r.stamp, Now: w.replica.Now(), Urgent: r.urgency == Urgent})
		verdict, taken := r.takeStep(draft, b.proposing)
		switch {
		case !taken:
		case verdict == Lend:
			if w.lend(ctx, b, r) {
				continue
			}
		case verdict == HandBack:
			w.queue.finish([]*Request{r}, nil)
		default:
			if r.wrote = verdict == Accept && draft.Changed(); r.wrote {
				b.edited = draft.Finish()
			}
			if b.requests = append(b.requests, r); r.wrote && r.proposal != nil {
				b.proposals++
				if r.asksForTurn() {
					b.turns++
				}
			}
		}
		return
	}
}

// lend answers a request whose step has said [Lend], and waits briefly for its caller to submit it
// again. It reports whether the caller came back in time to keep its place in the batch.
func (w *Writer) lend(ctx context.Context, b *batch, r *Request) bool {
	defer func(start time.Time) { b.lent += time.Since(start) }(time.Now())
	if r.wasLent {
		return w.queue.lend(ctx, r, Patience)
	}
	return w.queue.lend(ctx, r, Patience-b.lent)
}

// shrinkBatches puts back a batch that must not be sent, because a caller gave up while it was being
// filled. Under overload that would happen to every long batch, so the next batch may be only half as long.
func (w *Writer) shrinkBatches(unsent []*Request) {
	w.batchLimit = max(len(unsent)/2, 1)
	w.queue.retry(unsent)
}

func (w *Writer) growBatches() { w.batchLimit = min(2*w.batchLimit, maxBatch) }

// authors returns the names of those whose writes a batch holds, and how many transactions that is.
func (w *Writer) authors(b *batch) (names []string, transactions int) {
	for _, r := range b.requests {
		name, count := w.name, 1
		if r.proposal != nil {
			name, count = r.proposal.Name, b.edited.Receipts.Of(r.proposal.Writer).Applied()
		}
		if r.wrote && count > 0 {
			if transactions += count; len(names) == 0 || names[len(names)-1] != name {
				names = append(names, name)
			}
		}
	}
	if names == nil {
		names = []string{w.name}
	}
	return names, transactions
}
