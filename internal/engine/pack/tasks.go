package pack

import (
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
	// packingFolders is done only on behalf of a write.
	packingFolders task = "pack the keys in folders"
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
	hasUploaded := len(p.released) > 0
	p.mu.Unlock()
	switch {
	case p.backingOff(t):
		return false
	case p.writer.Follows():
		// The committer does the upkeep, but cannot know which uploads this store has given up.
		return t == collecting && hasUploaded
	case t == repacking:
		return o.WantsPacking() || o.WantsUnpacking()
	case t == flushing:
		return o.Keys.Packed.PlanFlush(p.replica.Now()) != nil
	case t == merging:
		return planAffordableMerge(o, p.replica.Now()) != nil
	case t == adopting:
		return o.Unadopted() != nil
	}
	return p.hasGarbage(o)
}

func (p *Packer) backingOff(t task) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.retryAt[t])
}

func (p *Packer) do(ctx context.Context, t task) (err error) {
	switch t {
	case repacking:
		err = p.repack(ctx)
	case flushing:
		err = p.merge(ctx, commit.Ordinary, func(d *state.Draft) *lsm.Merge { return d.Base.Keys.Packed.PlanFlush(p.replica.Now()) })
	case merging:
		err = p.merge(ctx, commit.Ordinary, func(d *state.Draft) *lsm.Merge { return planAffordableMerge(d.Base, p.replica.Now()) })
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

// planAffordableMerge returns a merge that is pressing, or that the budget has saved up for, or nil.
func planAffordableMerge(o *state.Object, now time.Time) *lsm.Merge {
	m, budget := o.Keys.Packed.PlanMerge(now), format.BudgetOf(&o.Spec)
	if m == nil || budget == 0 || o.Keys.Packed.MergeIsPressing() || o.Meta.Balance.At(now, budget).Bytes >= 2*int64(m.Bytes()) {
		return m
	}
	return nil
}
