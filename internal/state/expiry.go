package state

import (
	"iter"
	"math"
	"slices"
	"sync"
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

// Hide is [Object.Hiding] for the draft's own reads, which note in met the keys that they pass over.
func (d *Draft) Hide(now time.Time, met *Expired) { d.Keys.hidden, d.Keys.met = now.UnixMilli(), met }

// maxNoted is how many keys an [Expired] names.
const maxNoted = 32

// Expired is the expired keys that some reads have taken for absent. A commit must remove them before
// anyone is told so, or a late renewal could bring one back. It is safe for concurrent use.
type Expired struct {
	mu   sync.Mutex
	keys []string
	// many is whether there were more.
	many bool
}

func (e *Expired) note(key string) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.many = e.many || len(e.keys) == maxNoted; !e.many && !slices.Contains(e.keys, key) {
		e.keys = append(e.keys, key)
	}
}

// Removal returns the operation that removes the noted keys, or nil if an object has none of them.
// If they are many, it names none, and must be repeated until no key is left that has expired by now.
func (e *Expired) Removal(o *Object, now time.Time) *Expire {
	e.mu.Lock()
	defer e.mu.Unlock()
	keys := slices.DeleteFunc(slices.Clone(e.keys), func(key string) bool { return o.Keys.expired(key, now) == nil })
	switch {
	case e.many:
		return &Expire{By: now}
	case len(keys) > 0:
		return &Expire{By: now, Keys: keys}
	}
	return nil
}

// Touch reads all that some reads name, so that [Draft.Hide] notes the expired keys among them.
func (k *Keys) Touch(reads Reads) {
	for _, key := range reads.Keys {
		k.Get(key)
	}
	for _, prefix := range reads.Prefixes {
		k.List(prefix)(func(*format.Record) bool { return true })
	}
}

// expired returns a key's record if it has expired by now. It returns nil if the blocks in memory cannot tell.
func (k *Keys) expired(key string, now time.Time) *format.Record {
	if r, _ := k.Written().view().Get(key, k.reader(0)); r != nil && r.ExpiredBy(now.UnixMilli()) {
		return r
	}
	return nil
}

const (
	// ExpiryBatch is the most keys that one commit removes.
	ExpiryBatch = 4096
	// alongBytes bounds the names of the packed keys that a commit for another purpose removes,
	// so that their tombstones fit the journal.
	alongBytes = 4 << 10
)

// Expire removes keys in scope that have expired: those that it names and a few more, or else up to [ExpiryBatch].
type Expire struct {
	By   time.Time `json:"by"`
	Keys []string  `json:"keys,omitempty"`
}

func (*Expire) verb() string { return "expire" }

// Apply returns how many keys it has removed.
func (o *Expire) Apply(d *Draft) (int64, error) {
	others := func(yield func(string) bool) {
		for _, key := range d.Keys.expiredOutsideRuns(o.By.UnixMilli()) {
			if !yield(key) {
				return
			}
		}
		for key := range d.Base.Keys.Packed.ExpiredInRuns(o.By.UnixMilli()) {
			if d.Keys.scope.Has(key) && !yield(key) {
				return
			}
		}
	}
	if o.Keys == nil {
		return d.removeExpired(others, o.By, math.MaxInt), nil
	}
	return d.removeExpired(slices.Values(o.Keys), o.By, math.MaxInt) + d.removeExpired(others, o.By, alongBytes), nil
}

// removeExpired deletes those of some keys that have expired by now. It stops after
// [ExpiryBatch] of them, or when the names of the packed ones pass some bytes.
func (d *Draft) removeExpired(keys iter.Seq[string], now time.Time, bytes int) (removed int64) {
	for key := range keys {
		r := d.Keys.expired(key, now)
		if r == nil || !d.Remove(r) {
			continue
		}
		if removed++; !r.IsPlain() {
			bytes -= len(key) + 2
		}
		if removed == ExpiryBatch || bytes <= 0 {
			break
		}
	}
	return removed
}

// RemoveExpiredOutOfScope deletes the plain keys that have expired by now, if the draft has a scope.
// With packed set, it also deletes some packed ones whose blocks happen to be in memory. Otherwise
// such keys would pile up where all writers are one-shot commands.
func (d *Draft) RemoveExpiredOutOfScope(now time.Time, packed bool) {
	if d.Keys.scope == nil {
		return
	}
	all := d.Base.Keys
	all.scope = nil
	keys := all.expiredOutsideRuns(now.UnixMilli())
	if packed {
		keys = append(keys, all.Packed.ExpiringInRuns(0, now.UnixMilli())...)
	} else {
		keys = slices.DeleteFunc(keys, all.Packed.Packing.Covers)
	}
	d.removeExpired(slices.Values(keys), now, 4*alongBytes)
}
