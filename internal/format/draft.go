package format

import (
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

const (
	// maxDraftBytes bounds the size of a draft's plain keys while it is being edited.
	maxDraftBytes = 16 << 20
	// leewayBytes is how far past its limit an object may grow for the sake of locks and of
	// the journal. The rest of the way to etcd's limit is for elections and status.
	leewayBytes = 32 << 10
)

// Draft is one transaction's edits of an object. It can be dropped at any point.
type Draft struct {
	// Object is as the edits so far leave it, and Base as it was before them.
	Object
	Base *Object
	// Urgent lets the object grow a little past its limit.
	Urgent bool
	// Time is the API server's. Expiries, and the retention of retired runs, count from it.
	Time time.Time

	// stamp goes into the version of every key that the transaction writes.
	stamp   token
	changed bool
	// written has the entries that the draft has put in the journal, and writtenValues is
	// the length of their values.
	written       map[string]*Record
	writtenValues int
}

// Edit starts a draft. It takes constant time. The draft's Revision is its transaction's.
func (o *Object) Edit() *Draft {
	d := &Draft{Object: *o, Base: o, stamp: randomToken()}
	d.revisions.place++
	return d
}

// Put sets a key, and gives it a new version even if the value is the same. It keeps the
// attributes that outlive a write. It checks nothing: see [CheckKey], [CheckType] and [Draft.Fits].
func (d *Draft) Put(key, value string) *Record {
	var attributes Attributes
	if old := d.Keys.Get(key); old != nil {
		attributes = old.Lasting()
	}
	return d.PutWith(key, value, attributes)
}

// PutWith is Put with these attributes, apart from the revisions.
func (d *Draft) PutWith(key, value string, attributes Attributes) *Record {
	old, r := d.Keys.stored(key), Record{Key: key, Value: value, Attributes: attributes, stamp: d.stamp, source: sourceOf(value)}
	r.Created, r.Modified, d.changed = d.storedRevision(), d.storedRevision(), true
	if old != nil && d.revisions.kept() {
		r.Created, _ = d.RevisionsOf(old)
	}
	if !d.Keys.Packed.Prefixes.Cover(key) {
		return d.Keys.putPlain(r)
	}
	if old != nil && old.IsDefault() {
		old = nil
	}
	return d.putPacked(old, r.asPacked())
}

// putPacked writes an entry to the journal. old is the key's last one, or nil.
func (d *Draft) putPacked(old, r *Record) *Record {
	p := &d.Keys.Packed
	p.Totals.add(old, -1)
	p.Totals.add(r, 1)
	p.log(r)
	if earlier := d.written[r.Key]; earlier != nil {
		d.writtenValues -= len(earlier.Value)
	} else if d.written == nil {
		d.written = map[string]*Record{}
	}
	d.written[r.Key], d.writtenValues = r, d.writtenValues+len(r.Value)
	return r
}

// Delete removes what an app wrote, which brings the key's default back if it has one.
// It reports false, and does nothing, if r is a default.
func (d *Draft) Delete(r *Record) bool {
	if r.IsDefault() {
		return false
	}
	if d.Keys.Packed.Prefixes.Cover(r.Key) && !r.isPlain() {
		d.putPacked(r, tombstone(r.Key))
	} else {
		d.Keys.removePlain(r)
	}
	d.restoreDefault(r.Key)
	d.revisions.deleted = d.storedRevision()
	return true
}

// restoreDefault gives a key's default, if it has one, a new version and no attributes.
func (d *Draft) restoreDefault(key string) {
	d.changed = true
	if value, ok := d.Spec.Defaults[key]; ok {
		revisions := Attributes{Created: d.storedRevision(), Modified: d.storedRevision()}
		d.Keys.putPlain(Record{Key: key, Value: value, Attributes: revisions, stamp: d.stamp, source: inDefaults})
	}
}

// Changed reports whether there has been an edit.
func (d *Draft) Changed() bool { return d.changed }

// Fits returns the size after the edits, and whether it is within the limits. Edits that
// add no bytes fit even in an object that is too large, so that it can be emptied. The
// journal and the manifest do not count, since [Draft.Overflows] looks after them.
func (d *Draft) Fits() (Size, bool) {
	size, limit := d.plainSize(), v1alpha1.MaxObjectBytes
	if d.Urgent {
		limit += leewayBytes
	}
	return size, size.Keys <= v1alpha1.MaxKeys && size.Bytes <= max(limit, d.Base.plainSize().Bytes)
}

func (o *Object) plainSize() Size {
	size := o.Size()
	size.Bytes -= o.Keys.Packed.size()
	return size
}

// PackedSize returns the size of the packed keys after the edits, and the limit. As with
// Fits, edits that add nothing are within it.
func (d *Draft) PackedSize() (size, limit Size) {
	now, before := d.Keys.Packed.Totals, d.Base.Keys.Packed.Totals
	return Size{Bytes: now.Bytes, Keys: now.Keys},
		Size{Bytes: max(v1alpha1.MaxPackedBytes, before.Bytes), Keys: max(v1alpha1.MaxPackedKeys, before.Keys)}
}

// PackedWriteBytes returns the length of the packed values that the draft would have written,
// if it put one more under key.
func (d *Draft) PackedWriteBytes(key string, length int) int {
	if earlier := d.written[key]; earlier != nil {
		length -= len(earlier.Value)
	}
	return d.writtenValues + length
}

// MayGrow reports whether a plain value of this length is worth copying and measuring, and
// gives the least size that the object would have. Since later edits may make room, it refuses
// only a value that could never fit, or edits that are far past the limit already.
func (d *Draft) MayGrow(length int) (Size, bool) {
	size := d.plainSize()
	size.Bytes += length
	return size, length <= max(v1alpha1.MaxObjectBytes, d.Base.Size().Bytes) && size.Bytes <= maxDraftBytes
}

// Finish returns the edited object. The draft must not be edited afterwards.
func (d *Draft) Finish() *Object {
	d.Keys.finish()
	next := d.Object
	next.Keys.hidden = 0
	return &next
}
