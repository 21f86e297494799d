package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/engine/proposal"
	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// This file is what a store does while it is the committer. docs/design/proposals.md has the protocol.
const (
	// lookEvery is how often a committer checks that it is still named, and still needed.
	lookEvery = 250 * time.Millisecond
	// sweepEvery is how often it deletes the proposals of processes that have died.
	sweepEvery = time.Minute
	// leaveTimeout bounds what a store that closes spends on its name and on proposals.
	leaveTimeout = 2 * time.Second
)

// watchedProposals sends none for a store that may not watch the AppState, since that would not see its receipts.
type watchedProposals struct {
	*proposal.Client
	follower *replica.Follower
}

func (w watchedProposals) Send(ctx context.Context, p *format.Proposal) error {
	if err := w.follower.Denial(); err != nil {
		return err
	}
	return w.Client.Send(ctx, p)
}

// commitForOthers takes proposals whenever the AppState names this store, until ctx ends.
func (e *Engine) commitForOthers(ctx context.Context) {
	// unswept is whether a name has been removed since the last sweep.
	unswept := false
	for ctx.Err() == nil {
		select {
		case <-e.writer.Named:
			e.takeProposals(ctx)
			if unswept = e.replica.Current().Meta.Committer == ""; unswept {
				e.sweep(ctx, true)
				unswept = ctx.Err() != nil
			}
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if e.writer.Resign(ctx) || unswept || len(e.writer.Named) > 0 {
		e.sweep(ctx, true)
	}
}

// takeProposals returns once this store is no longer named, or ctx has ended.
func (e *Engine) takeProposals(ctx context.Context) {
	if !e.IsCommitter() {
		return
	}
	e.log.V(1).Info("Committing for other writers")
	defer e.log.V(1).Info("No longer committing for other writers")
	var work sync.WaitGroup
	defer work.Wait()
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	work.Go(func() {
		kube.KeepWatching(serving, func() error {
			err := e.proposals.Follow(serving, func(object string) {
				if p := e.openProposal(object); p != nil && p.Writer != e.writer.ID() {
					work.Go(func() {
						if err := e.take(serving, p); err != nil {
							stop(err)
						}
					})
				}
			})
			if kube.Refused(err) && !apierrors.IsResourceExpired(err) {
				stop(err)
			}
			return err
		})
	})

	for look, sweep := time.Tick(lookEvery), time.Tick(sweepEvery); ctx.Err() == nil && e.IsCommitter(); {
		select {
		case <-look:
		case <-sweep:
			e.sweep(ctx, false)
		case <-e.writer.Named:
			// It has lost the name and got it back, and may have passed over proposals between.
			e.writer.Named.Notify()
			return
		case <-ctx.Done():
			return
		}
		if serving.Err() != nil && ctx.Err() == nil {
			e.writer.StopSharing(context.Cause(serving))
			e.writer.Resign(ctx)
			return
		} else if e.writer.Unneeded() {
			e.writer.Resign(ctx)
		}
	}
}

// ID is [commit.Writer.ID]. Only the robustness tests call it, to find this store's receipts.
func (e *Engine) ID() format.WriterID { return e.writer.ID() }

// IsCommitter reports whether the AppState names this store.
func (e *Engine) IsCommitter() bool { return e.replica.Current().Meta.Committer == e.writer.ID() }

// openProposal returns nil for one that is not for this AppState as it is now.
func (e *Engine) openProposal(object string) *format.Proposal {
	p, err := format.OpenProposal(object, &e.replica.Current().Envelope)
	if err != nil {
		e.log.V(1).Info("Ignoring a proposal", "err", err)
	}
	return p
}

// sweep deletes the proposals that can no longer be taken. Unless all is set, it leaves those whose
// writers may soon use them again.
func (e *Engine) sweep(ctx context.Context, all bool) {
	err := e.proposals.Sweep(ctx, func(object string) bool {
		p, now := e.openProposal(object), e.now()
		return p == nil || now.After(p.Deadline) || all && !p.MayBeTaken(&e.replica.Current().Envelope, now)
	})
	if err != nil {
		e.log.V(1).Info("Could not delete proposals", "err", err)
	}
}

// taking is a proposal on its way through this store's queue.
type taking struct {
	*format.Proposal
	// changes has a zero one for each that could not be decoded. It is nil if all must be declined.
	changes []state.Proposed
}

// take commits a proposal's receipt, unless it may not be taken. If its changes cannot be committed it
// declines them, so that their writer meets the failure itself. It fails if the server refuses even that.
func (e *Engine) take(ctx context.Context, p *format.Proposal) error {
	taken := &taking{Proposal: p, changes: make([]state.Proposed, len(p.Changes))}
	for i, encoded := range p.Changes {
		if change, err := state.DecodeProposed(encoded); err == nil {
			taken.changes[i] = change
		}
	}
	for asOf := e.now(); ctx.Err() == nil; {
		t := &transaction{Handle: e.Unfenced(), urgency: Urgency(p.Urgent), proposal: taken, asOf: asOf}
		switch err := t.complete(ctx); {
		case err == nil:
			return nil
		case errors.Is(err, outcome.ErrOutcomeUnknown):
		case taken.changes != nil:
			taken.changes, asOf = nil, time.Time{}
		case kube.Refused(err):
			return err
		default:
			return nil
		}
	}
	return nil
}

var errNotToBeTaken = errors.New("this store may not take the proposal")

// writeProposal is [transaction.write] for a proposal. It takes each change as a transaction of its own,
// on the result of the one before, and leaves in the draft those that succeed and the receipt.
func (t *transaction) writeProposal(d *state.Draft) (next, error) {
	if d.Meta.Committer != t.writer.ID() || d.Unwritable != nil || !t.proposal.MayBeTaken(&d.Envelope, d.Now) {
		return nothingFirst, errNotToBeTaken
	}
	edited, results := d.Base, make([]format.Result, len(t.proposal.changes))
	for i, change := range t.proposal.changes {
		if change.Operation == nil {
			continue
		}
		part := &transaction{
			Handle: &Handle{Engine: t.Engine, Fence: change.Fence}, urgency: Urgency(change.Urgent), request: t.request,
			operation: change.Operation, asOf: t.asOf, hides: t.hides, caughtUp: t.caughtUp, triedFolders: t.triedFolders,
		}
		draft := edited.Edit(state.TxInfo{Stamp: change.Stamp, Now: d.Now, Urgent: change.Urgent})
		switch next, err := part.write(draft); {
		case next == yieldFirst, next == expireFirst, next == packFirst, next == upkeepFirst && edited == d.Base:
			t.draft, t.removal = draft, part.removal
			return next, nil
		case next == nothingFirst && err == nil:
			if results[i] = (format.Result{Applied: true, Number: part.number}); draft.Changed() {
				edited = draft.Finish()
			}
		}
	}
	d.Acknowledge(edited, t.proposal.Proposal, results)
	return nothingFirst, nil
}
