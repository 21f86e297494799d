package commit

import (
	"context"
	"fmt"
	"runtime/debug"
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
	// Urgent ones do not, and may take a full AppState a little past its limit. They free or break
	// a lock, end a session, pass on a Consul lock, or remove keys that a caller must not see.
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
	wrote         bool  // whether the last step has edits in the batch
	alone         bool  // whether it must not share a commit
	needsWrite    bool  // whether it has written when tried by itself, during a wait for the budget
	readSinceCall bool  // whether the replica has read from the server since the first Submit
	wasLent       bool  // whether any step has asked for [Lend]
	panicked      error // what the step panicked with, if it did

	// These are guarded by queue.mu.
	inFlight  *inFlight // nil unless its batch is waiting for the server
	lent      bool      // whether the last answer followed [Lend]
	placeKept bool      // whether the committer is waiting for the caller
	lostPlace bool      // see [Request.LostPlace]
	gaveUp    bool
}

// NewRequest returns a request that lasts no longer than ctx. After [Lend], the caller submits
// it again or calls [Request.GiveUpPlace].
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
	var err error
	select {
	case err = <-r.answer:
	case <-r.ctx.Done():
		r.stepping.Lock()
		defer r.stepping.Unlock()
		err = r.queue.giveUp(r)
	}
	if r.panicked != nil {
		panic(r.panicked)
	}
	return err
}

// LostPlace reports whether the caller came back too late after the last [Lend].
func (r *Request) LostPlace() bool {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	return r.lostPlace
}

// GiveUpPlace gives up the place that the committer may be keeping after [Lend].
func (r *Request) GiveUpPlace() {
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

// takeStep reports false if the caller has given up. It leaves a panic to the caller, whose alone it is.
func (r *Request) takeStep(d *state.Draft) (verdict Verdict, taken bool) {
	r.stepping.Lock()
	defer r.stepping.Unlock()
	if r.ctx.Err() != nil {
		return 0, false
	}
	defer func() {
		if value := recover(); value != nil {
			r.panicked, verdict, taken = fmt.Errorf("%v\n%s", value, debug.Stack()), HandBack, true
		}
	}()
	return r.step(d), true
}

// Apply commits one quick edit, unless that returns an error.
func (c *Committer) Apply(ctx context.Context, urgency Urgency, edit func(*state.Draft) error) error {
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

// pause is one request's wish that other processes wait so long after each commit of this store.
type pause struct {
	request  *Request
	duration time.Duration
}

// PauseOthers asks other processes not to write until a request has been committed or ctx has
// ended, as long as this store commits at least once in each duration. They may not listen.
// One request at a time may ask.
func (c *Committer) PauseOthers(ctx context.Context, r *Request, duration time.Duration) {
	p := &pause{request: r, duration: min(duration, format.MaxPause)}
	c.pause.Store(p)
	context.AfterFunc(ctx, func() { c.pause.CompareAndSwap(p, nil) })
	c.askForPause(ctx, duration)
}
