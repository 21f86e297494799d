package lsm

import "github.com/appstate-dev/appstate/internal/format"

// MaxJournalWriteBytes is the most that one transaction may add to the journal. A larger one
// uploads its writes as a run.
const MaxJournalWriteBytes = 32 << 10

// Writes is the entries that one transaction has put in the journal, by key.
type Writes map[string]*format.Record

// Bytes returns the length of the entries.
func (w Writes) Bytes() (sum int) {
	for _, r := range w {
		sum += format.EntryLength(r)
	}
	return sum
}

// Attach moves a transaction's writes out of the journal, by listing the upload that has them. before
// is the state without those writes, and stamp and index are the transaction's.
//
// The upload was made on an earlier state, on which the transaction may have written something else.
// The journal overrules it where they differ. Attach reports false, and does nothing, if that would
// be too much for the journal, or if the upload's reservation has been cancelled.
func (p *Packed) Attach(u *format.UploadedRun, before *Packed, writes Writes, stamp format.Stamp, index uint64) bool {
	run := u.Run
	if p.FindReservation(run.ID) < 0 {
		return false
	}
	run.Stamp, run.Index = stamp, index
	var (
		uploaded, corrections []*format.Record
		touchesJournal        bool
		left                  = writes.Bytes()
	)
	for _, e := range u.Entries {
		for r := range e.Records(&run) {
			touchesJournal = touchesJournal || before.journal.Get(r.Key) != nil
			if written := writes[r.Key]; format.SameEntry(written, r) {
				uploaded, left = append(uploaded, written), left-format.EntryLength(written)
			} else if p.journal.Get(r.Key) == nil {
				// The key has not been written this time, so it must keep what it has.
				current, err := before.Get(r.Key, before.Loaded)
				if err != nil {
					return false
				} else if current == nil {
					current = format.Tombstone(r.Key)
				}
				corrections, left = append(corrections, current), left+format.EntryLength(current)
			}
		}
	}
	if left > MaxJournalWriteBytes {
		return false
	}
	for _, r := range uploaded {
		p.removeFromJournal(r)
	}
	for _, r := range corrections {
		p.addToJournal(r)
	}
	p.list(u, run, 0, 0)
	if touchesJournal {
		// A flush that is under way has older entries of these keys, and would list them as newer.
		p.Cancel(isFlush)
	}
	return true
}
