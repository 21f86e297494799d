package lsm

import (
	"slices"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
)

// When to flush and to merge. None of this is part of the format.
const (
	// flushBytes is the size of the journal at which it is flushed. Every commit carries it.
	flushBytes = 6 << 10
	// ratio is how many times larger than all newer ones together a run must be to be left
	// out of their merge. So sizes rise geometrically, and runs are few.
	ratio = 2
	// smallRunBytes is the size up to which a flush merges runs too, which saves commits.
	smallRunBytes = 256 << 10

	// A merge waits for spare budget until there are this many runs.
	manyRuns = 12

	// At these bounds, writes to packed keys wait until there has been a flush or a merge.
	maxJournalBytes = 128 << 10
	maxRuns         = 40
	maxStoredBytes  = 4 * v1alpha1.MaxPackedBytes
)

// AtBound reports whether writes to packed keys must wait for a flush or a merge.
func (p *Packed) AtBound() bool {
	return p.JournalBytes > maxJournalBytes || len(p.Runs) >= maxRuns || p.Bytes() > maxStoredBytes
}

// FarPastBound is the bound for urgent transactions, which mostly delete.
func (p *Packed) FarPastBound() bool {
	return p.JournalBytes > 2*maxJournalBytes || len(p.Runs) >= 2*maxRuns || p.Bytes() > maxStoredBytes+v1alpha1.MaxPackedBytes
}

// wasteful reports whether the runs have more than so many percent of the bytes that the live keys need.
func wasteful(p *Packed, percent int) bool {
	const tolerance = 32 << 10
	return p.Bytes() > p.Totals.EntryBytes/100*percent+tolerance
}

// idleRuns returns the bounds of each stretch of runs that no one is merging, newest first.
func idleRuns(p *Packed, now time.Time) (stretches [][2]int) {
	from := 0
	for i, run := range p.Runs {
		if slices.ContainsFunc(p.Reserved, func(r format.Reservation) bool { return !now.After(r.Deadline) && slices.Contains(r.Inputs, run.ID) }) {
			stretches, from = append(stretches, [2]int{from, i}), i+1
		}
	}
	return append(stretches, [2]int{from, len(p.Runs)})
}

// PlanFlush returns nil if the journal can wait, or another writer is flushing it.
func (p *Packed) PlanFlush(now time.Time) *Merge {
	flushing := slices.ContainsFunc(p.Reserved, func(r format.Reservation) bool { return r.Flush && !now.After(r.Deadline) })
	idle := idleRuns(p, now)
	// Waste that the journal causes can be merged away only after a flush.
	due := p.JournalBytes > flushBytes || p.JournalBytes > 0 && len(idle) == 1 && (wasteful(p, 200) || len(p.Runs) == 1 && wasteful(p, 150))
	if !due || flushing && p.JournalBytes <= maxJournalBytes {
		return nil
	}
	runs := 0
	for bytes := p.JournalBytes; runs < idle[0][1] && p.Runs[runs].Bytes() <= min(ratio*bytes, smallRunBytes); runs++ {
		bytes += p.Runs[runs].Bytes()
	}
	return p.Flush(runs)
}

// PlanMerge returns nil if no runs need merging, or other writers are at it.
func (p *Packed) PlanMerge(now time.Time) *Merge {
	idle := idleRuns(p, now)
	if len(idle) == 1 && len(p.Runs) > 1 && (wasteful(p, 150) || p.Bytes() > maxStoredBytes) {
		return p.Merge(0, len(p.Runs))
	}
	for _, stretch := range idle {
		for from := stretch[0]; from < stretch[1]; from++ {
			until := from + 1
			for bytes := p.Runs[from].Bytes(); until < stretch[1] && p.Runs[until].Bytes() <= ratio*bytes; until++ {
				bytes += p.Runs[until].Bytes()
			}
			if until-from > 1 {
				return p.Merge(from, until)
			}
		}
	}
	return nil
}

// MergeIsPressing reports whether a merge should go ahead even if it makes other commits wait.
func (p *Packed) MergeIsPressing() bool { return len(p.Runs) >= manyRuns || wasteful(p, 200) }

// PlanRelief returns the flush or the merge that leads away from the bounds. It is nil if they are
// not reached, or if other writers are at it.
func (p *Packed) PlanRelief(now time.Time) *Merge {
	switch {
	case !p.AtBound():
		return nil
	case p.JournalBytes > maxJournalBytes && len(p.Runs) < maxRuns:
		return p.PlanFlush(now)
	}
	if m := p.PlanMerge(now); m != nil || len(p.Reserved) > 0 {
		return m
	}
	return p.Flush(len(p.Runs))
}
