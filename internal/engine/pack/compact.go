package pack

import (
	"context"
	"errors"
	"slices"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Compact does all tasks now, and merges the journal and all runs into one.
func (p *Packer) Compact(ctx context.Context) error {
	current, err := p.replica.Read(ctx)
	if err == nil && current.FoldersAreDue() {
		err = p.PackFolders(ctx)
	}
	if err != nil {
		return err
	}
	repackErr := p.repack(ctx)
	if _, misfit := errors.AsType[misfitError](repackErr); repackErr != nil && !misfit {
		return repackErr
	}
	// The journal is flushed by itself, so that others can flush while the runs are merged.
	flush := func(d *state.Draft) *lsm.Merge {
		if d.Base.Keys.Packed.JournalBytes == 0 {
			return nil
		}
		return d.Base.Keys.Packed.Flush(0)
	}
	if err := p.merge(ctx, commit.Ordinary, flush); err != nil && !overtaken(err) {
		return err
	}
	err = insist(ctx, func(again bool) error {
		return p.merge(ctx, commit.Ordinary, func(d *state.Draft) *lsm.Merge {
			// Two that went on cancelling each other would never finish.
			if len(d.Base.Keys.Packed.Runs) < 2 || again && slices.ContainsFunc(d.Keys.Packed.Reserved, isMerge) {
				return nil
			}
			cancelReservations(d, isMerge)
			return d.Base.Keys.Packed.Merge(0, len(d.Base.Keys.Packed.Runs))
		})
	})
	if err == nil {
		err = p.settle(ctx)
	}
	return errors.Join(err, repackErr)
}

// DropDamaged merges the journal and all runs into one, but leaves out the blocks that are
// missing or altered, and returns those.
func (p *Packer) DropDamaged(ctx context.Context) (dropped []format.Block, err error) {
	plan := func(d *state.Draft) *lsm.Merge {
		if dropped = nil; len(d.Base.Keys.Packed.Runs) == 0 {
			return nil
		}
		cancelReservations(d, isMerge)
		return d.Base.Keys.Packed.Flush(len(d.Base.Keys.Packed.Runs))
	}
	load := func(b format.Block) (*format.Entries, error) {
		e, err := p.loader(ctx)(b)
		if errors.Is(err, format.ErrCorrupt) {
			dropped = append(dropped, b)
			return &format.Entries{}, nil
		}
		return e, err
	}
	install := func(d *state.Draft, m *lsm.Merge, u *format.UploadedRun) error {
		d.Keys.Packed.Recount(m, u)
		return d.Install(m, u)
	}
	if err := insist(ctx, func(bool) error { return p.mergeWith(ctx, commit.Ordinary, plan, load, install) }); err != nil {
		return nil, err
	}
	return dropped, p.settle(ctx)
}

func isMerge(r format.Reservation) bool { return r.Inputs != nil }

// insist repeats a merge for as long as other writers get in its way.
func insist(ctx context.Context, merge func(again bool) error) error {
	var backoff waiting.Backoff
	for again := false; ; again = true {
		if err := merge(again); errors.Is(err, errNothingToDo) {
			return nil
		} else if !errors.Is(err, lsm.ErrCancelled) {
			return err
		}
		backoff.Wait(ctx, nil)
	}
}

// settle leaves every listed segment with its owner and labels, and no garbage.
func (p *Packer) settle(ctx context.Context) error {
	if err := p.adopt(ctx); err != nil {
		return err
	}
	if err := p.collect(ctx, commit.Ordinary); err != nil {
		return err
	}
	return p.commitTidy(ctx, commit.Ordinary)
}
