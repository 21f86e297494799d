package commit

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

const (
	// declinesBeforeTurn is how often a change may be declined before its writer asks for a turn.
	declinesBeforeTurn = 2
	// contestedTurns is for how many more batches that may be stale the writer then asks for a turn at once.
	contestedTurns = 15
)

// Proposals is the API server, as far as the proposals to one AppState go.
type Proposals interface {
	// Send stores this writer's proposal in place of its last, and notes its size in it.
	Send(ctx context.Context, p *format.Proposal) error
	// Withdraw makes one try at deleting it, if there is one.
	Withdraw(ctx context.Context)
	// MayList fails unless this writer can read those of others.
	MayList(ctx context.Context) error
}

// outstanding is this writer's proposal, for as long as a commit may take it.
type outstanding struct {
	format.Proposal
	made time.Time
	// requests has one for each change, until their callers have been answered. wanted ends when none waits any more.
	requests []*Request
	wanted   context.Context
	// readers wrote nothing, and wait in the queue for a state that is newer than their calls.
	readers []*Request
	// mayBeStored is false until it has been sent, and stored until the server has said so.
	mayBeStored, stored bool
	// untakenAt is the sequence of the last state that showed it not taken.
	untakenAt int64
}

// propose hands the requests that write to the committer. Their steps have been taken on this
// writer's replica, so one that fails there, or writes nothing, is answered without the committer.
func (w *Writer) propose(ctx context.Context, b *batch) {
	first := slices.IndexFunc(b.requests, func(r *Request) bool { return r.wrote })
	if first < 0 {
		w.settleBatch(ctx, b)
		return
	}
	// The results behind the first write rest on edits that may be declined, so they do not count.
	answered, readers := partition(b.requests[:first], func(r *Request) bool { return r.readSinceCall })
	w.queue.finish(answered, nil)
	writers, behind := partition(b.requests[first:], func(r *Request) bool { return r.wrote })

	w.lastNumber++
	p := &outstanding{made: time.Now(), readers: append(readers, behind...), untakenAt: b.base.Ledger.Commits.Sequence, Proposal: format.Proposal{
		Writer: w.id, Number: w.lastNumber, Name: w.name, Base: b.base.Ledger.Commits.Sequence, Key: b.base.Receipts.Key, UID: b.base.Meta.UID,
		Urgent:   slices.ContainsFunc(writers, func(r *Request) bool { return r.urgency == Urgent }),
		Deadline: w.replica.Now().Add(max(w.budget.wait(b.base, Ordinary), 0) + proposalLifetime),
	}}
	if !w.needsTurn(writers) {
		for bytes := 0; len(writers) > 0 && bytes+len(writers[0].change) <= format.MaxProposedBytes; writers = writers[1:] {
			p.requests, p.Changes, bytes = append(p.requests, writers[0]), append(p.Changes, writers[0].change), bytes+len(writers[0].change)
		}
	}
	w.queue.retry(slices.Concat(p.readers, writers))

	wanted, unwanted := context.WithCancel(context.Background())
	if p.wanted = wanted; !w.queue.markInFlight(p.requests, func() { unwanted(); w.queue.changed.Notify() }) {
		w.shrinkBatches(p.requests)
		return
	}
	w.growBatches()
	w.proposed, w.turns.seasoned, w.turns.heard = p, true, moment{p.made, b.base.Meta.Generation}
	w.observer.Proposed(len(p.requests))
	w.sendProposal(ctx)
}

// needsTurn reports whether some requests cannot be proposed, or would most likely be declined.
func (w *Writer) needsTurn(writers []*Request) bool {
	switch {
	case slices.ContainsFunc(writers, func(r *Request) bool { return r.declines >= declinesBeforeTurn }):
		w.contested = contestedTurns
		return true
	case w.contested > 0 && slices.ContainsFunc(writers, func(r *Request) bool { return r.MayBeStale }):
		w.contested--
		return true
	}
	return slices.ContainsFunc(writers, func(r *Request) bool { return r.change == nil })
}

func (w *Writer) sendProposal(ctx context.Context) {
	p, start := w.proposed, time.Now()
	err := w.proposals.Send(ctx, &p.Proposal)
	if p.stored = err == nil; p.stored {
		p.mayBeStored = true
		w.turns.measure(time.Since(start))
		w.resetBackoff()
		return
	}
	if p.mayBeStored = p.mayBeStored || !kube.NotApplied(err); !p.mayBeStored {
		w.proposed = nil
		w.queue.retry(p.requests)
	}
	if kube.Refused(err) || apierrors.IsForbidden(err) {
		w.StopSharing(err)
	} else {
		w.backOff(ctx, err)
	}
}

// settleProposal looks in a state for the outcome of this writer's proposal. If the state shows it,
// the proposal's callers are answered, or their requests go back in the queue.
func (w *Writer) settleProposal(now *replica.Published) {
	p := w.proposed
	if p == nil {
		return
	}
	switch receipt := now.Receipts.Of(w.id); {
	case now.Meta.UID != p.UID:
		w.abandon(unknown("the AppState was deleted after the write was proposed"))
	case now.Receipts.Key != p.Key:
		w.abandon(unknown("the AppState has lost its receipts since the write was proposed"))
	case receipt.Number == p.Number:
		w.deliver(receipt)
	case !p.IsFor(&now.Envelope):
		w.abandon(unknown("the AppState has gone back to an earlier state since the write was proposed"))
		return // it could be taken once the sequence has caught up
	case now.Receipts.Horizon > p.untakenAt:
		w.abandon(unknown("the AppState's receipts no longer reach back to the proposal"))
	case now.Receipts.Horizon > p.Base:
		w.queue.retry(p.requests) // it has not been taken, and now cannot be
	default:
		p.untakenAt = now.Ledger.Commits.Sequence
		return
	}
	w.proposed = nil
}

// deliver answers the requests that a receipt says were applied. The others have their steps
// taken again, which tells why they were declined. The receipt's commit came after all their calls.
func (w *Writer) deliver(receipt format.Receipt) {
	p := w.proposed
	var applied, declined []*Request
	for i, r := range p.requests {
		if i < len(receipt.Results) && receipt.Results[i].Applied {
			r.Result, applied = receipt.Results[i], append(applied, r)
		} else {
			r.declines, declined = r.declines+1, append(declined, r)
		}
	}
	for _, r := range slices.Concat(declined, p.readers) {
		r.readSinceCall = true
	}
	if applied != nil {
		w.turns.begin(w.replica.Current().Object)
	}
	w.observer.Declined(len(declined))
	w.queue.retry(declined)
	w.queue.finish(applied, nil)
}

// abandon fails the callers of this writer's proposal.
func (w *Writer) abandon(err error) {
	if p := w.proposed; p != nil && p.requests != nil {
		w.observer.OutcomeUnknown()
		w.queue.finish(p.requests, err)
		p.requests = nil
	}
}

// declineOwn adds to an object a receipt that declines this writer's outstanding proposal, if there is
// one. So a committer cannot apply that proposal after the commit that this writer is about to make.
// The caller must have passed the object's state to [Writer.settleProposal].
func (w *Writer) declineOwn(o *state.Object) *state.Object {
	if w.proposed == nil {
		return o
	} else if err := cmp.Or(o.Check(nil), o.Unwritable); err != nil {
		w.abandon(outcome.WithLastFailure(outcome.ErrOutcomeUnknown, err))
		return o
	}
	d := o.Edit(state.TxInfo{Now: w.replica.Now()})
	d.Acknowledge(o, &w.proposed.Proposal, nil)
	return d.Finish()
}

// hasWork reports whether any caller waits.
func (w *Writer) hasWork() bool {
	return w.queue.length() > 0 || w.proposed != nil && w.proposed.requests != nil && w.proposed.wanted.Err() == nil
}
