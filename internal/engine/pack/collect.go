package pack

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/state"
)

// Tidy adds to a draft what needs no request: it forgets the runs that this store has
// deleted, and cancels the reservations that it has released or that are past their deadline.
func (p *Packer) Tidy(d *state.Draft) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cancelReservations(d, func(r format.Reservation) bool {
		return d.Now.After(r.Deadline) || slices.ContainsFunc(p.released, func(a released) bool { return a.ID == r.ID })
	})
	_ = d.EditManifest(func(packed *lsm.Packed) error { packed.Forget(p.deleted); return nil })
}

func (p *Packer) commitTidy(ctx context.Context, urgency commit.Urgency) error {
	return p.commit(ctx, urgency, func(d *state.Draft) error { p.Tidy(d); return nil })
}

func cancelReservations(d *state.Draft, test func(format.Reservation) bool) {
	_ = d.EditManifest(func(packed *lsm.Packed) error { packed.Cancel(test); return nil })
}

// hasGarbage reports whether collect has anything to do.
func (p *Packer) hasGarbage(o *state.Object) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.released) > 0 || p.hasLapsed(o) || len(p.undeleted(o.Garbage(p.replica.Now()))) > 0
}

// undeleted leaves out the runs that this store has deleted already. It needs p.mu.
func (p *Packer) undeleted(runs []format.RunSegments) []format.RunSegments {
	return slices.DeleteFunc(slices.Clone(runs), func(names format.RunSegments) bool { return slices.Contains(p.deleted, names) })
}

func (p *Packer) hasLapsed(o *state.Object) bool {
	return slices.ContainsFunc(o.Keys.Packed.Reserved, func(r format.Reservation) bool { return p.replica.Now().After(r.Deadline) })
}

// collect deletes the segments that no one needs any more.
func (p *Packer) collect(ctx context.Context, urgency commit.Urgency) error {
	p.mu.Lock()
	own := slices.Clone(p.released)
	p.mu.Unlock()
	if len(own) > 0 || p.hasLapsed(p.replica.Current().Object) {
		if err := p.commitTidy(ctx, urgency); err != nil {
			return err
		}
	}

	// After a restore, what the replica remembers as garbage may be in use again.
	live, err := p.replica.Read(ctx)
	if err != nil {
		return err
	} else if live.Damage != nil {
		return live.Damage
	}
	manifest, due := &live.Keys.Packed.Manifest, live.Garbage(p.replica.Now())
	p.mu.Lock()
	garbage := p.undeleted(due)
	p.mu.Unlock()
	for _, a := range own {
		// Its segments may have been created after another writer had cancelled and deleted them.
		inUse := manifest.Knows(a.ID) && !slices.ContainsFunc(due, func(names format.RunSegments) bool { return names.ID == a.ID })
		if a.owner == live.Meta.UID && !inUse && !slices.Contains(garbage, a.RunSegments) {
			garbage = append(garbage, a.RunSegments)
		}
	}
	if err := p.segments.Delete(ctx, garbage...); err != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.deleted = due
	p.released = slices.DeleteFunc(p.released, func(a released) bool { return slices.Contains(own, a) })
	return nil
}

// adopt gives the listed segments the AppState as their owner, so that they go when it does, and
// its labels, so that a backup by label has them.
func (p *Packer) adopt(ctx context.Context) error {
	live, err := p.replica.Read(ctx)
	if err != nil || live.Damage != nil {
		return err
	}
	owner, runs := p.segments.Owner(live.Meta), live.Unadopted()
	if runs == nil {
		return nil
	}
	if err := p.segments.Adopt(ctx, owner, runs...); apierrors.IsNotFound(err) {
		return fmt.Errorf("a segment has been merged away, or has not been restored yet: %s", err.Error())
	} else if err != nil {
		return err
	}
	err = p.commit(ctx, commit.Ordinary, func(d *state.Draft) error {
		if d.Meta.UID != owner.UID {
			return nil
		}
		return d.Adopt(owner.Labels, runs)
	})
	if now := p.replica.Current(); err == nil && p.segments.Owner(now.Meta) == owner && slices.Contains(now.Unadopted(), runs[0]) {
		// Without a failure, this would be repeated at once and for ever.
		return fmt.Errorf("the AppState did not keep the annotation %s", format.LabelledAnnotation)
	}
	return err
}
