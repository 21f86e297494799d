package format

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// The journal and each block are a series of entries, sorted by key. An entry starts with
// a number that has these bits.
const (
	entryDeleted = 1 << iota
	entryBinary
	entryHasStamp
	entryHasAttributes
	entryBits = 1<<iota - 1
)

func appendEntry(out []byte, r *Record) []byte {
	if !r.IsLive() {
		return appendText(append(out, entryDeleted), r.Key)
	}
	start := len(out)
	out = appendText(appendText(append(out, 0), r.Key), r.Value)
	if r.source == inBinaryData {
		out[start] |= entryBinary
	}
	if r.Stamp != (Stamp{}) {
		out[start] |= entryHasStamp
		out = append(out, r.Stamp[:]...)
	}
	if !r.IsZero() {
		out[start] |= entryHasAttributes
		out = r.append(out)
	}
	return out
}

// EntryLength returns the length of the entry of a record that has its stamp.
func EntryLength(r *Record) int {
	length := 1 + textLength(r.Key)
	if r.IsLive() {
		length += textLength(r.Value) + codeLength
	}
	if !r.IsZero() {
		length += r.length()
	}
	return length
}

// entry reads a record whose key and value share memory with the whole.
func (r *reader) entry() Record {
	bits := r.upTo(entryBits)
	record := Record{Key: r.text(), source: inData}
	if bits&entryDeleted != 0 {
		r.require(bits == entryDeleted, "a tombstone has a value")
		record.source = deleted
		return record
	}
	record.Value = r.text()
	if bits&entryBinary != 0 {
		record.source = inBinaryData
	}
	if bits&entryHasStamp != 0 {
		record.Stamp = r.stamp()
	}
	if bits&entryHasAttributes != 0 {
		record.Attributes = r.attributes()
	}
	return record
}

// Entries is the content of one block. Records are made from it as they are asked for, so
// it takes little more memory than its text.
type Entries struct {
	text string
	// offsets has the start of each entry.
	offsets []int32

	// Expiring has the entries with an expiry, earliest first.
	Expiring []Expiry
	// Bound has the positions of the entries that name a session.
	Bound []int
}

// Expiry is when the entry at a position ends, in Unix milliseconds.
type Expiry struct {
	Millis   int64
	Position int
}

// EncodeJournal returns extensions.journal for records, which are sorted by key.
func EncodeJournal(records iter.Seq[*Record]) string {
	var journal []byte
	for r := range records {
		journal = appendEntry(journal, r)
	}
	return base64.StdEncoding.EncodeToString(journal)
}

// ParseJournal reads extensions.journal.
func ParseJournal(text string) (*Entries, error) {
	r := newReader(text)
	entries, err := parseEntries(r.rest)
	if err = cmp.Or(r.err, err); err != nil {
		return nil, fmt.Errorf("read extensions.journal: %w", err)
	}
	return entries, nil
}

func parseEntries(text string) (*Entries, error) {
	e, r := &Entries{text: text}, &reader{rest: text}
	for previous := ""; r.more(); {
		position, offset, record := len(e.offsets), len(text)-len(r.rest), r.entry()
		r.require(position == 0 || record.Key > previous, "the keys are out of order")
		r.require(utf8.ValidString(record.Key), "a key is not UTF-8")
		e.offsets, previous = append(e.offsets, int32(offset)), record.Key
		if record.Expires != 0 {
			e.Expiring = append(e.Expiring, Expiry{Millis: record.Expires, Position: position})
		}
		if record.Ephemeral != "" || record.Holder != "" {
			e.Bound = append(e.Bound, position)
		}
	}
	slices.SortFunc(e.Expiring, func(a, b Expiry) int { return cmp.Compare(a.Millis, b.Millis) })
	return e, r.err
}

// Len returns how many entries there are.
func (e *Entries) Len() int { return len(e.offsets) }

// Key returns the key of the entry at a position.
func (e *Entries) Key(i int) string {
	r := reader{rest: e.text[e.offsets[i]:]}
	r.number()
	return r.text()
}

// Search returns the position of the first entry whose key is not below this one.
func (e *Entries) Search(key string) int {
	return sort.Search(len(e.offsets), func(i int) bool { return e.Key(i) >= key })
}

// Record returns the entry at a position. An entry without a stamp was written by the transaction
// that uploaded the run, and takes that transaction's stamp and index from the run.
func (e *Entries) Record(i int, run *Run) *Record {
	r := reader{rest: e.text[e.offsets[i]:]}
	record := r.entry()
	// A caller that keeps a key should not keep the whole block with it.
	record.Key = strings.Clone(record.Key)
	if record.IsLive() && record.Stamp == (Stamp{}) {
		record.Stamp, record.Modified, record.Created = run.Stamp, run.Index, cmp.Or(record.Created, run.Index)
	}
	return &record
}

// Records yields all entries, as those of a run.
func (e *Entries) Records(run *Run) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for i := range e.offsets {
			if !yield(e.Record(i, run)) {
				return
			}
		}
	}
}
