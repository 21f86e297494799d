package state

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

// View finds the values of one state's keys. A key has its packed value, or else the one in data
// or binaryData, or else its default. A value that the reader takes for gone leaves the default, and so
// does a value of a key that is readOnly, however it got there.
type View struct {
	Packed   *lsm.Packed
	plain    plainKeys
	defaults map[string]string
	readOnly valuetype.ReadOnly
}

// plainKeys has the records in data and binaryData, and the defaults of all other keys.
type plainKeys interface {
	Get(key string) *format.Record
	Cursor(prefix string) lsm.Cursor
}

// Reader is what differs between those who read a view.
type Reader struct {
	// Load returns a block of packed keys.
	Load lsm.Loader
	// Gone reports whether a value counts as deleted, as one that has expired does.
	Gone func(*format.Record) (bool, error)
}

// Get returns nil for a key without a value.
func (v View) Get(key string, reader Reader) (*format.Record, error) {
	r, err := v.Packed.Get(key, reader.Load)
	if err != nil {
		return nil, err
	} else if r == nil {
		r = v.plain.Get(key)
	}
	return v.visible(r, reader)
}

// List yields the records under a prefix, in key order. An error ends the sequence.
func (v View) List(prefix string, reader Reader) iter.Seq2[*format.Record, error] {
	return func(yield func(*format.Record, error) bool) {
		for r, err := range v.Packed.List(prefix, reader.Load, v.plain.Cursor(prefix)) {
			if err == nil {
				r, err = v.visible(r, reader)
			}
			if (r != nil || err != nil) && (!yield(r, err) || err != nil) {
				return
			}
		}
	}
}

// visible returns what the reader sees in place of a stored record, which may be nil.
func (v View) visible(r *format.Record, reader Reader) (*format.Record, error) {
	if r == nil {
		return nil, nil
	}
	gone := !r.IsDefault() && v.readOnly.Has(r.Key)
	if !gone && r.IsFleeting() {
		var err error
		if gone, err = reader.Gone(r); err != nil {
			return nil, err
		}
	}
	if !gone {
		return r, nil
	}
	if value, ok := v.defaults[r.Key]; ok {
		return format.NewDefault(r.Key, value, format.Attributes{}, r.Stamp), nil
	}
	return nil, nil
}

// ViewOf returns the view of a typed object, which decodes only what is read. Its records have
// no versions. The error matches [format.ErrCorrupt] or [format.ErrUnsupported].
func ViewOf(object *v1alpha1.AppState) (View, error) {
	packed, err := lsm.Decode(object.Extensions)
	if err != nil {
		return View{}, err
	}
	get, err := format.PlainKeysOf(object)
	return View{
		Packed: packed, plain: &typedKeys{object: object, get: get},
		defaults: object.Spec.Defaults, readOnly: valuetype.Types(object.Spec.Types).ReadOnly(),
	}, err
}

// PlainNames returns each key that has a value in a typed object itself, in order.
func PlainNames(object *v1alpha1.AppState) []string {
	keys := slices.AppendSeq(slices.AppendSeq(slices.Collect(maps.Keys(object.Data)), maps.Keys(object.BinaryData)), maps.Keys(object.Spec.Defaults))
	slices.Sort(keys)
	return slices.Compact(keys)
}

type typedKeys struct {
	object *v1alpha1.AppState
	get    func(key string) *format.Record
	// sorted is nil until a listing needs it.
	sorted []*format.Record
}

func (t *typedKeys) Get(key string) *format.Record { return t.get(key) }

func (t *typedKeys) Cursor(prefix string) lsm.Cursor {
	if t.sorted == nil {
		for _, key := range PlainNames(t.object) {
			t.sorted = append(t.sorted, t.get(key))
		}
	}
	i, _ := slices.BinarySearchFunc(t.sorted, prefix, func(r *format.Record, key string) int { return strings.Compare(r.Key, key) })
	return func() *format.Record {
		if i == len(t.sorted) || !strings.HasPrefix(t.sorted[i].Key, prefix) {
			return nil
		}
		i++
		return t.sorted[i-1]
	}
}
