package state

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// Change is what one attempt at a transaction leaves: all that the function read, and what it
// wrote. While a later state agrees with what it read, the function would do the same again. So the
// change can be applied there without the function.
type Change struct {
	// Err is what the function returned. Unless it is nil, the change writes nothing.
	Err error

	// seen is the state that the function was given, of which it read these parts. It read a key if
	// the key's absence, version or attributes could have made a difference. A plain put reads nothing.
	seen     *Object
	keys     map[string]bool
	prefixes []string
	sessions []string
	// size is whether a write was refused for its size, which any other write may change.
	size bool
	// deletes is whether a key was deleted.
	deletes bool
	// expiry is the earliest of the keys that were read, in Unix milliseconds, or zero.
	expiry int64
	// ttlFrom is zero unless the function has seen an expiry that it set. Otherwise its TTLs count
	// from when the change is applied.
	ttlFrom time.Time

	// writes are in their order, and have passed all checks.
	writes []write
	// edited is the attempt's own draft, which saves redoing the writes on the same base. It is used once.
	edited *Draft
}

// write is a put, or the deletion of a key or a prefix.
type write struct {
	Key   string       `json:"key"`
	Value format.Bytes `json:"value,omitempty"`
	Lifetime
	// Attributes, unless nil, replaces all that the put would leave the key.
	Attributes *format.Attributes `json:"attributes,omitempty"`
	Delete     bool               `json:"delete,omitempty"`
	IsPrefix   bool               `json:"isPrefix,omitempty"`
}

// Writes reports whether the change may edit a draft.
func (c *Change) Writes() bool { return len(c.writes) > 0 }

// Expiry returns when the first of the keys that the function read expires, or zero. It leaves out
// any that had expired before the attempt began.
func (c *Change) Expiry() time.Time {
	if c.expiry == 0 {
		return time.Time{}
	}
	return time.UnixMilli(c.expiry)
}

// Holds reports whether a draft that has no edits yet agrees with all that the function read.
func (c *Change) Holds(d *Draft) bool {
	if c.edited != nil && c.edited.Base == d.Base && c.seen.Keys.hidden == d.Keys.hidden {
		return true
	}
	if c.size && (c.seen.plainSize().Bytes > d.plainSize().Bytes || c.seen.Keys.Packed.Totals.Keys > d.Keys.Packed.Totals.Keys) {
		return false
	}
	return !c.readsDiffer(c.seen, &d.Object)
}

// SpoiledBy reports whether a draft's edits touch anything that the function read.
func (c *Change) SpoiledBy(d *Draft) bool {
	d.Keys.finish()
	return c.readsDiffer(d.Base, &d.Object)
}

func (c *Change) readsDiffer(a, b *Object) bool {
	if a.Meta.UID != b.Meta.UID || !slices.Equal(a.Keys.Packed.Packing, b.Keys.Packed.Packing) || !reflect.DeepEqual(a.Spec.Types, b.Spec.Types) {
		return true
	}
	// A deletion brings a default back, which the function may then have read.
	if c.deletes && !maps.Equal(a.Spec.Defaults, b.Spec.Defaults) {
		return true
	}
	differs := func(key string) bool { return !sameToReader(a.Keys.Get(key), b.Keys.Get(key)) }
	for key := range c.keys {
		if differs(key) {
			return true
		}
	}
	return slices.ContainsFunc(c.prefixes, func(prefix string) bool { return slices.ContainsFunc(touchedKeys(&a.Keys, &b.Keys, prefix), differs) }) ||
		slices.ContainsFunc(c.sessions, func(id string) bool { return (a.Sessions.Get(id) == nil) != (b.Sessions.Get(id) == nil) })
}

// sameToReader compares what a [Tx] can learn of two records of one key, which may be nil.
func sameToReader(a, b *format.Record) bool {
	return format.SameWrite(a, b) && (a == nil || a.Expires == b.Expires && a.Ephemeral == b.Ephemeral)
}

// ApplyTo makes the change's writes in a draft of the same transaction, for which [Change.Holds] is true.
func (c *Change) ApplyTo(d *Draft) {
	edited := c.edited
	if c.edited = nil; !c.Writes() {
		return
	}
	hasTTL := slices.ContainsFunc(c.writes, func(w write) bool { return w.TTL != nil })
	if edited != nil && edited.Base == d.Base && edited.Keys.hidden == d.Keys.hidden && !hasTTL {
		*d = *edited
		return
	}
	if !c.ttlFrom.IsZero() {
		d.TTLFrom = c.ttlFrom
	}
	for _, w := range c.writes {
		_ = d.redo(w, true) // only a deletion could fail, and its key was read, so it is still there
	}
}

// redo makes a recorded write again. A put is checked as [Draft.Put] checks it, unless it is trusted,
// which means that this process has checked it on a state that agrees with the draft's.
func (d *Draft) redo(w write, trusted bool) (err error) {
	switch {
	case w.IsPrefix:
		d.DeletePrefix(w.Key)
	case w.Delete:
		err = d.Delete(w.Key, Condition{})
	case trusted:
		d.put(w.Key, string(w.Value), d.Keys.Get(w.Key), w.Lifetime)
	default:
		if _, err = d.Put(w.Key, []byte(w.Value), Condition{}, w.Lifetime); err == nil && w.Attributes != nil {
			d.Set(w.Key, string(w.Value), *w.Attributes)
		}
	}
	return err
}
