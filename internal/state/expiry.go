package state

import (
	"slices"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// NextExpiry returns the earliest expiry of a key in scope, or zero. To stay quick it
// remembers which entries have been overwritten, so call it only on committed objects,
// and never on one that is older than the last.
func (k *Keys) NextExpiry() time.Time {
	expiries := slices.Collect(k.Packed.ExpiriesInRuns(func(key string, millis int64) bool {
		if !k.scope.Has(key) {
			return false
		}
		r := k.stored(key)
		return r != nil && r.Expires == millis
	}))
	for _, r := range k.withAttributes() {
		if r.Expires != 0 {
			expiries = append(expiries, r.Expires)
		}
	}
	if len(expiries) == 0 {
		return time.Time{}
	}
	return time.UnixMilli(slices.Min(expiries))
}

// withAttributes returns the records in scope that have attributes, but not those in runs.
func (k *Keys) withAttributes() []*format.Record {
	test := func(r *format.Record) bool { return !r.IsZero() && k.scope.Has(r.Key) }
	records := slices.Collect(k.Packed.Journal().Where(test).All)
	if k.usage.HasAttributes() {
		records = slices.AppendSeq(records, k.plain.Cursor("").Where(test).All)
	}
	return records
}

// expiredOutsideRuns returns the keys in scope, plain or in the journal, that have expired by a time in Unix milliseconds.
func (k *Keys) expiredOutsideRuns(by int64) (keys []string) {
	for _, r := range k.withAttributes() {
		if r.ExpiredBy(by) {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

// Hiding returns the object as it would be without the keys that have expired by now. It is
// for readers who cannot remove them.
func (o *Object) Hiding(now time.Time) *Object {
	if now.IsZero() {
		return o
	}
	next := *o
	next.Keys.hidden = now.UnixMilli()
	return &next
}

// Hide is [Object.Hiding] for the draft's own reads.
func (d *Draft) Hide(now time.Time) { d.Keys.hidden = now.UnixMilli() }

// Expired returns the keys in scope that have expired by now. It may leave out those that
// a later commit than the draft's base has overwritten.
func (d *Draft) Expired(now time.Time) []string {
	by := now.UnixMilli()
	return slices.DeleteFunc(append(d.Keys.expiredOutsideRuns(by), d.Keys.Packed.ExpiredInRuns(by)...), func(key string) bool {
		r := d.Keys.Written().Get(key)
		return r == nil || !r.ExpiredBy(by)
	})
}

// RemoveExpired deletes the keys in scope that have expired by now.
func (d *Draft) RemoveExpired(now time.Time) {
	for _, key := range d.Expired(now) {
		if r := d.Keys.Written().Get(key); r != nil {
			d.Remove(r)
		}
	}
}

// RemoveExpiredPlain deletes the plain keys that have expired by now, if the draft has a
// scope. Otherwise they would pile up where all writers are one-shot commands.
func (d *Draft) RemoveExpiredPlain(now time.Time) {
	if d.Keys.scope == nil || !d.Keys.usage.HasAttributes() {
		return
	}
	for _, r := range slices.Collect(d.Keys.plain.Cursor("").Where(func(r *format.Record) bool { return r.ExpiredBy(now.UnixMilli()) }).All) {
		d.Remove(r)
	}
}
