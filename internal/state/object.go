// Package state has what an AppState holds, for all who read or write it. It makes no request.
//
// An [Object] is one state of an AppState, and never changes. A [View] is the rule by which the
// library, the plugin and the controller find a key's value. A transaction edits a [Draft] of an
// object, and [Object.Commit] turns the result into the next state to store. A user's function
// edits through a [Tx], and leaves a [Change] that can be applied to a later draft. An
// [Operation] is a transaction as data, which another process can apply.
package state

import (
	"cmp"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

// Object is one state of an AppState, with all that a commit must write back.
type Object struct {
	format.Envelope
	// Keys has the value of every key: what an app wrote, or else the default.
	Keys     Keys
	Sessions locks.Sessions
	// Charged is what the next commit must pay the write budget beside its own size.
	Charged int
	// Damage says why the object could not be decoded. Keys is then that of the last
	// state which could, and the object must not be written back.
	Damage error

	// uncommitted counts the transactions that have edited the object since it was stored.
	uncommitted uint64
}

// Absent stands for an AppState that does not exist. The resourceVersion is that of its
// deletion, or empty if that is not known.
func Absent(resourceVersion string) *Object {
	return &Object{Envelope: format.Envelope{Meta: format.Metadata{ResourceVersion: resourceVersion}}}
}

// Decode returns the Object in the JSON of a stored one. Its packed keys can be read once
// the blocks that [Object.Missing] names have been loaded.
func Decode(object string) (*Object, error) {
	d, err := format.Split(object)
	if err != nil {
		return nil, err
	}
	o := Absent("").Next(d)
	return o, o.Damage
}

// Next returns the object in a document, which shares its unchanged records with o. Even if
// it has Damage, its leader record and its sessions are the document's, or else empty. So no
// one can miss the end of a term or a grant.
func (o *Object) Next(d *format.Document) *Object {
	envelope, extensions, err := d.Envelope()
	next := &Object{Envelope: envelope, Sessions: o.Sessions}
	if extensions.Sessions != o.Sessions.String() {
		var unreadable error
		next.Sessions, unreadable = locks.Parse(extensions.Sessions)
		err = cmp.Or(err, format.Corrupt(unreadable))
	}
	// After a restore, what the blocks in memory note about overwritten entries no longer holds.
	if o.Meta.UID == d.Meta.UID && o.Meta.Generation <= d.Meta.Generation && o.Damage == nil {
		next.Keys = o.Keys
	}
	if err == nil {
		err = next.Keys.update(d, &next.Envelope, extensions)
	}
	if err != nil {
		next = next.Damaged(err, o)
	}
	return next.WithMetadata(d.Meta)
}

// Refreshed is [Object.Next] without the decoding, for a document that has the content of o.
func (o *Object) Refreshed(d *format.Document) *Object {
	next := *o
	d.Refresh(&next.Envelope, o.usage())
	return &next
}

// Types returns spec.types.
func (o *Object) Types() valuetype.Types { return o.Spec.Types }

// Exists reports whether o is a stored object, and not from [Absent].
func (o *Object) Exists() bool { return o.Meta.UID != "" }

// WithMetadata returns the same content under other metadata.
func (o *Object) WithMetadata(meta format.Metadata) *Object {
	next := *o
	next.SetMetadata(meta, o.usage())
	return &next
}

// Damaged returns the object with the keys of another, since its own cannot be read.
func (o *Object) Damaged(damage error, readable *Object) *Object {
	next := *o
	next.Keys, next.Damage = readable.Keys, damage
	return &next
}

// Deposed returns the object as if its leader had released the term.
func (o *Object) Deposed() *Object {
	next := *o
	next.Leader.Holder, next.Leader.Nonce, next.Leader.Addresses = "", "", nil
	return &next
}

// Uncommitted returns how many transactions have edited the object since it was stored.
func (o *Object) Uncommitted() int { return int(o.uncommitted) }

// Commit returns o with one more commit in its ledger. previous is the same writer's
// last commit, if any. The result keeps the resourceVersion that o was read at, which
// makes its write conditional.
func (o *Object) Commit(id, previous format.CommitID) *Object {
	next := *o
	next.Charged, next.uncommitted = 0, 0
	next.AddCommit(id, previous, o.usage())
	return &next
}

// Encode returns the body of the PUT that stores o.
func (o *Object) Encode() []byte { return o.Envelope.Encode(o.content()) }

// Size returns what the object counts against the limits. It takes constant time.
func (o *Object) Size() format.Size { return o.Envelope.Size(o.usage()) }

// StoredBytes returns what a write of the object adds to etcd.
func (o *Object) StoredBytes() int { return o.Envelope.StoredBytes(o.usage()) }

// HasExtensions reports whether the object has that field, or needs it.
func (o *Object) HasExtensions() bool { return o.Envelope.HasExtensions(o.usage()) }

func (o *Object) usage() format.Usage {
	usage := o.Keys.usage
	usage.ExtensionBytes = o.Sessions.ExtensionBytes() + o.Keys.Packed.ExtensionBytes()
	return usage
}

func (o *Object) content() format.Content {
	c := format.Content{Usage: o.usage(), Plain: o.Keys.plain.All, Extensions: o.Keys.Packed.Extensions()}
	c.Extensions.Sessions = o.Sessions.String()
	return c
}
