package lsm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/format"
)

// maxUnsettled bounds the reserved and the retired runs together.
const maxUnsettled = 256

// ErrCancelled means that a reservation has been cancelled, or that its run has no place any more.
var ErrCancelled = errors.New("another writer has cancelled the upload of a segment")

func (p *Packed) edit(edit func(*format.Manifest)) {
	p.Manifest = p.Edited(edit)
	p.Load(nil)
}

// cancel retires the reservations that pass a test. No backup can need a run that was never
// listed, so they go ahead of the runs that are retained.
func cancel(m *format.Manifest, test func(format.Reservation) bool) {
	m.Reserved = slices.DeleteFunc(m.Reserved, func(r format.Reservation) bool {
		if test(r) {
			m.Retired = slices.Insert(m.Retired, 0, r.RunSegments)
		}
		return test(r)
	})
}

func isFlush(r format.Reservation) bool { return r.Flush }

// retire takes some consecutive runs off the list.
func retire(m *format.Manifest, from, until int) {
	for _, run := range m.Runs[from:until] {
		m.Retired = append(m.Retired, format.RunSegments{ID: run.ID, Segments: run.Segments()})
	}
	m.Runs = slices.Delete(m.Runs, from, until)
}

// Reserve adds a reservation of the AppState with this UID. It fails with [ErrCancelled] if the manifest has its id already.
func (p *Packed) Reserve(r format.Reservation, owner types.UID) error {
	m := &p.Manifest
	if m.Knows(r.ID) {
		return ErrCancelled
	}
	if len(m.Reserved)+len(m.Retired) >= maxUnsettled {
		return fmt.Errorf("%d runs of segments are being uploaded and %d wait to be deleted, and the limit is %d together: check that writers may delete appstatesegments",
			len(m.Reserved), len(m.Retired), maxUnsettled)
	}
	p.edit(func(m *format.Manifest) {
		if len(m.Runs)+len(m.Reserved) == 0 {
			m.Owner = owner
		}
		m.Reserved = append(m.Reserved, r)
	})
	return nil
}

// Extend makes a reservation cover more segments, or fails with [ErrCancelled].
func (p *Packed) Extend(names format.RunSegments, deadline time.Time) error {
	i := p.FindReservation(names.ID)
	if i < 0 {
		return ErrCancelled
	}
	p.edit(func(m *format.Manifest) { m.Reserved[i].RunSegments, m.Reserved[i].Deadline = names, deadline })
	return nil
}

// Cancel retires the reservations that pass a test. Any writer may, at any time.
func (p *Packed) Cancel(test func(format.Reservation) bool) {
	if slices.ContainsFunc(p.Reserved, test) {
		p.edit(func(m *format.Manifest) { cancel(m, test) })
	}
}

// Forget drops retired runs whose segments have been deleted.
func (p *Packed) Forget(deleted []format.RunSegments) {
	isDeleted := func(names format.RunSegments) bool { return slices.Contains(deleted, names) }
	if slices.ContainsFunc(p.Retired, isDeleted) {
		p.edit(func(m *format.Manifest) { m.Retired = slices.DeleteFunc(m.Retired, isDeleted) })
	}
}

// Adopt notes that the segments have the AppState with this UID as their owner.
func (p *Packed) Adopt(owner types.UID) { p.edit(func(m *format.Manifest) { m.Owner = owner }) }

// Clear leaves no key packed, and retires all runs and reservations.
func (p *Packed) Clear() {
	*p = Packed{Manifest: p.Manifest}
	p.edit(func(m *format.Manifest) {
		retire(m, 0, len(m.Runs))
		cancel(m, func(format.Reservation) bool { return true })
	})
}

// list puts an uploaded run, which must be reserved, in the place of some others.
func (p *Packed) list(u *format.UploadedRun, run format.Run, at, replaced int) {
	p.edit(func(m *format.Manifest) {
		m.Reserved = slices.DeleteFunc(m.Reserved, func(r format.Reservation) bool { return r.ID == run.ID })
		if retire(m, at, at+replaced); run.Blocks != nil {
			m.Runs = slices.Insert(m.Runs, at, run)
		}
	})
	content := make(map[format.Block]*format.Entries, len(run.Blocks))
	for i, b := range run.Blocks {
		content[b] = u.Entries[i]
	}
	p.Load(content)
}
