package format

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// NextExpiry returns the earliest expiry of a key in scope, or zero. To stay quick it
// remembers which entries have been overwritten, so call it only on committed objects,
// and never on one that is older than the last.
func (t *Table) NextExpiry() time.Time {
	var next int64
	note := func(millis int64) {
		if millis != 0 && (next == 0 || millis < next) {
			next = millis
		}
	}
	for _, r := range t.withAttributes() {
		note(r.Expires)
	}
	for _, e := range t.blocks(t.Packed.Runs) {
		for i := int(e.overwritten.Load()); i < len(e.expiring); i++ {
			if t.expires(e.key(e.expiring[i].index), e.expiring[i].millis) {
				note(e.expiring[i].millis)
				break
			}
			e.overwritten.Store(int64(i + 1))
		}
	}
	if next == 0 {
		return time.Time{}
	}
	return time.UnixMilli(next)
}

func (t *Table) expires(key string, millis int64) bool {
	if !t.scope.Has(key) {
		return false
	}
	r := t.stored(key)
	return r != nil && r.Expires == millis
}

// withAttributes returns the records in scope that have attributes, but not those in runs.
func (t *Table) withAttributes() []*Record {
	test := func(r *Record) bool { return !r.isZero() && t.scope.Has(r.Key) }
	records := slices.Collect(t.Packed.journal.cursor("").where(func(r *Record) bool { return test(r) && t.Packed.Prefixes.Cover(r.Key) }).all)
	if t.usage.attributeBytes > 0 {
		records = slices.AppendSeq(records, t.plain.cursor("").where(test).all)
	}
	return records
}

// expiring returns at least the keys that expire by a time. Of each block's expiries it
// leaves out as many as skip says.
func (t *Table) expiring(by int64, skip func(*Entries) int) (keys []string) {
	for _, r := range t.withAttributes() {
		if r.expiredBy(by) {
			keys = append(keys, r.Key)
		}
	}
	for _, e := range t.blocks(t.Packed.Runs) {
		for i := skip(e); i < len(e.expiring) && e.expiring[i].millis <= by; i++ {
			keys = append(keys, e.key(e.expiring[i].index))
		}
	}
	return keys
}

// expiringBetween returns at least the keys that expire after one time and by another.
func (t *Table) expiringBetween(after, by int64) []string {
	return t.expiring(by, func(e *Entries) int {
		return sort.Search(len(e.expiring), func(i int) bool { return e.expiring[i].millis > after })
	})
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

// expired returns the keys in scope that have expired by now. It may leave out those that
// a later commit than the draft's base has overwritten.
func (d *Draft) expired(now time.Time) []string {
	keys := d.Keys.expiring(now.UnixMilli(), func(e *Entries) int { return int(e.overwritten.Load()) })
	return slices.DeleteFunc(keys, func(key string) bool {
		r := d.Keys.Get(key)
		return r == nil || !r.expiredAt(now)
	})
}

// HasExpired reports whether RemoveExpired would delete a key.
func (d *Draft) HasExpired(now time.Time) bool { return len(d.expired(now)) > 0 }

// RemoveExpired deletes the keys in scope that have expired by now.
func (d *Draft) RemoveExpired(now time.Time) {
	for _, key := range d.expired(now) {
		if r := d.Keys.Get(key); r != nil {
			d.Delete(r)
		}
	}
}

// RemoveExpiredPlain deletes the plain keys that have expired by now, if the draft has a
// scope. Otherwise they would pile up where all writers are one-shot commands.
func (d *Draft) RemoveExpiredPlain(now time.Time) {
	if d.Keys.scope == nil || d.Keys.usage.attributeBytes == 0 {
		return
	}
	for _, r := range slices.Collect(d.Keys.plain.cursor("").where(func(r *Record) bool { return r.expiredAt(now) }).all) {
		d.Delete(r)
	}
}

// Fleeting returns the attributes of those plain keys of a typed object that expire, or end with a session.
func Fleeting(state *v1alpha1.AppState) (map[string]Attributes, error) {
	if state.Extensions == nil || state.Ledger == nil {
		return nil, nil
	}
	attributes, err := parsePlainAttributes(state.Extensions.Attributes)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	fleeting, stamps := map[string]Attributes{}, parseStamps(state.Ledger.Stamps)
	note := func(key, value string) {
		tag := tagOf(key)
		if a := attributes[tag]; a.IsFleeting() && a.fingerprint == fingerprintOf(stamps.of(tag), key, value) {
			fleeting[key] = a.Attributes
		}
	}
	for key, value := range state.Data {
		note(key, value)
	}
	for key, value := range state.BinaryData {
		note(key, string(value))
	}
	return fleeting, nil
}
