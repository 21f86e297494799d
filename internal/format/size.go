package format

import (
	"encoding/base64"
)

// Size is what an object counts against the limits.
type Size struct {
	// Bytes is the length of the object as the API server encodes it, or a little more. It leaves
	// out all that a write of status changes, so that status can report it and then stand still.
	// It also leaves out the receipts and the notes of writers that share commits, which must fit a full AppState.
	Bytes int
	// Keys counts the plain keys that apps have written.
	Keys int
}

// Size returns what an object with this content counts against the limits. It takes constant time.
func (e *Envelope) Size(content Usage) Size {
	size := Size{Bytes: e.overhead + content.bytes, Keys: content.Keys}
	if e.HasExtensions(content) {
		// The names and numbers in extensions, the prefixes, and their entries in managedFields.
		const frame = 1536
		if e.Indexes.Kept() {
			content.attributeBytes += content.bare * (plainAttributesLength + new(Attributes).length())
		}
		size.Bytes += frame + base64.StdEncoding.EncodedLen(content.attributeBytes) + content.ExtensionBytes
	}
	return size
}

// StoredBytes returns what a write of the object adds to etcd: its size, and what that leaves out.
func (e *Envelope) StoredBytes(content Usage) int {
	return e.Size(content).Bytes + e.statusBytes + e.Meta.statusManagedBytes + len(e.Receipts.text) + e.Meta.sharingBytes()
}

func (e *Envelope) measureOverhead(content Usage) int {
	// The names and punctuation around data, binaryData, the ledger and the metadata, a
	// resourceVersion, and a managedFields entry of our own.
	const frame = 528 + ownAnnotationBytes
	meta := len(e.Meta.passThrough) - len(e.Meta.ResourceVersion) + len(e.Meta.annotations) + e.Meta.segmentNoteBytes() +
		max(0, e.Meta.managedBytes-e.Meta.statusManagedBytes-content.managedBytes)
	return frame + meta + len(e.passThrough) - e.statusBytes + len(e.leaderText) + len(e.extensionsPassThrough) +
		len(e.Ledger.passThrough) + len(e.Ledger.Commits.text)
}

// Usage is what keys and sessions add to the stored object.
type Usage struct {
	// ExtensionBytes is the length of the sessions, the journal and the manifest. It is at
	// least 1 while a prefix is packed.
	ExtensionBytes int
	// Keys counts those in data and binaryData.
	Keys int

	// bytes covers their entries there, in managedFields and in the ledger.
	bytes int
	// managedBytes is the part of bytes that is in managedFields.
	managedBytes int
	// attributeBytes is the length of their entries in extensions.attributes, and bare
	// counts those that have no attributes.
	attributeBytes, bare int
}

func usageOf(r *Record) Usage {
	u := Usage{bytes: stampEntryLength, bare: 1}
	if !r.IsZero() {
		u.attributeBytes, u.bare = plainAttributesLength+r.length(), 0
	}
	if r.IsDefault() {
		return u
	}
	keyLength, valueLength := QuotedLength(r.Key), base64.StdEncoding.EncodedLen(len(r.Value))+len(`""`)
	if r.source == inData {
		valueLength = QuotedLength(r.Value)
	}
	u.Keys, u.managedBytes = 1, keyLength+len(`f::{},`)
	u.bytes += keyLength + valueLength + len(`:,`) + u.managedBytes
	return u
}

// Add counts a plain key's record in with the sign 1, and out with -1.
func (u *Usage) Add(r *Record, sign int) {
	u.Keys += sign * r.usage.Keys
	u.bytes += sign * r.usage.bytes
	u.managedBytes += sign * r.usage.managedBytes
	u.attributeBytes += sign * r.usage.attributeBytes
	u.bare += sign * r.usage.bare
}

// HasAttributes reports whether a plain key has any.
func (u *Usage) HasAttributes() bool { return u.attributeBytes > 0 }

// Measure returns the size of a stored object.
func Measure(object string) (Size, error) {
	d, err := Split(object)
	if err != nil {
		return Size{}, err
	}
	e, x, err := d.Envelope()
	if err != nil {
		return Size{}, err
	}
	records, err := d.PlainKeys(&e, x, nil)
	content := Usage{ExtensionBytes: len(x.Packed) + len(x.Journal) + len(x.Segments) + QuotedLength(x.Sessions) - len(`""`)}
	for _, r := range records {
		content.Add(r, 1)
	}
	e.SetMetadata(d.Meta, content)
	return e.Size(content), err
}
