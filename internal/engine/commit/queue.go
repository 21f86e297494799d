package commit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// inFlight is shared by the requests of a batch that is waiting for the server.
type inFlight struct {
	// callers counts those who have not given up. When none is left, cancel is called.
	callers int
	cancel  context.CancelFunc
}

// queue is where callers meet the writer. It decides, under one lock, whether
// a caller who gives up does so before or after its write is sent.
type queue struct {
	// changed is notified when a caller comes or gives up.
	changed waiting.Signal

	mu       sync.Mutex
	requests []*Request
	closed   bool
	// lastFailure is what the writer is retrying, and waitReason why it holds writes
	// back. Either may be nil. A caller who gives up is told.
	lastFailure, waitReason error
}

func newQueue() *queue { return &queue{changed: waiting.NewSignal()} }

// add queues a request, unless its place in a batch has been kept.
func (q *queue) add(r *Request) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return outcome.ErrClosed
	case r.ctx.Err() != nil:
		return outcome.Interrupted(r.ctx, q.lastFailure)
	}
	if r.lent {
		r.lent, r.lostPlace = false, !r.placeKept
	}
	if !r.claimPlace(true) {
		r.needsWrite, q.requests = false, append(q.requests, r)
		q.changed.Notify()
	}
	return nil
}

// lend answers a request, and reports whether its caller has submitted it again within a time.
func (q *queue) lend(ctx context.Context, r *Request, patience time.Duration) bool {
	q.mu.Lock()
	kept := patience > 0 && !r.gaveUp
	r.placeKept, r.lent, r.wasLent = kept, true, true
	r.answer <- nil
	q.mu.Unlock()
	if !kept {
		return false
	}
	select {
	case back := <-r.back:
		return back
	case <-time.After(patience):
	case <-ctx.Done():
	}
	r.GiveUpPlace()
	return <-r.back
}

// giveUp takes a request out for a caller whose context has ended.
func (q *queue) giveUp(r *Request) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case err := <-r.answer:
		return err
	default:
	}
	r.gaveUp = true
	if r.inFlight == nil {
		q.requests = slices.DeleteFunc(q.requests, func(other *Request) bool { return other == r })
		q.changed.Notify()
		if q.waitReason != nil {
			return fmt.Errorf("%w while %w", outcome.Interrupted(r.ctx, q.lastFailure), q.waitReason)
		}
		return outcome.Interrupted(r.ctx, q.lastFailure)
	}
	if r.inFlight.callers--; r.inFlight.callers == 0 {
		r.inFlight.cancel()
	}
	if r.wrote {
		err := fmt.Errorf("%w: %w after the write was sent", outcome.ErrOutcomeUnknown, r.ctx.Err())
		return outcome.WithLastFailure(err, cmp.Or(q.lastFailure, q.waitReason))
	}
	return outcome.Interrupted(r.ctx, q.lastFailure)
}

// take returns the next request that may join a batch, or nil.
func (q *queue) take(batch []*Request, hasRoomFor func(*Request) bool) *Request {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.requests, hasRoomFor)
	if i < 0 || len(batch) > 0 && (batch[0].unbatched || q.requests[i].unbatched) {
		return nil
	}
	r := q.requests[i]
	copy(q.requests[1:], q.requests[:i])
	q.requests[0], q.requests = nil, q.requests[1:]
	return r
}

func (q *queue) hasUrgent() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.requests, func(r *Request) bool { return r.urgency == Urgent })
}

// takeUntried returns the requests that may need no write.
func (q *queue) takeUntried() (untried []*Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.requests, untried = partition(q.requests, func(r *Request) bool { return r.needsWrite || r.urgency == Urgent || r.proposal != nil })
	return untried
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.requests)
}

// awaitRequest waits until the queue is not empty, or ctx has ended.
func (q *queue) awaitRequest(ctx context.Context) {
	for ctx.Err() == nil && q.length() == 0 {
		select {
		case <-q.changed:
		case <-ctx.Done():
		}
	}
}

// markInFlight notes that a batch is about to be sent, and arranges for cancel to be called
// once all its callers have given up. It reports false if one of them has done so already.
func (q *queue) markInFlight(batch []*Request, cancel context.CancelFunc) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(batch, func(r *Request) bool { return r.ctx.Err() != nil }) {
		return false
	}
	f := &inFlight{callers: len(batch), cancel: cancel}
	for _, r := range batch {
		r.inFlight = f
	}
	return true
}

// retry puts requests, whose writes are known not to have landed, back at the front.
func (q *queue) retry(batch []*Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range batch {
		r.inFlight = nil
	}
	batch = slices.DeleteFunc(slices.Clone(batch), func(r *Request) bool { return r.gaveUp })
	q.requests = append(batch, q.requests...)
}

// postpone puts requests that have not been sent back, behind those that are known to write.
func (q *queue) postpone(batch []*Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ahead, behind := partition(q.requests, func(r *Request) bool { return r.needsWrite })
	q.requests = slices.Concat(ahead, slices.DeleteFunc(batch, func(r *Request) bool { return r.gaveUp }), behind)
}

// finish answers requests, with a failure or nil.
func (q *queue) finish(batch []*Request, failure error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range batch {
		r.inFlight = nil
		r.answer <- failure
	}
}

func (q *queue) setLastFailure(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastFailure = err
}

func (q *queue) setWaitReason(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waitReason = err
}

func (q *queue) close() {
	q.mu.Lock()
	left := q.requests
	q.requests, q.closed = nil, true
	q.mu.Unlock()
	q.finish(left, outcome.ErrClosed)
}
