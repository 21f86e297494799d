package state

import (
	"fmt"
	"iter"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

// Keys has an object's keys in memory, so reading them cannot fail. Those of an object never
// change. A draft has a copy that shares all that it does not touch.
type Keys struct {
	Packed lsm.Packed

	uid types.UID
	// plain has the keys that are not packed, and the defaults of those that are.
	plain lsm.Tree
	usage format.Usage
	// inFolders counts the plain keys that have a "/", and outside is the usage without them.
	inFolders format.Size
	outside   format.Usage
	defaults  map[string]string
	readOnly  valuetype.ReadOnly
	scope     *Scope
	// hidden is a time in Unix milliseconds. A key that expires by then is taken for deleted.
	hidden int64
	// met, unless nil, is told of each such key that a read passes over.
	met *Expired
}

func (k *Keys) view() View {
	return View{Packed: &k.Packed, plain: &k.plain, defaults: k.defaults, readOnly: k.readOnly}
}

// Written returns the same keys with the values that readOnly hides, for deleting or saving those.
func (k *Keys) Written() *Keys {
	if k.readOnly == nil {
		return k
	}
	written := *k
	written.readOnly = nil
	return &written
}

// reader takes the keys that expire by a time in Unix milliseconds for deleted.
func (k *Keys) reader(hidden int64) Reader {
	return Reader{Load: k.Packed.Loaded, Gone: func(r *format.Record) (bool, error) {
		if !r.ExpiredBy(hidden) {
			return false, nil
		}
		k.met.note(r.Key)
		return true, nil
	}}
}

// Get returns nil for a key that is absent or out of scope.
func (k *Keys) Get(key string) *format.Record {
	if !k.scope.Has(key) {
		return nil
	}
	return loaded(k.view().Get(key, k.reader(k.hidden)))
}

// Find is Get, but fails for a key that is out of scope.
func (k *Keys) Find(key string) (*format.Record, error) {
	if !k.scope.Has(key) {
		return nil, outcome.ForKey(key, fmt.Errorf("%w: the store was opened for other keys only", outcome.ErrInvalid))
	}
	return k.Get(key), nil
}

// stored is Get for a key that is in scope, even if it has expired or is readOnly.
func (k *Keys) stored(key string) *format.Record {
	return loaded(k.Written().view().Get(key, k.reader(0)))
}

// loaded returns the record of a read from memory. It panics if a block was not there, which means
// that the caller has not loaded what [Object.Missing] names.
func loaded(r *format.Record, err error) *format.Record {
	if err != nil {
		panic(err)
	}
	return r
}

// Count returns how many keys apps have written, in scope or not.
func (k *Keys) Count() int { return k.usage.Keys + k.Packed.Totals.Keys }

// Scoped reports whether some keys are out of scope.
func (k *Keys) Scoped() bool { return k.scope != nil }

// Version returns the version of one of the keys' records.
func (k *Keys) Version(r *format.Record) string { return r.Version(k.uid) }

// List yields the records under a prefix in key order. It leaves reserved keys out,
// unless the prefix asks for them. The keys must not be edited meanwhile.
func (k *Keys) List(prefix string) iter.Seq[*format.Record] {
	return func(yield func(*format.Record) bool) {
		offer := func(r *format.Record) bool { return r == nil || !listed(r.Key, prefix) || yield(r) }
		for _, keys := range k.scope.under(prefix) {
			if keys.exact {
				if !offer(k.Get(keys.text)) {
					return
				}
				continue
			}
			for r, err := range k.view().List(keys.text, k.reader(k.hidden)) {
				if !offer(loaded(r, err)) {
					return
				}
			}
		}
	}
}

func listed(key, prefix string) bool {
	return strings.HasPrefix(key, prefix) && (!strings.HasPrefix(key, v1alpha1.ReservedPrefix) || strings.HasPrefix(prefix, v1alpha1.ReservedPrefix))
}

// update makes the keys those of a document, and shares the records that have not changed.
func (k *Keys) update(d *format.Document, envelope *format.Envelope, extensions *v1alpha1.Extensions) error {
	k.uid, k.defaults, k.hidden = d.Meta.UID, envelope.Spec.Defaults, 0
	k.readOnly = valuetype.Types(envelope.Spec.Types).ReadOnly()
	if err := k.Packed.Update(extensions); err != nil {
		return err
	}
	// A map is much quicker than the tree, and every key is looked up.
	known := make(map[string]*format.Record, k.usage.Keys)
	for r := range k.plain.All {
		known[r.Key] = r
	}
	changed, err := d.PlainKeys(envelope, extensions, known)
	if err != nil {
		return err
	}
	for _, r := range changed {
		k.setPlain(r)
	}
	for _, deleted := range known {
		k.removePlain(deleted)
	}
	k.finish()
	return nil
}

// putPlain stores a record as that of a plain key, and returns the result.
func (k *Keys) putPlain(r *format.Record) *format.Record {
	r = r.AsPlain(k.uid)
	k.setPlain(r)
	return r
}

func (k *Keys) setPlain(r *format.Record) {
	if old := k.plain.Get(r.Key); old != nil {
		k.count(old, -1)
	}
	k.plain.Put(r)
	k.count(r, 1)
}

func (k *Keys) removePlain(r *format.Record) {
	k.plain.Remove(r)
	k.count(r, -1)
}

// count adds a plain key's record to the sums with the sign 1, and takes it out with -1.
func (k *Keys) count(r *format.Record, sign int) {
	if k.usage.Add(r, sign); r.IsDefault() || !lsm.InFolder(r.Key) {
		k.outside.Add(r, sign)
		return
	}
	k.inFolders.Keys += sign
	k.inFolders.Bytes += sign * (len(r.Key) + len(r.Value))
}

func (k *Keys) finish() {
	k.plain.Finish()
	k.Packed.Finish()
}
