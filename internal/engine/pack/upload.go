package pack

import (
	"context"
	"errors"
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/state"
)

// uploadTimeout is how long a writer may take to upload one segment before others cancel its
// reservation. The background workers look for lapsed reservations as often.
const uploadTimeout = 30 * time.Second

// Upload is one run on its way to the manifest.
type Upload struct {
	packer  *Packer
	urgency commit.Urgency
	// names has the segments that have been reserved, or may have been.
	names format.RunSegments
	// owner is the AppState that has the reservation, if one may.
	owner format.SegmentOwner
	// result is nil until all segments have been created.
	result *format.UploadedRun
}

func (p *Packer) newUpload(urgency commit.Urgency) *Upload {
	return &Upload{packer: p, urgency: urgency, names: format.RunSegments{ID: format.NewRunID(), Segments: 1}}
}

// Upload creates segments with the writes of a draft that overflows the journal. Even after an
// error, the caller releases the result. If another writer cancels the upload, it cannot be attached.
func (p *Packer) Upload(ctx context.Context, urgency commit.Urgency, overflowing *state.Draft) (*Upload, error) {
	return p.upload(ctx, urgency, overflowing, func(*state.Draft) bool { return false })
}

// upload fails with [ErrOtherUpload] if givesWay is true of the draft that would reserve the run.
func (p *Packer) upload(ctx context.Context, urgency commit.Urgency, overflowing *state.Draft, givesWay func(*state.Draft) bool) (*Upload, error) {
	u := p.newUpload(urgency)
	records, bytes := overflowing.Written()
	err := u.reserve(ctx, func(d *state.Draft, _ *format.Reservation) (int, error) {
		if givesWay(d) {
			return 0, ErrOtherUpload
		}
		if overflowing.Indexes.Kept() {
			// The overflowing draft may be the first to keep indexes, and is never committed. Unless this
			// commit keeps them, its keys get other indexes in each later draft, and never match the upload.
			d.KeepIndexes()
		}
		return bytes, nil
	})
	if err == nil {
		err = u.create(ctx, records)
	}
	if err != nil && !errors.Is(err, lsm.ErrCancelled) {
		return u, p.notCommitted(ctx, "upload the transaction", err)
	}
	return u, nil
}

// AttachTo lists the upload, which may be nil, in place of the writes of a later draft of its
// transaction. It reports false if they need a new upload.
func (u *Upload) AttachTo(d *state.Draft) bool {
	return u != nil && u.result != nil && d.Meta.UID == u.owner.UID && d.Attach(u.result)
}

// Release ends an upload, which may be nil. [Packer.collect] finds out whether it has left garbage.
func (u *Upload) Release() {
	if u == nil || u.owner.UID == "" {
		return
	}
	p := u.packer
	p.mu.Lock()
	p.released = append(p.released, released{RunSegments: u.names, owner: u.owner.UID})
	p.mu.Unlock()
	p.flushDue.Notify()
}

// released is an upload that is over. Its run may or may not have been listed.
type released struct {
	format.RunSegments
	owner types.UID
}

// pay charges the write budget for a segment before it is created, and returns the
// reservation's new deadline, which allows for the next wait for the budget.
func pay(d *state.Draft, cost int) time.Time {
	d.Charged += cost
	budget := format.BudgetOf(&d.Spec)
	debt := d.Meta.Balance.At(d.Now, budget).Spend(d.Charged + d.StoredBytes())
	return d.Now.Add(uploadTimeout + 4*debt.Wait(budget))
}

// reserve commits the reservation. plan completes it, and returns the size of the entries.
func (u *Upload) reserve(ctx context.Context, plan func(*state.Draft, *format.Reservation) (bytes int, err error)) error {
	// A reservation that cannot be used, as under a full ResourceQuota, costs two commits and a segment's
	// price. A journal at its bound may mean that other writers have met that already.
	if p := u.packer; p.refused.Load() || p.replica.Current().Keys.Packed.AtBound() {
		if err := p.segments.MayCreate(ctx); kube.Refused(err) {
			return err
		}
	}
	return u.packer.commit(ctx, u.urgency, func(d *state.Draft) error {
		u.owner.UID = ""
		reservation := format.Reservation{RunSegments: u.names}
		u.packer.Tidy(d)
		bytes, err := plan(d, &reservation)
		if err != nil {
			return err
		}
		u.owner, reservation.Deadline = u.packer.segments.Owner(d.Meta), pay(d, format.SegmentCost(bytes))
		return d.EditManifest(func(p *lsm.Packed) error { return p.Reserve(reservation, d.Meta.UID) })
	})
}

// commit stores an edit after the reservation.
func (u *Upload) commit(ctx context.Context, edit func(*state.Draft) error) error {
	return u.packer.commit(ctx, u.urgency, func(d *state.Draft) error {
		if d.Meta.UID != u.owner.UID {
			return lsm.ErrCancelled
		}
		return edit(d)
	})
}

// create uploads the records. Each segment after the first is reserved and paid for by a
// commit of its own, so a large upload keeps to the budget, and notices a cancellation.
func (u *Upload) create(ctx context.Context, records iter.Seq2[*format.Record, error]) (err error) {
	create := u.packer.segments.Creator(ctx, u.owner, u.names.ID, func(segment, cost int) error {
		if segment == 0 {
			return nil
		}
		u.names.Segments = segment + 1
		return u.commit(ctx, func(d *state.Draft) error {
			return d.EditManifest(func(p *lsm.Packed) error { return p.Extend(u.names, pay(d, cost)) })
		})
	})
	if u.result, err = format.BuildRun(u.names.ID, records, create); err == nil {
		u.result.Labels = u.owner.Labels
	}
	u.packer.refused.Store(kube.Refused(err))
	return err
}

// errNothingToDo ends a merge for which there is no plan.
var errNothingToDo = errors.New("there is nothing to merge")

// overtaken reports whether a merge has ended only because of what other writers did.
func overtaken(err error) bool {
	return errors.Is(err, errNothingToDo) || errors.Is(err, lsm.ErrCancelled)
}

// merge carries out what plan returns.
func (p *Packer) merge(ctx context.Context, urgency commit.Urgency, plan func(*state.Draft) *lsm.Merge) error {
	return p.mergeWith(ctx, urgency, plan, p.loader(ctx), (*state.Draft).Install)
}

func (p *Packer) mergeWith(ctx context.Context, urgency commit.Urgency, plan func(*state.Draft) *lsm.Merge, load lsm.Loader,
	install func(*state.Draft, *lsm.Merge, *format.UploadedRun) error,
) error {
	u := p.newUpload(urgency)
	defer u.Release()
	var m *lsm.Merge
	err := u.reserve(ctx, func(d *state.Draft, r *format.Reservation) (int, error) {
		if m = plan(d); m == nil {
			return 0, errNothingToDo
		}
		m.Describe(r)
		return m.Bytes(), nil
	})
	if err != nil {
		return err
	}
	if err := u.create(ctx, m.Records(load)); errors.Is(err, segment.ErrReplaced) {
		return lsm.ErrCancelled
	} else if err != nil {
		return err
	}
	if err = u.commit(ctx, func(d *state.Draft) error { return install(d, m, u.result) }); err == nil {
		u.owner.UID = "" // the run is listed, or it was empty
	}
	return err
}

// loader fetches the blocks that the replica does not have.
func (p *Packer) loader(ctx context.Context) lsm.Loader {
	return func(b format.Block) (*format.Entries, error) {
		if e, err := p.replica.Current().Keys.Packed.Loaded(b); err == nil {
			return e, nil
		}
		return p.segments.FetchPatiently(ctx, b)
	}
}
