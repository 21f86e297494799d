package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/state"
)

// A function is attempted on the state that the writer has reached. If it is quick, the
// writer waits, so that many functions on one key land in one commit. A slow function, or one
// whose writes must be uploaded, is overtaken by other writes. Those matter only if they change
// what it read. If that keeps happening, it takes priority for a while.
const (
	// spoiledBeforePriority is how many attempts may be overtaken before the transaction takes priority.
	spoiledBeforePriority = 3
	// Priority lasts for twice as long as the last attempt took to be found in vain, within these bounds.
	// The time that an upload takes does not count.
	minPriority = 250 * time.Millisecond
	maxPriority = 10 * time.Second
)

// attempts is what a transaction remembers of the calls of its function.
type attempts struct {
	// change is what the last attempt left, or nil if that must not be applied.
	change *state.Change
	// slow is whether the last attempt took longer than the writer waits.
	slow bool
	// began is when the last attempt began, and others is [commit.Writer.OthersCommits] at that time.
	began  time.Time
	others int64
	// spoiled counts the slow or large attempts that were in vain.
	spoiled int
	// lapse ends the transaction's priority after a time. It is nil unless there has been one.
	lapse    *time.Timer
	lapsesIn time.Duration
}

// attempt calls the function on the last step's draft. If a slow or large attempt was overtaken, it
// may instead call it on a fresh read, or take priority and not call it yet.
func (t *transaction) attempt(ctx context.Context) error {
	overtaken := t.change != nil && (t.slow || t.upload != nil || t.request.LostPlace())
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
	t.began, t.others = time.Now(), t.writer.OthersCommits()
	t.change = state.Attempt(d, t.fn)
	t.slow = time.Since(t.began) > commit.Patience
}

// attemptAsRead calls a function that has written nothing on a linearizable state. If it again
// writes nothing, its result stands whatever happens meanwhile.
func (t *transaction) attemptAsRead(ctx context.Context) error {
	t.request.GiveUpPlace()
	if _, err := t.read(ctx, state.Reads{}); err != nil {
		return err
	}
	// Unlike the snapshot, this hides no key by itself.
	o := t.replica.Current().Object
	if err := t.check(o); err != nil {
		return err
	}
	d := o.Edit(t.draft.TxInfo)
	t.hideExpired(d)
	if t.call(d); !t.change.Writes() && !t.metExpired(o, nil) {
		t.finished, t.result = true, t.change.Err
	}
	return nil
}

// advanceAsOf moves the transaction's time on, if a key that its function read has expired since.
func (t *transaction) advanceAsOf() {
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
	t.request.GiveUpPlace()
	t.dropPriority()
	reads, contested := t.change, t.writer.OthersCommits() != t.others
	t.change, t.lapsesIn = nil, min(max(2*time.Since(t.began), minPriority), maxPriority)
	select {
	case t.priority.turn <- struct{}{}:
	case <-ctx.Done():
		return
	case <-t.Done():
		return
	}
	ctx, end := context.WithCancel(ctx)
	t.lapse = time.AfterFunc(t.lapsesIn, end)
	p := &t.priority
	p.holder.Store(&priorityHolder{transaction: t, reads: reads, over: ctx.Done()})
	context.AfterFunc(ctx, func() {
		p.holder.Store(nil)
		<-p.turn
	})
	if contested {
		t.writer.PauseOthers(ctx, t.request, t.lapsesIn)
	}
}

func (t *transaction) dropPriority() {
	if t.lapse != nil {
		t.lapse.Reset(0)
	}
}

// keepPriority stops the transaction's priority, if it has any, from lapsing until the result is called.
func (t *transaction) keepPriority() (resume func()) {
	if t.lapse == nil || !t.lapse.Stop() {
		return func() {}
	}
	return func() { t.lapse.Reset(t.lapsesIn) }
}

// isSpoiledBy reports whether a transaction's draft writes what another, which has priority, reads.
func (p *priority) isSpoiledBy(t *transaction, d *state.Draft) bool {
	holder := p.holder.Load()
	return holder != nil && holder.transaction != t && holder.reads.SpoiledBy(d)
}

// yield returns when the present priority is over, ctx has ended or the engine is closed.
func (t *transaction) yield(ctx context.Context) {
	if holder := t.priority.holder.Load(); holder != nil {
		select {
		case <-t.Done():
		case <-holder.over:
		case <-ctx.Done():
		}
	}
}
