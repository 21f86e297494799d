package pack

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// task is a kind of maintenance. It changes no key. Its text completes "Could not".
type task string

const (
	repacking  task = "pack or unpack keys to match spec.packed"
	flushing   task = "flush the journal"
	merging    task = "merge segments"
	adopting   task = "give segments their owner and labels"
	collecting task = "delete segments"
)

var allTasks = []task{repacking, flushing, merging, adopting, collecting}

const (
	// How long to wait before retrying a task after a transient failure, and after a lasting one.
	shortRetryDelay = time.Second
	longRetryDelay  = time.Minute
	// readerRetryDelay is that of a store which has never written, and may not give segments their labels.
	readerRetryDelay = time.Hour
)

// due reports whether there is such work, unless it has failed lately.
func (p *Packer) due(t task, o *state.Object) bool {
	if o.Damage != nil || o.Unwritable != nil || !o.Exists() || !o.HasExtensions() && o.Spec.Packed == nil {
		return false
	}
	p.mu.Lock()
	backingOff, hasUploaded := time.Now().Before(p.retryAt[t]), len(p.released) > 0
	p.mu.Unlock()
	switch {
	case backingOff:
		return false
	case p.writer.Follows():
		// The committer does the upkeep, but cannot know which uploads this store has given up.
		return t == collecting && hasUploaded
	case t == repacking:
		return o.WantsPacking() || o.WantsUnpacking()
	case t == flushing:
		return o.Keys.Packed.PlanFlush(p.now()) != nil
	case t == merging:
		return planAffordableMerge(o, p.now()) != nil
	case t == adopting:
		return o.Unadopted() != nil
	}
	return p.hasGarbage(o)
}

func (p *Packer) do(ctx context.Context, t task) (err error) {
	switch t {
	case repacking:
		err = p.repack(ctx)
	case flushing:
		err = p.merge(ctx, commit.Ordinary, func(d *state.Draft) *lsm.Merge { return d.Base.Keys.Packed.PlanFlush(p.now()) })
	case merging:
		err = p.merge(ctx, commit.Ordinary, func(d *state.Draft) *lsm.Merge { return planAffordableMerge(d.Base, p.now()) })
	case adopting:
		err = p.adopt(ctx)
	case collecting:
		err = p.collect(ctx, commit.Ordinary)
	}
	return p.noteResult(ctx, t, err)
}

// noteResult logs a task's failure, and puts off its next try.
func (p *Packer) noteResult(ctx context.Context, t task, err error) error {
	if overtaken(err) {
		return nil
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, outcome.ErrClosed) {
		delay := shortRetryDelay
		if _, misfit := errors.AsType[misfitError](err); misfit || kube.Refused(err) || errors.Is(err, format.ErrCorrupt) {
			delay = longRetryDelay
		}
		if t == adopting && p.committed.Load() == 0 && kube.Refused(err) {
			p.log.V(1).Info("Leaving it to a writer to "+string(t), "err", err)
			delay = readerRetryDelay
		} else {
			p.log.Error(err, "Could not "+string(t))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.retryAt[t] = time.Now().Add(delay)
	}
	return err
}

// misfitError says why keys cannot be moved in or out.
type misfitError struct{ error }

func (e misfitError) Unwrap() error { return outcome.ErrTooLarge }

// repack makes the packed prefixes those of spec.packed, as far as the keys fit.
func (p *Packer) repack(ctx context.Context) error {
	// A writer that packed keys without the right to create segments would soon be stuck.
	if p.replica.Current().WantsPacking() {
		if err := p.segments.MayCreate(ctx); err != nil {
			return err
		}
	}
	// Either move can make room for the other.
	packErr, unpackErr := p.move(ctx, (*state.Draft).PackPerSpec), p.move(ctx, (*state.Draft).UnpackPerSpec)
	if packErr != nil && unpackErr == nil {
		return p.move(ctx, (*state.Draft).PackPerSpec)
	}
	return unpackErr
}

// move commits a move of keys, and first uploads them if the journal cannot take them.
func (p *Packer) move(ctx context.Context, move func(*state.Draft) error) error {
	var (
		upload  *Upload
		tooMany *state.Draft
		result  error
	)
	defer func() { upload.Release() }()
	request := p.writer.NewRequest(ctx, commit.Ordinary, func(d *state.Draft) commit.Verdict {
		if tooMany, result = nil, cmp.Or(d.Check(nil), d.Unwritable); result != nil {
			return commit.Reject
		} else if err := move(d); err != nil {
			result = misfitError{err}
			return commit.Reject
		} else if d.Overflows() && !upload.AttachTo(d) {
			tooMany = d
			return commit.HandBack
		}
		return commit.Accept
	})
	for {
		err := request.Submit()
		if err != nil || tooMany == nil {
			return cmp.Or(err, result)
		}
		upload.Release()
		if upload, err = p.Upload(ctx, commit.Ordinary, tooMany); err != nil {
			return err
		}
	}
}

// planAffordableMerge returns a merge that is pressing, or that the budget has saved up for, or nil.
func planAffordableMerge(o *state.Object, now time.Time) *lsm.Merge {
	m, budget := o.Keys.Packed.PlanMerge(now), format.BudgetOf(&o.Spec)
	if m == nil || budget == 0 || o.Keys.Packed.MergeIsPressing() || o.Meta.Balance.At(now, budget).Bytes >= 2*int64(m.Bytes()) {
		return m
	}
	return nil
}
