package state

import (
	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

// RestoredExtensions returns the extensions with which to create an AppState with an empty ledger,
// or nil if it needs none. plain has the keys in data that carry attributes. Unless index is zero,
// indexes are kept, and all are above it. The AppState's first writer adopts the segments.
func RestoredExtensions(plain []*format.Record, packed lsm.Packed, tokens int64, index uint64) *v1alpha1.Extensions {
	// The server gives it another UID, on which a reader moves the indexes further up.
	o := &Object{Envelope: format.Envelope{Meta: format.Metadata{UID: "restored"}, Tokens: tokens}, Keys: Keys{Packed: packed}}
	for _, r := range plain {
		o.Keys.putPlain(format.NewRecord(r.Key, r.Value, r.Attributes, format.InitialStamp()))
	}
	if index > 0 {
		o.Indexes = format.Indexes{Base: index, Since: index + 1, Deleted: index + 1}
	}
	if !o.HasExtensions() {
		return nil
	}
	return new(o.Extensions(o.content()))
}

// WithoutPackedKeys returns the object with every key in scope, as if none of the packed ones had been written.
func (o *Object) WithoutPackedKeys() *Object {
	next := *o
	next.Keys.Packed, next.Keys.scope = lsm.Packed{Packing: o.Keys.Packed.Packing}, nil
	return &next
}
