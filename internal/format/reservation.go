package format

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxUnsettled bounds the reserved and the retired runs together.
const maxUnsettled = 256

// ErrCancelled means that a reservation has been cancelled, or that its run has no place any more.
var ErrCancelled = errors.New("another writer has cancelled the upload of a segment")

func (d *Draft) editManifest(edit func(*Manifest)) {
	next := d.Keys.Packed.changed(edit)
	d.Meta.retained = d.retainedNote(&next)
	d.Keys.Packed.Manifest, d.changed = next, true
	d.Keys.load(nil)
}

// cancel retires the reservations that pass a test. No backup can need a run that was never
// listed, so they go ahead of the runs that are retained.
func (m *Manifest) cancel(test func(Reservation) bool) {
	m.Reserved = slices.DeleteFunc(m.Reserved, func(r Reservation) bool {
		if test(r) {
			m.Retired = slices.Insert(m.Retired, 0, r.Names)
		}
		return test(r)
	})
}

func isFlush(r Reservation) bool { return r.Flush }

// retire takes some consecutive runs off the list.
func (m *Manifest) retire(from, until int) {
	for _, run := range m.Runs[from:until] {
		m.Retired = append(m.Retired, Names{ID: run.ID, Segments: run.Segments()})
	}
	m.Runs = slices.Delete(m.Runs, from, until)
}

// Reserve adds a reservation. It fails with [ErrCancelled] if the manifest has its id already.
func (d *Draft) Reserve(r Reservation) error {
	m := &d.Keys.Packed.Manifest
	if m.Knows(r.ID) {
		return ErrCancelled
	}
	if len(m.Reserved)+len(m.Retired) >= maxUnsettled {
		return fmt.Errorf("%d runs of segments are being uploaded and %d wait to be deleted, and the limit is %d together: check that writers may delete appstatesegments",
			len(m.Reserved), len(m.Retired), maxUnsettled)
	}
	d.editManifest(func(m *Manifest) {
		if len(m.Runs)+len(m.Reserved) == 0 {
			m.Owner = d.Meta.UID
		}
		m.Reserved = append(m.Reserved, r)
	})
	return nil
}

// Extend makes a reservation cover more segments, or fails with [ErrCancelled].
func (d *Draft) Extend(names Names, deadline time.Time) error {
	i := d.Keys.Packed.reservation(names.ID)
	if i < 0 {
		return ErrCancelled
	}
	d.editManifest(func(m *Manifest) { m.Reserved[i].Names, m.Reserved[i].Deadline = names, deadline })
	return nil
}

// Cancel retires the reservations that pass a test. Any writer may, at any time.
func (d *Draft) Cancel(test func(Reservation) bool) {
	if slices.ContainsFunc(d.Keys.Packed.Reserved, test) {
		d.editManifest(func(m *Manifest) { m.cancel(test) })
	}
}

// Forget drops retired runs whose segments have been deleted.
func (d *Draft) Forget(deleted []Names) {
	isDeleted := func(names Names) bool { return slices.Contains(deleted, names) }
	if slices.ContainsFunc(d.Keys.Packed.Retired, isDeleted) {
		d.editManifest(func(m *Manifest) { m.Retired = slices.DeleteFunc(m.Retired, isDeleted) })
	}
}

// Charge makes the commit pay the write budget for bytes that go to etcd beside it.
func (d *Draft) Charge(bytes int) { d.Charged += bytes }

// list puts an uploaded run, which must be reserved, in the place of some others.
func (d *Draft) list(u *Upload, run Run, at, replaced int) {
	d.editManifest(func(m *Manifest) {
		m.Reserved = slices.DeleteFunc(m.Reserved, func(r Reservation) bool { return r.ID == run.ID })
		if m.retire(at, at+replaced); run.Blocks != nil {
			m.Runs = slices.Insert(m.Runs, at, run)
		}
	})
	content := make(map[Block]*Entries, len(run.Blocks))
	for i, b := range run.Blocks {
		content[b] = u.entries[i]
	}
	d.Keys.load(content)
	d.noteLabelled(u.Labels, Names{ID: run.ID})
}
