package lsm

import (
	"errors"
	"iter"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"github.com/appstate-dev/appstate/internal/format"
)

// loadedBlock is a block in memory.
type loadedBlock struct {
	*format.Entries
	// overwritten counts the first of Expiring that later writes are known to have replaced.
	overwritten atomic.Int64
}

// Load adds the content of blocks, and lets go of all that are not listed.
func (p *Packed) Load(more map[format.Block]*format.Entries) {
	loaded := make(map[format.Block]*loadedBlock, len(p.loaded)+len(more))
	for b := range p.Blocks() {
		if known := p.loaded[b]; known != nil {
			loaded[b] = known
		} else if e := more[b]; e != nil {
			loaded[b] = &loadedBlock{Entries: e}
		}
	}
	p.loaded = loaded
}

var errNotLoaded = errors.New("a packed key was read before its segments were loaded")

// Loaded is the [Loader] of the blocks that are in memory. It fails for any other.
func (p *Packed) Loaded(b format.Block) (*format.Entries, error) {
	if known := p.loaded[b]; known != nil {
		return known.Entries, nil
	}
	return nil, errNotLoaded
}

// IsLoaded reports whether a block is in memory.
func (p *Packed) IsLoaded(b format.Block) bool { return p.loaded[b] != nil }

// loadedBlocks yields the blocks that are in memory, each with its run.
func (p *Packed) loadedBlocks(yield func(*format.Run, *loadedBlock) bool) {
	for i := range p.Runs {
		for _, b := range p.Runs[i].Blocks {
			if known := p.loaded[b]; known != nil && !yield(&p.Runs[i], known) {
				return
			}
		}
	}
}

// BytesBeyond returns the size of the blocks that p holds in memory and other does not.
func (p *Packed) BytesBeyond(other *Packed) (sum int) {
	if p.Text() == other.Text() {
		return 0
	}
	for b := range p.loaded {
		if !other.IsLoaded(b) {
			sum += b.Bytes
		}
	}
	return sum
}

// TouchedKeys returns at least the keys in memory, under a prefix, whose entries differ between two
// states. It takes time in proportion to what was written or merged between them.
func TouchedKeys(before, after *Packed, prefix string) []string {
	keys := slices.Collect(ChangedKeys(&before.journal, &after.journal, prefix))
	if before.Text() == after.Text() {
		return keys
	}
	// Uploads may be committed in another order than that of a batch which was never stored.
	sameOrder := slices.Equal(before.runsAlsoIn(after), after.runsAlsoIn(before))
	for _, sides := range [][2]*Packed{{before, after}, {after, before}} {
		for run, e := range sides[0].loadedBlocks {
			if sameOrder && sides[1].FindRun(run.ID) >= 0 {
				continue
			}
			for i := e.Search(prefix); i < e.Len() && strings.HasPrefix(e.Key(i), prefix); i++ {
				keys = append(keys, e.Key(i))
			}
		}
	}
	return keys
}

func (p *Packed) runsAlsoIn(other *Packed) (ids []format.RunID) {
	for _, run := range p.Runs {
		if other.FindRun(run.ID) >= 0 {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

// Journal returns a cursor over the journal's entries of packed keys.
func (p *Packed) Journal() Cursor {
	return p.journal.Cursor("").Where(func(r *format.Record) bool { return p.Packing.Covers(r.Key) })
}

// BoundInRuns yields the entries in memory that name a session. Some may have been overwritten.
func (p *Packed) BoundInRuns(yield func(*format.Record) bool) {
	for run, e := range p.loadedBlocks {
		for _, i := range e.Bound {
			if !yield(e.Record(i, run)) {
				return
			}
		}
	}
}

// ExpiriesInRuns yields the earliest expiry in each block in memory that is still its key's. To
// stay quick it remembers those that are not. So call it only on committed states, and never on
// one that is older than the last.
func (p *Packed) ExpiriesInRuns(current func(key string, millis int64) bool) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, e := range p.loadedBlocks {
			i := int(e.overwritten.Load())
			for i < len(e.Expiring) && !current(e.Key(e.Expiring[i].Position), e.Expiring[i].Millis) {
				i++
			}
			if e.overwritten.Store(int64(i)); i < len(e.Expiring) && !yield(e.Expiring[i].Millis) {
				return
			}
		}
	}
}

// ExpiredInRuns yields at least the keys in memory that have expired by a time in Unix milliseconds.
// It may leave out those that [Packed.ExpiriesInRuns] has found overwritten, in a later state too.
func (p *Packed) ExpiredInRuns(by int64) iter.Seq[string] {
	return p.expiring(by, func(e *loadedBlock) int { return int(e.overwritten.Load()) })
}

// ExpiringInRuns returns at least the keys in memory that expire after one time and by another.
func (p *Packed) ExpiringInRuns(after, by int64) []string {
	return slices.Collect(p.expiring(by, func(e *loadedBlock) int {
		return sort.Search(len(e.Expiring), func(i int) bool { return e.Expiring[i].Millis > after })
	}))
}

// expiring leaves out as many of each block's first expiries as skip says.
func (p *Packed) expiring(by int64, skip func(*loadedBlock) int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, e := range p.loadedBlocks {
			for i := skip(e); i < len(e.Expiring) && e.Expiring[i].Millis <= by; i++ {
				if !yield(e.Key(e.Expiring[i].Position)) {
					return
				}
			}
		}
	}
}
