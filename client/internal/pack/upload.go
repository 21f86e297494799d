package pack

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/format"
)

// uploadTimeout is how long a writer may take to upload one segment before others cancel its
// reservation. The background workers look for lapsed reservations as often.
const uploadTimeout = 30 * time.Second

// upload is one run on its way to the manifest.
type upload struct {
	packer *Packer
	// names has the segments that have been reserved, or may have been.
	names format.Names
	// owner is the AppState that has the reservation, if one may.
	owner format.SegmentOwner
	// result is nil until all segments have been created.
	result *format.Upload
}

func (p *Packer) newUpload() *upload {
	return &upload{packer: p, names: format.Names{ID: format.NewRunID(), Segments: 1}}
}

// pay charges the write budget for a segment before it is created, and returns the
// reservation's new deadline, which allows for the next wait for the budget.
func (u *upload) pay(d *format.Draft, cost int) time.Time {
	d.Charge(cost)
	debt := d.Meta.Balance.At(u.packer.now(), format.BudgetOf(&d.Spec)).Spend(d.Charged + d.Size().Bytes)
	return u.packer.now().Add(uploadTimeout + 4*debt.Wait(format.BudgetOf(&d.Spec)))
}

// reserve commits the reservation. plan completes it, and returns the size of the entries.
func (u *upload) reserve(ctx context.Context, plan func(*format.Draft, *format.Reservation) (bytes int, err error)) error {
	return u.packer.commit(ctx, func(d *format.Draft) error {
		u.owner.UID = ""
		reservation := format.Reservation{Names: u.names}
		u.packer.tidy(d)
		bytes, err := plan(d, &reservation)
		if err != nil {
			return err
		}
		u.owner, reservation.Deadline = u.packer.segments.Owner(d.Meta), u.pay(d, format.SegmentCost(bytes))
		return d.Reserve(reservation)
	})
}

// create uploads the records. Each segment after the first is reserved and paid for by a
// commit of its own, so a large upload keeps to the budget, and notices a cancellation.
func (u *upload) create(ctx context.Context, records iter.Seq2[*format.Record, error]) (err error) {
	u.result, err = u.packer.segments.Upload(ctx, u.owner, u.names.ID, records, func(segment, cost int) error {
		if segment == 0 {
			return nil
		}
		u.names.Segments = segment + 1
		return u.packer.commit(ctx, func(d *format.Draft) error {
			if d.Meta.UID != u.owner.UID {
				return format.ErrCancelled
			}
			return d.Extend(u.names, u.pay(d, cost))
		})
	})
	return err
}

// stands reports whether the upload, which may be nil, is complete and can be listed by a draft.
func (u *upload) stands(d *format.Draft) bool {
	return u != nil && u.result != nil && d.Meta.UID == u.owner.UID && d.Keys.Packed.Needs(u.names.ID)
}

// abandoned is an upload that is over. Its run may or may not have been listed.
type abandoned struct {
	format.Names
	owner types.UID
}

// release ends an upload, which may be nil. [Packer.collect] finds out whether it has left garbage.
func (p *Packer) release(u *upload) {
	if u == nil || u.owner.UID == "" {
		return
	}
	p.mu.Lock()
	p.abandoned = append(p.abandoned, abandoned{Names: u.names, owner: u.owner.UID})
	p.mu.Unlock()
	p.flushDue.Notify()
}

// errNothingToDo ends a merge for which there is no plan.
var errNothingToDo = errors.New("there is nothing to merge")

// overtaken reports whether a merge has ended only because of what other writers did.
func overtaken(err error) bool {
	return errors.Is(err, errNothingToDo) || errors.Is(err, format.ErrCancelled)
}

// merge carries out what plan returns.
func (p *Packer) merge(ctx context.Context, plan func(*format.Draft) *format.Merge) error {
	return p.mergeWith(ctx, plan, p.loader(ctx), (*format.Draft).Install)
}

func (p *Packer) mergeWith(ctx context.Context, plan func(*format.Draft) *format.Merge, load format.Loader,
	install func(*format.Draft, *format.Merge, *format.Upload) error,
) error {
	u := p.newUpload()
	defer p.release(u)
	var m *format.Merge
	err := u.reserve(ctx, func(d *format.Draft, r *format.Reservation) (int, error) {
		if m = plan(d); m == nil {
			return 0, errNothingToDo
		}
		m.Describe(r)
		return m.Bytes(), nil
	})
	if err != nil {
		return err
	}
	if err := u.create(ctx, m.Records(load)); errors.Is(err, format.ErrSegmentMissing) && p.replaced(ctx, m) {
		return format.ErrCancelled
	} else if err != nil {
		return err
	}
	err = p.commit(ctx, func(d *format.Draft) error {
		if d.Meta.UID != u.owner.UID {
			return format.ErrCancelled
		}
		return install(d, m, u.result)
	})
	if err == nil {
		u.owner.UID = "" // the run is listed, or it was empty
	}
	return err
}

// replaced reports whether another merge has taken one of this one's inputs.
func (p *Packer) replaced(ctx context.Context, m *format.Merge) bool {
	var r format.Reservation
	m.Describe(&r)
	now, err := p.replica.Read(ctx)
	return err == nil && slices.ContainsFunc(r.Inputs, func(id format.RunID) bool { return !now.Keys.Packed.Needs(id) })
}

// loader fetches the blocks that the replica does not have.
func (p *Packer) loader(ctx context.Context) format.Loader {
	return func(b format.Block) (*format.Entries, error) {
		if e := p.replica.Current().Keys.Loaded(b); e != nil {
			return e, nil
		}
		return p.segments.FetchPatiently(ctx, b)
	}
}
