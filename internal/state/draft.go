package state

import (
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

// Draft is one transaction's edits of an object. It can be dropped at any point.
type Draft struct {
	// Object is as the edits so far leave it, and Base as it was before them.
	Object
	Base *Object
	TxInfo

	changed bool
	// written has the entries that the draft has put in the journal, and writtenValues is
	// the length of their values.
	written       lsm.Writes
	writtenValues int
	// folderValues is the length of the values that it has given to plain keys in folders.
	folderValues int
}

// TxInfo is what a draft needs to know of its transaction.
type TxInfo struct {
	// Stamp goes into the version of every key that the transaction writes.
	Stamp format.Stamp
	// Now is a time that the API server's clock has reached.
	Now time.Time
	// TTLFrom is the time from which a TTL counts. That clock has not passed it, or a key could expire early.
	TTLFrom time.Time
	// Urgent lets the object grow a little past its limit.
	Urgent bool
}

// TxInfoAt returns the TxInfo of a new transaction, for a caller who knows the time exactly.
func TxInfoAt(now time.Time) TxInfo { return TxInfo{Stamp: format.NewStamp(), Now: now, TTLFrom: now} }

// Edit starts a draft. It takes constant time.
func (o *Object) Edit(info TxInfo) *Draft {
	d := &Draft{Object: *o, Base: o, TxInfo: info}
	d.uncommitted++
	return d
}

// Set writes a key with these attributes, apart from the indexes. The key gets a new version even
// if the value is the same. Unlike [Draft.Put], Set checks nothing.
func (d *Draft) Set(key, value string, attributes format.Attributes) *format.Record {
	old := d.Keys.stored(key)
	attributes.Created, attributes.Modified, d.changed = d.storedIndex(), d.storedIndex(), true
	if old != nil && d.Indexes.Kept() {
		attributes.Created, _ = d.IndexesOf(old)
	}
	r := format.NewRecord(key, value, attributes, d.Stamp)
	if !d.Keys.Packed.Packing.Covers(key) {
		if lsm.InFolder(key) {
			if d.folderValues += len(value); old != nil && old.Stamp == d.Stamp {
				d.folderValues -= len(old.Value)
			}
		}
		return d.Keys.putPlain(r)
	}
	if old != nil && old.IsDefault() {
		old = nil
	}
	return d.putPacked(old, r)
}

// putPacked writes an entry to the journal. old is the key's last one, or nil.
func (d *Draft) putPacked(old, r *format.Record) *format.Record {
	d.Keys.Packed.Put(old, r)
	if earlier := d.written[r.Key]; earlier != nil {
		d.writtenValues -= len(earlier.Value)
	} else if d.written == nil {
		d.written = lsm.Writes{}
	}
	d.written[r.Key], d.writtenValues = r, d.writtenValues+len(r.Value)
	return r
}

// Remove deletes a key's present record, which brings its default back if it has one.
// It reports false, and does nothing, if the record is a default.
func (d *Draft) Remove(r *format.Record) bool {
	if r.IsDefault() {
		return false
	}
	if d.Keys.Packed.Packing.Covers(r.Key) && !r.IsPlain() {
		d.putPacked(r, format.Tombstone(r.Key))
	} else {
		d.Keys.removePlain(r)
	}
	d.restoreDefault(r.Key)
	d.Indexes.Deleted = d.storedIndex()
	return true
}

// restoreDefault gives a key's default, if it has one, a new version and no attributes.
func (d *Draft) restoreDefault(key string) {
	d.changed = true
	if value, ok := d.Spec.Defaults[key]; ok {
		d.Keys.putPlain(format.NewDefault(key, value, format.Attributes{Created: d.storedIndex(), Modified: d.storedIndex()}, d.Stamp))
	}
}

// Acknowledge makes the draft's edits those that led from its base to another object, and stores
// the receipt of the proposal that they came from.
func (d *Draft) Acknowledge(edited *Object, p *format.Proposal, results []format.Result) {
	d.Object, d.changed = *edited, true
	d.Charged += p.StoredBytes
	d.Receipts = d.Receipts.With(format.Receipt{
		Writer: p.Writer, Number: p.Number, Sequence: d.Ledger.Commits.Sequence + 1, Time: d.Now, Results: results,
	})
}

// Changed reports whether there has been an edit.
func (d *Draft) Changed() bool { return d.changed }

// SoFar returns the object as the edits so far leave it. Later edits do not change the result.
func (d *Draft) SoFar() *Object {
	d.Keys.finish()
	return new(d.Object)
}

// Finish returns the edited object. The draft must not be edited afterwards.
func (d *Draft) Finish() *Object {
	d.Keys.finish()
	next := d.Object
	next.Keys.hidden, next.Keys.met = 0, nil
	return &next
}
