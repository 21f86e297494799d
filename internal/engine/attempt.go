package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/state"
)

// A function is attempted on the state that the committer has reached. If it is quick, the
// committer waits, so that many functions on one key land in one commit. A slow function, or one
// whose writes must be uploaded, is overtaken by other writes. Those matter only if they change
// what it read. If that keeps happening, it takes priority for a while.
const (
	// spoiledBeforePriority is how many attempts may be in vain before that.
	spoiledBeforePriority = 3
	// Priority lasts for twice as long as the last attempt took to be found in vain, within these bounds.
	minPriority = 250 * time.Millisecond
	maxPriority = 10 * time.Second
)

// attempts is what a transaction remembers of the calls of its function.
type attempts struct {
	// change is what the last one left, or nil if it must not be applied.
	change *state.Change
	// slow is whether it took longer than the committer waits.
	slow bool
	// began is when it did, and others is [commit.Committer.OthersCommits] at that time.
	began  time.Time
	others int64
	// spoiled counts the slow or large attempts that were in vain.
	spoiled int
	// endPriority is nil unless the transaction has had priority.
	endPriority func()
}

// attempt calls the function on the draft that the last step was given.
func (t *transaction) attempt(ctx context.Context) error {
	overtaken := t.change != nil && (t.slow || t.upload != nil)
	if overtaken && !t.change.Writes() {
		return t.attemptAsRead(ctx)
	}
	if overtaken {
		if t.spoiled++; t.spoiled >= spoiledBeforePriority {
			t.takePriority(ctx)
			return nil // the draft is from before that
		}
	}
	t.call(t.draft)
	return nil
}

func (t *transaction) call(d *state.Draft) {
	t.began, t.others = time.Now(), t.committer.OthersCommits()
	t.change = state.Attempt(d, t.fn)
	t.slow = time.Since(t.began) > commit.Patience
}

// attemptAsRead calls a function that has written nothing on a linearizable state. If it again
// writes nothing, its result stands whatever happens meanwhile.
func (t *transaction) attemptAsRead(ctx context.Context) error {
	t.request.Leave()
	o, err := t.read(ctx)
	if err != nil {
		return err
	}
	t.call(o.Edit(t.draft.Terms))
	if !t.change.Writes() {
		t.finished, t.result = true, t.change.Err
	}
	return nil
}

// catchUpWithClock moves the transaction's time on, if a key that its function read has expired since.
func (t *transaction) catchUpWithClock() {
	if t.change == nil {
		return
	}
	if expiry := t.change.Expiry(); expiry.After(t.asOf) && !expiry.After(t.now()) {
		t.asOf = t.now()
	}
}

// priority lets one transaction at a time hold back this store's writes to what it reads.
type priority struct {
	// turn is a semaphore with one slot.
	turn   chan struct{}
	holder atomic.Pointer[priorityHolder]
}

type priorityHolder struct {
	transaction *transaction
	// reads is from its last attempt.
	reads *state.Change
	over  <-chan struct{}
}

// takePriority waits for its turn. It also asks other processes to pause, if they have been writing.
func (t *transaction) takePriority(ctx context.Context) {
	t.request.Leave()
	t.dropPriority()
	reads, duration := t.change, min(max(2*time.Since(t.began), minPriority), maxPriority)
	contested := t.committer.OthersCommits() != t.others
	t.change = nil
	select {
	case t.priority.turn <- struct{}{}:
	case <-ctx.Done():
		return
	}
	ctx, t.endPriority = context.WithTimeout(ctx, duration)
	p := &t.priority
	p.holder.Store(&priorityHolder{transaction: t, reads: reads, over: ctx.Done()})
	context.AfterFunc(ctx, func() {
		p.holder.Store(nil)
		<-p.turn
	})
	if contested {
		t.committer.PauseOthers(ctx, t.request)
	}
}

func (t *transaction) dropPriority() {
	if t.endPriority != nil {
		t.endPriority()
	}
}

// isSpoiledBy reports whether a transaction's draft writes what another, which has priority, reads.
func (p *priority) isSpoiledBy(t *transaction, d *state.Draft) bool {
	holder := p.holder.Load()
	return holder != nil && holder.transaction != t && holder.reads.SpoiledBy(d)
}

// await returns when the present priority is over, or ctx has ended.
func (p *priority) await(ctx context.Context) {
	if holder := p.holder.Load(); holder != nil {
		select {
		case <-holder.over:
		case <-ctx.Done():
		}
	}
}
