package commit

import (
	"context"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// Urgency says whether a transaction waits for the write budget.
type Urgency bool

const (
	// Ordinary transactions do.
	Ordinary Urgency = false
	// Urgent ones do not, and may take a full AppState a little past its limit. They free or grant
	// a lock, or remove keys that a caller must not see.
	Urgent Urgency = true
)

// A Step is a transaction's part in a batch. The committer calls it with a draft that follows the
// batch's earlier steps, and again in each later batch until one is confirmed. It must not block.
type Step func(*state.Draft) Verdict

// Verdict is what a step asks of the committer.
type Verdict int

const (
	// Accept adds the draft's edits, if any, to the batch. The caller hears once the batch is confirmed.
	Accept Verdict = iota
	// Reject is Accept without the edits.
	Reject
	// HandBack answers the caller at once, since it has something to do before it submits again.
	HandBack
	// Lend is HandBack, but the committer may wait a moment. A caller who submits again by then
	// keeps its place in the batch, and its step gets the same state again.
	Lend
)

// Request is one transaction, as its caller and the committer share it.
type Request struct {
	queue   *queue
	ctx     context.Context
	urgency Urgency
	step    Step
	stamp   format.Stamp

	// answer gets one value for each call of Submit.
	answer chan error
	// back tells a committer that has lent its state whether the caller has submitted again.
	back chan bool
	// stepping is held while the step runs, which it must not do once Submit has returned.
	stepping sync.Mutex

	// These belong to the committer from a call of Submit until its answer.
	wrote         bool // whether the last step has edits in the batch
	alone         bool // whether it must not share a commit
	needsWrite    bool // whether it has written when tried by itself, during a wait for the budget
	readSinceCall bool // whether the replica has read from the server since the first Submit
	wasLent       bool

	// These are guarded by queue.mu.
	inFlight  *inFlight // nil unless its batch is waiting for the server
	placeKept bool
	gaveUp    bool
}

// NewRequest returns a request that lasts no longer than ctx. The caller ends it with [Request.Leave].
func (c *Committer) NewRequest(ctx context.Context, urgency Urgency, step Step) *Request {
	return &Request{
		queue: c.queue, ctx: ctx, urgency: urgency, step: step, stamp: format.NewStamp(),
		answer: make(chan error, 1), back: make(chan bool, 1),
	}
}

// Submit returns nil once the verdict of the request's last step holds. An error says why the
// transaction could not be completed. Only with [outcome.ErrOutcomeUnknown] may it have landed.
func (r *Request) Submit() error {
	if err := r.queue.add(r); err != nil {
		return err
	}
	select {
	case err := <-r.answer:
		return err
	case <-r.ctx.Done():
		r.stepping.Lock()
		defer r.stepping.Unlock()
		return r.queue.giveUp(r)
	}
}

// Leave gives up the place that the committer may be keeping after [Lend].
func (r *Request) Leave() {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	r.claimPlace(false)
}

// claimPlace reports whether the committer was keeping one. It needs queue.mu.
func (r *Request) claimPlace(back bool) (kept bool) {
	if kept, r.placeKept = r.placeKept, false; kept {
		r.back <- back
	}
	return kept
}

// takeStep reports false if the caller has given up.
func (r *Request) takeStep(d *state.Draft) (Verdict, bool) {
	r.stepping.Lock()
	defer r.stepping.Unlock()
	if r.ctx.Err() != nil {
		return 0, false
	}
	return r.step(d), true
}

// Commit stores one quick edit, unless that returns an error.
func (c *Committer) Commit(ctx context.Context, urgency Urgency, edit func(*state.Draft) error) error {
	var result error
	err := c.NewRequest(ctx, urgency, func(d *state.Draft) Verdict {
		if result = edit(d); result != nil {
			return Reject
		}
		return Accept
	}).Submit()
	if err != nil {
		return err
	}
	return result
}

// pause is one request's wish that other processes do not write until a time.
type pause struct {
	request *Request
	until   time.Time
}

// PauseOthers asks other processes not to write until a request has been committed, or ctx has
// reached its deadline. They may not listen. One request at a time may ask.
func (c *Committer) PauseOthers(ctx context.Context, r *Request) {
	until, _ := ctx.Deadline()
	p := &pause{request: r, until: until}
	c.pause.Store(p)
	context.AfterFunc(ctx, func() { c.pause.CompareAndSwap(p, nil) })
	c.askForPause(ctx, time.Until(until))
}
