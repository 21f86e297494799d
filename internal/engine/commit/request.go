package commit

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// Urgency says whether a transaction may use the overdraft of the write budget.
type Urgency bool

const (
	// Ordinary transactions may not.
	Ordinary Urgency = false
	// Urgent ones may, and may take a full AppState a little past its limit. They free or break
	// a lock, end a session, pass on a Consul lock, or remove keys that a caller must not see.
	Urgent Urgency = true
)

// A Step is a transaction's part in a batch. The writer calls it with a draft that follows the
// batch's earlier steps, and again in each later batch until one is confirmed. It must not block.
type Step func(*state.Draft) Verdict

// Verdict is what a step asks of the writer.
type Verdict int

const (
	// Accept adds the draft's edits, if any, to the batch. The caller hears once the batch is confirmed.
	Accept Verdict = iota
	// Reject is Accept without the edits.
	Reject
	// HandBack answers the caller at once, since it has something to do before it submits again.
	HandBack
	// Lend is HandBack, but the writer may wait a moment. A caller who submits again by then
	// keeps its place in the batch, and its step gets the same state again.
	Lend
)

// Request is one transaction, as its caller and the writer share it.
type Request struct {
	// Propose, unless nil, returns the edits of a step that has just been accepted as a change of a proposal.
	// Without a change, the writer asks the committer for a turn.
	Propose func(*state.Draft) json.RawMessage
	// MayBeStale is whether that change is declined if anything that it read has been written.
	MayBeStale bool
	// Proposing tells a step whether its edits are for a proposal, and so will be checked again.
	Proposing bool
	// Result says, once Submit has returned, whether a committer has applied the change.
	Result format.Result

	queue   *queue
	ctx     context.Context
	urgency Urgency
	step    Step
	stamp   format.Stamp
	// proposal is nil unless the step takes another writer's.
	proposal *format.Proposal

	// answer gets one value for each call of Submit.
	answer chan error
	// back tells a writer that has lent its state whether the caller has submitted again.
	back chan bool
	// stepping is held while the step runs, which it must not do once Submit has returned.
	stepping sync.Mutex

	// These belong to the writer from a call of Submit until its answer.
	wrote         bool            // whether the last step has edits in the batch
	unbatched     bool            // whether it must be the only request in its commit
	needsWrite    bool            // whether it has written when tried by itself, during a wait for the budget
	readSinceCall bool            // whether the replica has read from the server since the first Submit
	wasLent       bool            // whether any step has asked for [Lend]
	panicked      error           // what the step panicked with, if it did
	change        json.RawMessage // what Propose last returned
	declines      int             // how often a committer has declined it

	// These are guarded by queue.mu.
	inFlight  *inFlight // nil unless its batch is waiting for the server
	lent      bool      // whether the last answer followed [Lend]
	placeKept bool      // whether the writer is waiting for the caller
	lostPlace bool      // see [Request.LostPlace]
	gaveUp    bool
}

// NewRequest returns a request that lasts no longer than ctx. After [Lend], the caller submits
// it again or calls [Request.GiveUpPlace].
func (w *Writer) NewRequest(ctx context.Context, urgency Urgency, step Step) *Request {
	return &Request{
		queue: w.queue, ctx: ctx, urgency: urgency, step: step, stamp: format.NewStamp(),
		answer: make(chan error, 1), back: make(chan bool, 1),
	}
}

// Taking marks a request whose step takes another writer's proposal.
func (r *Request) Taking(p *format.Proposal) { r.proposal = p }

func (r *Request) asksForTurn() bool { return r.proposal != nil && r.proposal.AsksForTurn() }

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

// GiveUpPlace gives up the place that the writer may be keeping after [Lend].
func (r *Request) GiveUpPlace() {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	r.claimPlace(false)
}

// claimPlace reports whether the writer was keeping one. It needs queue.mu.
func (r *Request) claimPlace(back bool) (kept bool) {
	if kept, r.placeKept = r.placeKept, false; kept {
		r.back <- back
	}
	return kept
}

// takeStep calls the request's step, and reports false if the caller has given up. A panic in the step
// is kept for Submit to raise on the caller's goroutine, so that the writer goes on.
func (r *Request) takeStep(d *state.Draft, proposing bool) (verdict Verdict, taken bool) {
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
	r.Proposing, r.change = proposing, nil
	if verdict = r.step(d); proposing && verdict == Accept && d.Changed() && r.Propose != nil {
		r.change = r.Propose(d)
	}
	return verdict, true
}

// Apply commits one quick edit, unless that returns an error.
func (w *Writer) Apply(ctx context.Context, urgency Urgency, edit func(*state.Draft) error) error {
	var result error
	err := w.NewRequest(ctx, urgency, func(d *state.Draft) Verdict {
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
