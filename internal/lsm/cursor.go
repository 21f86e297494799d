package lsm

import (
	"iter"

	"github.com/appstate-dev/appstate/internal/format"
)

// Cursor returns records in key order, one for each call, and then nil.
type Cursor func() *format.Record

// All is the cursor as an [iter.Seq].
func (next Cursor) All(yield func(*format.Record) bool) {
	for r := next(); r != nil; r = next() {
		if !yield(r) {
			return
		}
	}
}

// Where leaves out the records that fail a test.
func (next Cursor) Where(test func(*format.Record) bool) Cursor {
	return func() *format.Record {
		r := next()
		for r != nil && !test(r) {
			r = next()
		}
		return r
	}
}

// Overlay merges cursors. Where several have a key, the first one's record counts.
func Overlay(layers ...Cursor) Cursor {
	if len(layers) == 1 {
		return layers[0]
	}
	heads := make([]*format.Record, len(layers))
	for i, next := range layers {
		heads[i] = next()
	}
	return func() (least *format.Record) {
		for _, r := range heads {
			if r != nil && (least == nil || r.Key < least.Key) {
				least = r
			}
		}
		for i, r := range heads {
			if r != nil && r.Key == least.Key {
				heads[i] = layers[i]()
			}
		}
		return least
	}
}

// differences yields both sides' records of each key whose records are not the same. The
// side that lacks the key has nil.
func differences(before, after Cursor) iter.Seq2[*format.Record, *format.Record] {
	return func(yield func(old, next *format.Record) bool) {
		for a, b := before(), after(); a != nil || b != nil; {
			old, next := a, b
			if a != nil && b != nil && a.Key < b.Key {
				next = nil
			} else if a != nil && b != nil && a.Key > b.Key {
				old = nil
			}
			if !format.SameEntry(old, next) && !yield(old, next) {
				return
			}
			if old != nil {
				a = before()
			}
			if next != nil {
				b = after()
			}
		}
	}
}
