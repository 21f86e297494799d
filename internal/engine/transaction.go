package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/engine/pack"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// transaction is one write through a [Handle], or another process's proposal. It belongs to the writer
// while its request is submitted, and otherwise to the caller.
type transaction struct {
	*Handle
	urgency Urgency
	request *commit.Request
	// Exactly one of these four is set.
	operation state.Operation
	edit      func(*state.Draft) error
	fn        func(*state.Tx) error
	proposal  *taking
	// reads is nil unless it names all that edit reads.
	reads *state.Reads
	// wraps is whether the operation's error is to name the AppState.
	wraps bool

	// asOf is a time on the API server's clock. The transaction sees no key that has expired by then.
	asOf time.Time
	// met has the expired keys that the transaction has taken for absent, and removal is the
	// operation that removes them, if the last step found that it must.
	met     *state.Expired
	removal *state.Expire
	// share is set if the transaction removes whichever keys have expired, as other stores may be doing too.
	share *sharing
	// hides is set once this store has failed to remove the expired keys. The transaction then only hides them.
	hides bool
	// triedFolders is whether it has tried to pack the keys in folders, and foldersErr why that failed.
	triedFolders bool
	foldersErr   error
	// caughtUp is whether it has waited for the upkeep of packed keys.
	caughtUp bool
	// upload has its writes, if they are too large for the journal. Their TTLs then count from ttlFrom.
	upload  *pack.Upload
	ttlFrom time.Time
	attempts

	// These are what the last step left.
	draft  *state.Draft
	next   next
	number int64
	result error
	// finished is whether result is the outcome.
	finished bool
}

// next is what must happen to a transaction after a step.
type next int

const (
	// nothingFirst means that the step is final. Once Submit has returned nil, result is the outcome.
	nothingFirst next = iota
	// expireFirst removes expired keys that the step has met.
	expireFirst
	// packFirst packs the keys in folders.
	packFirst
	// attemptFirst calls fn, since it has left no change that holds on this state.
	attemptFirst
	// yieldFirst waits for a transaction that has priority, and has read what this one writes.
	yieldFirst
	// upkeepFirst makes room for packed keys, or does other upkeep that is overdue.
	upkeepFirst
	// uploadFirst puts the writes in segments, since the journal cannot take them.
	uploadFirst
)

// complete takes a transaction to its outcome, which is in result. An error says why it got no outcome.
func (t *transaction) complete(ctx context.Context) error {
	t.request = t.writer.NewRequest(ctx, t.urgency, t.step)
	t.request.Propose, t.request.MayBeStale = t.propose, t.fn != nil || t.reads != nil
	if t.proposal != nil {
		t.request.Taking(t.proposal.Proposal)
	}
	defer t.end()
	err := t.checkGuard()
	for err == nil && !t.finished {
		// The writer repeats the step after a conflict or an outage, and settles a lost reply.
		// If another process commits for all, it proposes the step's edits and waits for the receipt.
		if err = t.request.Submit(); err != nil {
			break
		}
		switch t.next {
		case nothingFirst:
			if t.request.Result.Applied {
				t.number = t.request.Result.Number
			}
			if t.finished = true; t.result == nil && t.draft.Changed() {
				t.packer.NoteWrite()
			}
		case expireFirst:
			var removed bool
			removed, err = t.removeExpired(ctx, t.removal)
			t.hides, t.met = !removed, nil
		case packFirst:
			t.triedFolders, t.foldersErr = true, t.packer.PackFolders(ctx)
		case attemptFirst:
			err = t.attempt(ctx)
		case yieldFirst:
			t.yield(ctx)
		case upkeepFirst:
			err, t.caughtUp = t.packer.CatchUp(ctx, t.draft), true
		case uploadFirst:
			err = t.uploadWrites(ctx)
		}
	}
	return err
}

// uploadWrites replaces the transaction's upload by one of the last step's writes.
func (t *transaction) uploadWrites(ctx context.Context) (err error) {
	defer t.keepPriority()()
	t.upload.Release()
	t.ttlFrom = t.draft.TTLFrom
	if t.share != nil {
		return t.uploadBatch(ctx)
	}
	t.upload, err = t.packer.Upload(ctx, t.urgency, t.draft)
	return err
}

// end lets go of all that the transaction holds, even if fn has panicked.
func (t *transaction) end() {
	t.request.GiveUpPlace()
	t.upload.Release()
	t.dropPriority()
}

// step is the transaction's [commit.Step].
func (t *transaction) step(d *state.Draft) commit.Verdict {
	t.draft = d
	switch t.next, t.result = t.write(d); {
	case t.next == attemptFirst && !t.slow:
		return commit.Lend
	case t.next != nothingFirst:
		return commit.HandBack
	case t.result != nil:
		return commit.Reject
	}
	return commit.Accept
}

// propose is the transaction's [commit.Request.Propose].
func (t *transaction) propose(d *state.Draft) json.RawMessage {
	switch {
	case t.upload != nil:
	case t.operation != nil:
		return d.Propose(t.operation, t.Fence)
	case t.fn != nil:
		return d.Propose(t.change.Replay(d.Base), t.Fence)
	case t.reads != nil:
		return d.Propose(d.Replay(*t.reads), t.Fence)
	}
	return nil
}

// write makes the transaction's edits in a draft, or says what must happen first.
func (t *transaction) write(d *state.Draft) (next, error) {
	if err := t.check(d.Base); err != nil {
		return nothingFirst, t.Wrap("update", err)
	}
	t.advanceAsOf()
	t.hideExpired(d)
	d.TTLFrom = cmp.Or(t.ttlFrom, t.server.NowAtLatest(), time.Now())

	var err error
	switch {
	case t.proposal != nil:
		return t.writeProposal(d)
	case t.operation != nil:
		if t.number, err = t.operation.Apply(d); t.wraps {
			err = t.Wrap("update", err)
		}
	case t.edit != nil:
		err = t.edit(d)
	case t.change == nil || !t.change.Holds(d):
		return attemptFirst, nil
	default:
		t.change.ApplyTo(d)
		err = t.change.Err
	}
	writes := err == nil && d.Changed()
	if writes {
		err = t.Wrap("update", cmp.Or(d.Unwritable, d.CheckLimits()))
	}
	tooLarge := errors.Is(err, outcome.ErrTooLarge)
	needsFolders := writes && tooLarge && d.NeedsFolders()

	switch {
	case t.metExpired(d.Base, err):
		return expireFirst, nil
	case err == nil && !writes:
		return nothingFirst, nil
	case !t.triedFolders && (needsFolders || err == nil && t.urgency == Ordinary && !t.request.Proposing && t.packer.FoldersAreDue(&d.Object)):
		return packFirst, nil
	case needsFolders && t.foldersErr != nil:
		return nothingFirst, state.FoldersStay(err, t.foldersErr)
	// A write that data has no room for may fit once its keys are packed. The upkeep for a proposal is its committer's.
	case (err == nil && !t.request.Proposing || tooLarge) && t.packer.Overdue(d, t.caughtUp):
		return upkeepFirst, nil
	case err != nil:
		return nothingFirst, err
	case t.urgency == Ordinary && t.priority.isSpoiledBy(t, d):
		return yieldFirst, nil
	case d.Overflows() && !t.upload.AttachTo(d):
		return uploadFirst, nil
	}
	d.RemoveExpiredOutOfScope(t.asOf, !t.packer.HasWritten() && t.upload == nil)
	if d.Keys.Packed.Retired != nil {
		t.packer.Tidy(d)
	}
	return nothingFirst, nil
}

// hideExpired makes a draft take the keys that have expired for absent, and note those that it meets.
func (t *transaction) hideExpired(d *state.Draft) {
	if !t.replica.Current().HasExpired(t.asOf) {
		t.met = nil
		return
	}
	t.met = cmp.Or(t.met, &state.Expired{})
	if d.Hide(t.asOf, t.met); t.reads != nil {
		d.Keys.Touch(*t.reads)
	}
}

// metExpired reports whether expired keys must be removed before a step on this base can stand, and
// sets removal. Any of them may be what takes up the room that the step has found lacking.
func (t *transaction) metExpired(base *state.Object, stepErr error) bool {
	if t.met == nil || t.hides {
		return false
	}
	if t.removal = t.met.Removal(base, t.asOf); errors.Is(stepErr, outcome.ErrTooLarge) {
		t.removal = &state.Expire{By: t.asOf}
	}
	return t.removal != nil
}
