package pack

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// maxFavour is how long a write of plain keys waits for the upkeep of segments. Its writer may lack the rights.
const maxFavour = 500 * time.Millisecond

// Overdue reports whether a transaction that writes must wait for [Packer.CatchUp]. A write of packed
// keys must while the journal or the runs are at their bound. Unless the transaction has caught up
// already, it also waits for keys to be packed as spec says, and a store's first write waits for all
// pressing tasks, since a one-shot command will not be there to do them later.
func (p *Packer) Overdue(d *state.Draft, caughtUp bool) bool {
	base := d.Base
	switch {
	case d.Urgent:
		return d.WrotePacked() && base.Keys.Packed.FarPastBound()
	case d.WrotePacked() && base.Keys.Packed.AtBound():
		return !caughtUp || !mayPassBound(d)
	}
	return !caughtUp && slices.ContainsFunc(allTasks, func(t task) bool { return p.comesFirst(t, base, d.WrotePacked()) })
}

// mayPassBound reports whether a draft may go on although no room could be made. Deleting may be the way out.
func mayPassBound(d *state.Draft) bool {
	return d.OnlyDeletesPacked() && !d.Base.Keys.Packed.FarPastBound()
}

// comesFirst reports whether an ordinary write waits for a task.
func (p *Packer) comesFirst(t task, o *state.Object, wrotePacked bool) bool {
	if t != repacking && (p.committed.Load() > 0 || !wrotePacked && (t == flushing || t == merging)) {
		return false
	}
	return p.due(t, o) && (t != merging || o.Keys.Packed.MergeIsPressing())
}

// CatchUp does the tasks that a draft is [Packer.Overdue] for. It fails only if the journal or the
// runs are still at their bound, and the draft needs room.
func (p *Packer) CatchUp(ctx context.Context, d *state.Draft) error {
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
		case d.Urgent || !p.comesFirst(t, p.replica.Current().Object, d.WrotePacked()):
		case t == repacking || d.WrotePacked():
			_ = p.do(ctx, t)
		default:
			_ = p.do(favour, t)
		}
	}
	if err := p.leaveBounds(ctx, commit.Urgency(d.Urgent)); err != nil && !mayPassBound(d) {
		return p.notCommitted(ctx, "make room for packed keys", err)
	}
	return nil
}

// leaveBounds flushes or merges, whatever that costs, until writes can go on.
func (p *Packer) leaveBounds(ctx context.Context, urgency commit.Urgency) error {
	for current := p.replica.Current(); current.Damage == nil && current.Keys.Packed.AtBound(); current = p.replica.Current() {
		if p.hasGarbage(current.Object) {
			_ = p.noteResult(ctx, collecting, p.collect(ctx, urgency))
		}
		err := p.merge(ctx, urgency, func(d *state.Draft) *lsm.Merge { return d.Base.Keys.Packed.PlanRelief(d.Now) })
		if err != nil && !overtaken(err) && (ctx.Err() != nil || !errors.Is(err, outcome.ErrOutcomeUnknown)) {
			return err
		}
		if errors.Is(err, errNothingToDo) && p.replica.Current().Keys.Packed.AtBound() {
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
