package format

import (
	"encoding/base64"
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// The limits of a manifest that can be read. Writers stay well below them.
const (
	// maxStoredBytes bounds the sum of all blocks' sizes, and so a reader's memory.
	maxStoredBytes = 384 << 20
	maxListed      = 1024
	// maxBlockSegments is enough for the largest block.
	maxBlockSegments = maxBlockBytes/segmentBytes + 2
)

// Run is a series of entries, sorted by key, that were uploaded together.
type Run struct {
	ID     RunID
	Blocks []Block
	// Stamp and Index are those of the transaction that wrote the run, if one did. They are
	// not in the segments, which therefore stay valid on whichever state the transaction commits.
	Stamp Stamp
	Index uint64
}

// Segments returns how many the run has.
func (r *Run) Segments() int {
	if len(r.Blocks) == 0 {
		return 0
	}
	last := r.Blocks[len(r.Blocks)-1]
	return last.First + last.Segments
}

// Bytes returns the run's size before compression.
func (r *Run) Bytes() (sum int) {
	for _, b := range r.Blocks {
		sum += b.Bytes
	}
	return sum
}

// BlocksFrom returns the blocks that can hold this key or a later one.
func (r *Run) BlocksFrom(key string) []Block {
	return r.Blocks[sort.Search(len(r.Blocks), func(i int) bool { return r.Blocks[i].Until > key }):]
}

// RunSegments is a run's id, and how many segments it may have.
type RunSegments struct {
	ID RunID
	// Segments is how many may exist, numbered from zero.
	Segments int
}

// Reservation entitles one writer to create a run's segments, and to list the run later.
type Reservation struct {
	RunSegments
	// Deadline is the time, on the API server's clock, after which others give the writer up.
	Deadline time.Time
	// Flush is whether the run will take entries over from the journal, and Inputs has the
	// runs that it will replace.
	Flush  bool
	Inputs []RunID
}

// Manifest is extensions.segments. It never changes. An id goes from Reserved to Runs, and
// from either to Retired, and never back.
type Manifest struct {
	// Owner is the UID that the segments' owner references have.
	Owner types.UID
	// Runs has the newest first. Where several have a key, the newest one's entry counts.
	Runs     []Run
	Reserved []Reservation
	// Retired has the segments that any writer should delete, once no backup can need them.
	Retired []RunSegments

	text string
}

// Blocks yields those of all runs, newest first.
func (m *Manifest) Blocks() iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for i := range m.Runs {
			for _, b := range m.Runs[i].Blocks {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// Bytes returns the size of all runs before compression.
func (m *Manifest) Bytes() (sum int) {
	for i := range m.Runs {
		sum += m.Runs[i].Bytes()
	}
	return sum
}

// Needs reports whether a run is listed or reserved. If not, it never will be.
func (m *Manifest) Needs(id RunID) bool { return m.FindRun(id) >= 0 || m.FindReservation(id) >= 0 }

// Knows reports whether a run is listed, reserved or retired.
func (m *Manifest) Knows(id RunID) bool {
	return m.Needs(id) || slices.ContainsFunc(m.Retired, func(names RunSegments) bool { return names.ID == id })
}

// FindRun returns a position in Runs, or -1.
func (m *Manifest) FindRun(id RunID) int {
	return slices.IndexFunc(m.Runs, func(r Run) bool { return r.ID == id })
}

// FindReservation returns a position in Reserved, or -1.
func (m *Manifest) FindReservation(id RunID) int {
	return slices.IndexFunc(m.Reserved, func(r Reservation) bool { return r.ID == id })
}

// Text returns the stored form.
func (m *Manifest) Text() string { return m.text }

// Edited returns a copy with edits.
func (m *Manifest) Edited(edit func(*Manifest)) Manifest {
	next := Manifest{Owner: m.Owner, Runs: slices.Clone(m.Runs), Reserved: slices.Clone(m.Reserved), Retired: slices.Clone(m.Retired)}
	edit(&next)
	if len(next.Runs)+len(next.Reserved)+len(next.Retired) == 0 {
		return Manifest{}
	}
	next.text = base64.StdEncoding.EncodeToString(next.encode())
	return next
}

func (m *Manifest) encode() []byte {
	out := appendNumber(appendText(nil, string(m.Owner)), len(m.Runs))
	for _, run := range m.Runs {
		out = appendNumber(appendNumber(append(append(out, run.ID...), run.Stamp[:]...), run.Index), len(run.Blocks))
		previous := run.Blocks[0].From
		out = appendText(out, previous)
		for _, b := range run.Blocks {
			shared := min(sharedLength(previous, b.Until), v1alpha1.MaxKeyBytes)
			out = appendText(appendNumber(out, shared), b.Until[shared:])
			out = append(appendNumber(appendNumber(appendNumber(out, b.Segments), b.Entries), b.Bytes), b.hash[:]...)
			previous = b.Until
		}
	}
	out = appendNumber(out, len(m.Reserved))
	for _, r := range m.Reserved {
		flush := 0
		if r.Flush {
			flush = 1
		}
		out = appendNumber(appendNumber(appendNumber(r.append(out), r.Deadline.UnixMilli()), flush), len(r.Inputs))
		for _, id := range r.Inputs {
			out = append(out, id...)
		}
	}
	out = appendNumber(out, len(m.Retired))
	for _, names := range m.Retired {
		out = names.append(out)
	}
	return out
}

func (n RunSegments) append(out []byte) []byte { return appendNumber(append(out, n.ID...), n.Segments) }

// ManifestOf reads only the manifest of a stored object. It is empty if it cannot be read.
func ManifestOf(object string) *Manifest {
	m, _ := ParseManifest(gjson.Get(object, "extensions.segments").Str)
	return &m
}

// ParseManifest reads extensions.segments.
func ParseManifest(text string) (Manifest, error) {
	if text == "" {
		return Manifest{}, nil
	}
	r := newReader(text)
	m := Manifest{Owner: types.UID(r.text()), text: text}
	var ids []RunID
	for range r.upTo(maxListed) {
		m.Runs = append(m.Runs, r.run())
		ids = append(ids, m.Runs[len(m.Runs)-1].ID)
	}
	for range r.upTo(maxListed) {
		reservation := Reservation{RunSegments: r.names(), Deadline: time.UnixMilli(int64(min(r.number(), math.MaxInt64))), Flush: r.upTo(1) == 1}
		for range r.upTo(maxListed) {
			reservation.Inputs = append(reservation.Inputs, r.runID())
		}
		m.Reserved, ids = append(m.Reserved, reservation), append(ids, reservation.ID)
	}
	for range r.upTo(maxListed) {
		m.Retired = append(m.Retired, r.names())
		ids = append(ids, m.Retired[len(m.Retired)-1].ID)
	}
	slices.Sort(ids)
	r.require(len(slices.Compact(ids)) == len(m.Runs)+len(m.Reserved)+len(m.Retired), "it names a run twice")
	r.require(m.Bytes() <= maxStoredBytes, "it lists more than a reader may load")
	r.require(!r.more(), "it does not end where it should")
	if r.err != nil {
		return Manifest{}, fmt.Errorf("read extensions.segments: %w", r.err)
	}
	return m, nil
}

func (r *reader) runID() RunID {
	id := r.bytes(runIDLength)
	r.require(runIDSyntax.MatchString(id), "a run's id is malformed")
	return RunID(id)
}

func (r *reader) names() RunSegments {
	return RunSegments{ID: r.runID(), Segments: r.upTo(maxListed * maxBlockSegments)}
}

func (r *reader) run() Run {
	run := Run{ID: r.runID(), Stamp: r.stamp(), Index: r.number()}
	blocks, from := r.upTo(maxListed), r.text()
	r.require(blocks > 0, "a run is empty")
	for ; blocks > 0 && r.err == nil; blocks-- {
		b := Block{Run: run.ID, First: run.Segments(), From: from, Until: from[:r.upTo(min(len(from), v1alpha1.MaxKeyBytes))] + r.text()}
		b.Segments, b.Entries, b.Bytes = r.upTo(maxBlockSegments), r.upTo(maxBlockBytes), r.upTo(maxBlockBytes)
		copy(b.hash[:], r.bytes(len(b.hash)))
		r.require(b.From < b.Until && b.Segments > 0, "a block is empty")
		run.Blocks, from = append(run.Blocks, b), b.Until
	}
	return run
}
