package pack

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/format"
)

// tidy adds to a draft what needs no request: it forgets the runs that this store has
// deleted, and cancels the reservations that are abandoned or past their deadline.
func (p *Packer) tidy(d *format.Draft) {
	p.mu.Lock()
	defer p.mu.Unlock()
	d.Forget(p.deleted)
	now := p.now()
	d.Cancel(func(r format.Reservation) bool {
		return now.After(r.Deadline) || slices.ContainsFunc(p.abandoned, func(a abandoned) bool { return a.ID == r.ID })
	})
}

// hasGarbage reports whether collect has anything to do.
func (p *Packer) hasGarbage(o *format.Object) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.abandoned) > 0 || p.hasLapsed(o) ||
		slices.ContainsFunc(o.Garbage(p.now()), func(names format.Names) bool { return !slices.Contains(p.deleted, names) })
}

func (p *Packer) hasLapsed(o *format.Object) bool {
	return slices.ContainsFunc(o.Keys.Packed.Reserved, func(r format.Reservation) bool { return p.now().After(r.Deadline) })
}

// collect deletes the segments that no one needs any more.
func (p *Packer) collect(ctx context.Context) error {
	p.mu.Lock()
	own := slices.Clone(p.abandoned)
	p.mu.Unlock()
	if len(own) > 0 || p.hasLapsed(p.replica.Current().Object) {
		if err := p.commit(ctx, func(d *format.Draft) error { p.tidy(d); return nil }); err != nil {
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
	manifest, due := &live.Keys.Packed.Manifest, live.Garbage(p.now())
	p.mu.Lock()
	garbage := slices.DeleteFunc(slices.Clone(due), func(names format.Names) bool { return slices.Contains(p.deleted, names) })
	p.mu.Unlock()
	for _, a := range own {
		// Its segments may have been created after another writer had cancelled and deleted them.
		inUse := manifest.Knows(a.ID) && !slices.ContainsFunc(due, func(names format.Names) bool { return names.ID == a.ID })
		if a.owner == live.Meta.UID && !inUse && !slices.Contains(garbage, a.Names) {
			garbage = append(garbage, a.Names)
		}
	}
	if err := p.segments.Delete(ctx, garbage...); err != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.deleted = due
	p.abandoned = slices.DeleteFunc(p.abandoned, func(a abandoned) bool { return slices.Contains(own, a) })
	return nil
}

// adopt gives the listed segments the AppState as their owner, so that they go when it does, and
// its labels, so that a backup by label has them.
func (p *Packer) adopt(ctx context.Context) error {
	live, err := p.replica.Read(ctx)
	if err != nil || live.Damage != nil || live.Unadopted() == nil {
		return err
	}
	owner, runs := p.segments.Owner(live.Meta), live.Unadopted()
	if err := p.segments.Adopt(ctx, owner, runs...); apierrors.IsNotFound(err) {
		return fmt.Errorf("a segment has been merged away, or has not been restored yet: %s", err.Error())
	} else if err != nil {
		return err
	}
	err = p.commit(ctx, func(d *format.Draft) error {
		if d.Meta.UID == owner.UID {
			d.Adopt(owner.Labels, runs)
		}
		return nil
	})
	if now := p.replica.Current(); err == nil && p.segments.Owner(now.Meta) == owner && slices.Contains(now.Unadopted(), runs[0]) {
		// Without a failure, this would be repeated at once and for ever.
		return fmt.Errorf("the AppState did not keep the annotation %s", format.LabelledAnnotation)
	}
	return err
}
