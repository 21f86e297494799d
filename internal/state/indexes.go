package state

import (
	"cmp"

	"github.com/appstate-dev/appstate/internal/format"
)

// Index is at least that of every write so far, and below that of every later one. A draft's is
// its transaction's. Consul's clients see these numbers.
func (o *Object) Index() uint64 { return o.storedHighest() + o.uncommitted }

func (o *Object) storedHighest() uint64 { return o.Indexes.Highest(o.Meta.Generation) }

// IndexesOf returns the indexes at which a key was created and last written. After
// another program's change they may be later than the truth, but never earlier.
func (o *Object) IndexesOf(r *format.Record) (created, modified uint64) {
	since := cmp.Or(o.Indexes.Since, o.storedHighest())
	if o.Keys.hidden != 0 && r.IsDefault() && r.Modified == 0 && o.Keys.stored(r.Key).ExpiredBy(o.Keys.hidden) {
		since = o.storedHighest() // it stands in for a key that has expired
	} else if r.IsDefault() && r.Modified == 0 && o.Keys.readOnly.Has(r.Key) {
		since = o.LastDeletion() // any change of spec counts as one
	}
	return cmp.Or(r.Created, since), cmp.Or(r.Modified, since)
}

// LastDeletion returns the index at which a key was last deleted, or a later one.
func (o *Object) LastDeletion() uint64 {
	if o.Keys.hidden != 0 {
		return o.storedHighest() // no commit has removed the expired keys yet
	}
	return cmp.Or(o.Indexes.Deleted, o.storedHighest())
}

// KeepIndexes makes this and every later commit store the index of what it writes. Without
// that, every key has the index of the object's latest change. Call it before the draft's first edit.
func (d *Draft) KeepIndexes() {
	if !d.Indexes.Kept() {
		// The commit's earlier transactions have stored no index, so this one's counts for them.
		d.Indexes.Since, d.Indexes.Deleted, d.changed = d.Base.Index(), d.Base.Index(), true
	}
}

// storedIndex is the draft's index if indexes are kept, and else zero.
func (d *Draft) storedIndex() uint64 {
	if d.Indexes.Kept() {
		return d.Index()
	}
	return 0
}
