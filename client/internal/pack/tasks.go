package pack

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/client/internal/outcome"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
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
	// maxFavour is how long a write of plain keys waits for the upkeep of segments. Its writer may lack the rights.
	maxFavour = 500 * time.Millisecond
)

// due reports whether there is such work, unless it has failed lately.
func (p *Packer) due(t task, o *format.Object) bool {
	if o.Damage != nil || o.Unwritable != nil || !o.Exists() || !o.HasExtensions() && o.Spec.Packed == nil {
		return false
	}
	p.mu.Lock()
	backingOff := time.Now().Before(p.retryAt[t])
	p.mu.Unlock()
	switch {
	case backingOff:
		return false
	case t == repacking:
		return o.WantsPacking() || o.WantsUnpacking()
	case t == flushing:
		return planFlush(&o.Keys.Packed, p.now()) != nil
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
		err = p.merge(ctx, func(d *format.Draft) *format.Merge { return planFlush(&d.Base.Keys.Packed, p.now()) })
	case merging:
		err = p.merge(ctx, func(d *format.Draft) *format.Merge { return planAffordableMerge(d.Base, p.now()) })
	case adopting:
		err = p.adopt(ctx)
	case collecting:
		err = p.collect(ctx)
	}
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
	step := func(move func(*format.Draft) error) error {
		result, failure := p.submit(ctx, p.writable(func(d *format.Draft) error {
			if err := move(d); err != nil {
				return misfitError{err}
			}
			return nil
		}))
		return cmp.Or(failure, result)
	}
	// A writer that packed keys without the right to create segments would soon be stuck.
	if p.replica.Current().WantsPacking() {
		if err := p.segments.MayCreate(ctx); err != nil {
			return err
		}
	}
	// Either move can make room for the other.
	packErr, unpackErr := step((*format.Draft).PackPerSpec), step((*format.Draft).UnpackPerSpec)
	if packErr != nil && unpackErr == nil {
		return step((*format.Draft).PackPerSpec)
	}
	return unpackErr
}

// overdue reports whether a transaction that writes must wait for tasks. A store's first
// write waits for those that are pressing, since a one-shot command will not be there later.
func (p *Packer) overdue(d *format.Draft, caughtUp bool) bool {
	base := d.Base
	if d.Urgent {
		return d.WrotePacked() && farPastBound(&base.Keys.Packed)
	}
	if atBound(&base.Keys.Packed) && d.WrotePacked() {
		return true
	}
	return !caughtUp && (p.due(repacking, base) || p.committed.Load() == 0 &&
		slices.ContainsFunc(allTasks, func(t task) bool { return (d.WrotePacked() || t == adopting || t == collecting) && p.pressing(t, base) }))
}

func (p *Packer) pressing(t task, o *format.Object) bool {
	return p.due(t, o) && (t != merging || mergeIsPressing(&o.Keys.Packed))
}

// catchUp does the tasks that a transaction waits for. It fails only if the journal or the
// manifest is still at its bound.
func (p *Packer) catchUp(ctx context.Context, wrotePacked bool) error {
	select {
	case p.catchingUp <- struct{}{}:
		defer func() { <-p.catchingUp }()
	case <-ctx.Done():
		return outcome.Interrupted(ctx, nil)
	}
	favour, cancel := context.WithTimeout(ctx, maxFavour)
	defer cancel()
	for _, t := range allTasks {
		// A failure has been logged, and the write can do without the task.
		switch {
		case t != repacking && p.committed.Load() > 0 || !p.pressing(t, p.replica.Current().Object):
		case t == repacking || wrotePacked:
			_ = p.do(ctx, t)
		case t == adopting || t == collecting:
			_ = p.do(favour, t)
		}
	}
	if err := p.leaveBounds(ctx); err != nil {
		return p.notCommitted(ctx, "make room for packed keys", err)
	}
	return nil
}

// leaveBounds flushes or merges, whatever that costs, until writes can go on.
func (p *Packer) leaveBounds(ctx context.Context) error {
	plan := func(packed *format.Packed) *format.Merge {
		if packed.JournalBytes > maxJournalBytes && len(packed.Runs) < maxRuns {
			return planFlush(packed, p.now())
		}
		if m := planMerge(packed, p.now()); m != nil || len(packed.Reserved) > 0 {
			return m
		}
		return packed.Flush(len(packed.Runs))
	}
	for current := p.replica.Current(); current.Damage == nil && atBound(&current.Keys.Packed); current = p.replica.Current() {
		if p.hasGarbage(current.Object) {
			_ = p.do(ctx, collecting)
		}
		err := p.merge(ctx, func(d *format.Draft) *format.Merge {
			if !atBound(&d.Base.Keys.Packed) {
				return nil
			}
			return plan(&d.Base.Keys.Packed)
		})
		if err != nil && !overtaken(err) && (ctx.Err() != nil || !errors.Is(err, outcome.ErrOutcomeUnknown)) {
			return err
		}
		if errors.Is(err, errNothingToDo) && atBound(&p.replica.Current().Keys.Packed) {
			// Other writers are merging. If they have died, their deadlines will pass.
			select {
			case <-current.Snapshot.Outdated():
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	}
	return nil
}
