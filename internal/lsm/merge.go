package lsm

import (
	"iter"
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
)

// Merge is the plan to replace some consecutive runs, and perhaps the journal, by one run.
// It changes no key.
type Merge struct {
	inputs []format.Run
	// flush is whether the entries in journal are taken in too.
	flush   bool
	journal Tree
	// last is whether no run is older than the inputs, so that tombstones hide nothing.
	last   bool
	bytes  int
	totals Totals
}

// Merge plans to merge the runs from one position up to, but not including, another.
func (p *Packed) Merge(from, until int) *Merge {
	m := &Merge{inputs: p.Runs[from:until], last: until == len(p.Runs), totals: p.Totals}
	for i := range m.inputs {
		m.bytes += m.inputs[i].Bytes()
	}
	return m
}

// Flush plans to merge the journal with some of the newest runs. The flush must be reserved
// by the transaction that starts from p, so that any later write which would spoil it also cancels it.
func (p *Packed) Flush(runs int) *Merge {
	m := p.Merge(0, runs)
	m.flush, m.journal, m.bytes = true, p.journal, m.bytes+p.JournalBytes
	return m
}

// Bytes returns the size of the inputs.
func (m *Merge) Bytes() int { return m.bytes }

// Describe fills in what other writers need to know of the merge.
func (m *Merge) Describe(r *format.Reservation) {
	r.Flush, r.Inputs = m.flush, nil
	for _, run := range m.inputs {
		r.Inputs = append(r.Inputs, run.ID)
	}
}

// Records yields the entries of the new run.
func (m *Merge) Records(load Loader) iter.Seq2[*format.Record, error] {
	return scan(load, func(s *scanner) Cursor {
		return s.overlay(&m.journal, m.inputs, "").Where(func(r *format.Record) bool { return r.IsLive() || !m.last })
	})
}

// Install lists the result of a merge, and retires its inputs. It fails with
// [ErrCancelled] unless the run is still reserved and the inputs are still listed.
func (p *Packed) Install(m *Merge, u *format.UploadedRun) error {
	at := 0
	if len(m.inputs) > 0 {
		at = p.FindRun(m.inputs[0].ID)
	}
	if p.FindReservation(u.Run.ID) < 0 || at < 0 || at+len(m.inputs) > len(p.Runs) ||
		!slices.EqualFunc(p.Runs[at:at+len(m.inputs)], m.inputs, func(a, b format.Run) bool { return a.ID == b.ID }) {
		return ErrCancelled
	}
	p.list(u, u.Run, at, len(m.inputs))
	if m.flush {
		// Another flush may have older entries of the same keys.
		p.Cancel(isFlush)
		for r := range m.journal.All {
			if current := p.journal.Get(r.Key); format.SameEntry(current, r) {
				p.removeFromJournal(current)
			}
		}
	}
	return nil
}

// Recount corrects the totals after a flush of all runs, from which blocks were left out.
func (p *Packed) Recount(m *Merge, u *format.UploadedRun) {
	t := &p.Totals
	*t = Totals{Keys: t.Keys - m.totals.Keys, Bytes: t.Bytes - m.totals.Bytes, EntryBytes: t.EntryBytes - m.totals.EntryBytes}
	t.addUpload(u)
}
