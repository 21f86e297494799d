// Package commit turns one store's transactions into commits.
//
// Requests wait in a queue. One goroutine takes their steps in order, each on the result of the
// one before, and stores the whole batch with one write that is conditional on the state which the
// first step read. If another writer was first, the steps are taken again on the newer state. If
// the reply is lost, the ledger tells whether the write landed.
package commit

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

const (
	// maxBatch keeps a steady stream of new callers from holding a commit open.
	maxBatch = format.MaxBatch
	// maxCharged ends a batch, so that what it pays for segments stays within the largest debt.
	maxCharged = 1 << 20

	// Patience is how long the committer keeps a place after [Lend]. Callers who have not had a
	// place before share that time. Those who come again have met a conflict, and each has its own.
	Patience = 20 * time.Millisecond
	// maxLent ends a batch that has waited so long for callers in all.
	maxLent = 5 * Patience
)

// Replica is what a committer needs of a [replica.Replica].
type Replica interface {
	Current() *replica.Published
	Read(ctx context.Context) (*replica.Published, error)
	Write(ctx context.Context, next *state.Object) (stored bool, err error)
	Patch(ctx context.Context, body []byte) error
	ServerTime() time.Time
}

// Observer is told what becomes of each commit.
type Observer interface {
	Committed(transactions int, latency time.Duration)
	Conflicted()
	OutcomeUnknown()
	WaitedForBudget(time.Duration)
}

// RefusedError is the server's refusal to store an object of this size.
type RefusedError struct {
	Size format.Size
	Err  error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// Committer is the one writer of a store.
type Committer struct {
	replica  Replica
	observer Observer
	log      logr.Logger
	// name is what each commit says of who made it.
	name  string
	queue *queue
	// pause is nil unless a request has asked other processes to wait.
	pause atomic.Pointer[pause]
	// landed counts the commits of this store that are known to have been stored.
	landed atomic.Int64

	// The rest belongs to the goroutine in Run.
	turns   turns
	budget  budget
	backoff waiting.Backoff
	// lastCommit is the id of this store's last commit that is known to have landed.
	lastCommit format.CommitID
	// lastBatchSize is how many requests the last batch had, and batchLimit how many the
	// next may have.
	lastBatchSize, batchLimit int
}

// New returns a committer, which does nothing until Run is called.
func New(r Replica, name string, observer Observer, log logr.Logger) *Committer {
	c := &Committer{replica: r, name: name, observer: observer, log: log, queue: newQueue(), batchLimit: maxBatch}
	c.budget = budget{serverTime: r.ServerTime, queue: c.queue, observer: observer, log: log}
	return c
}

// OthersCommits returns a number that rises when another process commits.
func (c *Committer) OthersCommits() int64 {
	return c.replica.Current().Ledger.Commits.Sequence - c.landed.Load()
}

// Waiting returns how many transactions are queued, and the failure being retried, if any.
func (c *Committer) Waiting() (transactions int, lastFailure error) {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	return len(c.queue.requests), c.queue.lastFailure
}

// Run commits until ctx ends, and then fails the transactions that are left.
func (c *Committer) Run(ctx context.Context) {
	defer c.queue.close()
	for ctx.Err() == nil {
		c.queue.awaitRequest(ctx)
		c.turns.resume(c.replica.Current().Object)
		for c.awaitTurn(ctx) {
			if b := c.fillBatch(ctx); len(b.requests) > 0 {
				c.settleBatch(ctx, b)
			}
		}
	}
}

// batch is some requests whose steps have been taken one after the other.
type batch struct {
	// base is what the first one read, and edited what the last one left.
	base     *replica.Published
	edited   *state.Object
	requests []*Request
	// lent is how long the batch has waited for callers.
	lent time.Duration
}

func (c *Committer) fillBatch(ctx context.Context) *batch {
	base := c.replica.Current()
	b, onlyUrgent := &batch{base: base, edited: base.Object}, c.budget.wait(base) > 0
	defer func(start time.Time) { c.turns.filling = time.Since(start) }(time.Now())
	for yielded := false; len(b.requests) < c.batchLimit && b.edited.Charged < maxCharged && b.lent < maxLent; {
		r := c.queue.take(b.requests, onlyUrgent)
		if r == nil {
			// The callers of the last batch may be about to call again. Without
			// a chance to, they would split into two batches that alternate.
			if yielded || len(b.requests) >= c.lastBatchSize {
				break
			}
			runtime.Gosched()
			yielded = true
			continue
		}
		yielded = false
		c.takeStep(ctx, b, r)
	}
	c.lastBatchSize = len(b.requests)
	return b
}

// answerReads tries each new request by itself, and completes those that write nothing,
// since they need no budget. It reports whether there were any to try.
func (c *Committer) answerReads(ctx context.Context) bool {
	untried, base := c.queue.takeUntried(), c.replica.Current()
	tried := &batch{base: base}
	for _, r := range untried {
		tried.edited = base.Object
		c.takeStep(ctx, tried, r)
	}
	for _, r := range tried.requests {
		r.needsWrite = r.wrote
	}
	writers, readers := partition(tried.requests, func(r *Request) bool { return r.needsWrite })
	c.queue.postpone(writers)
	if len(readers) > 0 {
		c.settleBatch(ctx, &batch{base: base, edited: base.Object, requests: readers})
	}
	return len(untried) > 0
}

// takeStep gives a request's step a draft of its own, and adds the request to the batch if the step says so.
func (c *Committer) takeStep(ctx context.Context, b *batch, r *Request) {
	for {
		now := cmp.Or(c.replica.ServerTime(), time.Now())
		draft := b.edited.Edit(state.TxInfo{Stamp: r.stamp, Now: now, Urgent: r.urgency == Urgent})
		verdict, taken := r.takeStep(draft)
		switch {
		case !taken:
		case verdict == Lend:
			if c.lend(ctx, b, r) {
				continue
			}
		case verdict == HandBack:
			c.queue.finish([]*Request{r}, nil)
		default:
			if r.wrote = verdict == Accept && draft.Changed(); r.wrote {
				b.edited = draft.Finish()
			}
			b.requests = append(b.requests, r)
		}
		return
	}
}

// lend reports whether the request has kept its place.
func (c *Committer) lend(ctx context.Context, b *batch, r *Request) bool {
	defer func(start time.Time) { b.lent += time.Since(start) }(time.Now())
	if r.wasLent {
		return c.queue.lend(ctx, r, Patience)
	}
	return c.queue.lend(ctx, r, Patience-b.lent)
}

// settleBatch finishes each request of a batch, or puts it back in the queue.
func (c *Committer) settleBatch(running context.Context, b *batch) {
	// ctx also ends when every caller of the batch has given up.
	ctx, cancel := context.WithCancel(running)
	defer cancel()
	if ctx.Err() != nil || !c.queue.markInFlight(b.requests, cancel) {
		// A caller gave up while the batch was filled, so its writes must not be sent. Under
		// overload that would happen to every long batch. So batches shrink until one is sent.
		c.batchLimit = max(len(b.requests)/2, 1)
		c.queue.retry(b.requests)
		return
	}
	c.batchLimit = min(2*c.batchLimit, maxBatch)
	if b.edited == b.base.Object {
		c.confirmReads(ctx, b)
	} else if conflict := c.commitBatch(ctx, b); conflict {
		c.backOffAfterConflict(running, b.base)
	}
}

// confirmReads completes a batch that wrote nothing. Its results rest on the replica,
// which may be stale, so they count only once a read has shown that it is not.
func (c *Committer) confirmReads(ctx context.Context, b *batch) {
	confirmed, unconfirmed := partition(b.requests, func(r *Request) bool { return r.readSinceCall })
	if len(unconfirmed) == 0 {
		c.queue.finish(confirmed, nil)
		return
	}
	now, err := c.replica.Read(ctx)
	switch {
	case kube.Refused(err):
		c.queue.finish(b.requests, err)
	case err != nil:
		c.queue.retry(b.requests)
		c.backOff(ctx, err)
	case now.Snapshot == b.base.Snapshot:
		c.resetBackoff()
		c.queue.finish(b.requests, nil)
	default:
		c.resetBackoff()
		for _, r := range unconfirmed {
			r.readSinceCall = true
		}
		c.queue.finish(confirmed, nil)
		c.queue.retry(unconfirmed)
	}
}

// commitBatch completes a batch that wrote, and reports whether another writer was first. If
// the write lands, that also confirms the results of the requests that wrote nothing.
func (c *Committer) commitBatch(ctx context.Context, b *batch) (conflict bool) {
	id, start := format.NewCommitID(), time.Now()
	next := b.edited.Commit(id, c.lastCommit)
	next.Meta.Balance = c.budget.after(b.base, next.StoredBytes()+b.edited.Charged)
	next.Meta.Waited = c.turns.note(b.base.Object)
	next.Meta.Writer = format.Writer{Sequence: next.Ledger.Commits.Sequence, Time: cmp.Or(c.replica.ServerTime(), start), Name: c.name}
	if p := c.pause.Load(); p != nil && !slices.Contains(b.requests, p.request) {
		next.Ledger.Pause = p.duration
	}
	w := write{id: id, base: b.base.Object, next: next}
	result, err := c.send(ctx, w)
	writers, readers := partition(b.requests, func(r *Request) bool { return r.wrote })

	switch {
	case result == format.Committed:
		c.lastCommit, c.turns.hasWon = id, true
		c.landed.Add(1)
		c.turns.begin(w.next)
		c.resetBackoff()
		c.observer.Committed(len(writers), time.Since(start))
		c.queue.finish(b.requests, nil)
	case result == format.Unknown:
		c.observer.OutcomeUnknown()
		c.queue.finish(writers, err)
		c.queue.retry(readers)
	case err == nil: // another writer was first
		c.observer.Conflicted()
		c.queue.retry(b.requests)
		return true
	case !kube.Refused(err):
		c.queue.retry(b.requests)
		c.backOff(ctx, err)
	case len(writers) == 1:
		c.queue.finish(writers, &RefusedError{Size: w.next.Size(), Err: err})
		c.queue.retry(readers)
	default:
		// The server does not say whose write it refused, so each is sent by itself.
		for _, r := range writers {
			r.alone = true
		}
		c.queue.retry(append(writers, readers...))
	}
	return false
}

// backOff waits after a failure that is worth retrying.
func (c *Committer) backOff(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	c.log.V(1).Info("Retrying a request", "err", err)
	c.queue.setLastFailure(err)
	c.backoff.Wait(ctx, err)
}

func (c *Committer) resetBackoff() {
	c.backoff = waiting.Backoff{}
	c.queue.setLastFailure(nil)
}

func partition(requests []*Request, test func(*Request) bool) (yes, no []*Request) {
	for _, r := range requests {
		if test(r) {
			yes = append(yes, r)
		} else {
			no = append(no, r)
		}
	}
	return yes, no
}
