package format

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Size is what an object counts against the limits.
type Size struct {
	// Bytes is the length of the object as the API server encodes it, or a little more.
	Bytes int
	// Keys counts the plain keys that apps have written.
	Keys int
}

// Size is kept up to date by each edit, so it costs nothing to ask.
func (o *Object) Size() Size {
	u := o.Keys.usage
	size := Size{Bytes: o.overhead + u.bytes, Keys: u.keys}
	if o.HasExtensions() {
		// The names and numbers in extensions, the prefixes, and their entries in managedFields.
		const frame = 1536
		if o.revisions.kept() {
			u.attributeBytes += u.bare * (plainAttributesLength + new(Attributes).length())
		}
		size.Bytes += frame + base64.StdEncoding.EncodedLen(u.attributeBytes) + o.Sessions.size + o.Keys.Packed.size()
	}
	return size
}

func (o *Object) measureOverhead() int {
	// The names and punctuation around data, binaryData, the ledger and the
	// metadata, and a managedFields entry of our own.
	const frame = 512 + ownAnnotationBytes
	return frame + len(o.passThrough) + len(o.leaderText) + len(o.extensionsPassThrough) + len(o.Ledger.passThrough) + len(o.Ledger.Commits.text) +
		len(o.Meta.passThrough) + len(o.Meta.annotations) + o.Meta.segmentNoteBytes() + max(0, o.Meta.managedBytes-o.Keys.usage.managedBytes)
}

// usage is what some records add to the stored object.
type usage struct {
	// keys counts those in data and binaryData.
	keys int
	// bytes covers their entries there, in managedFields and in the ledger.
	bytes int
	// managedBytes is the part of bytes that is in managedFields.
	managedBytes int
	// attributeBytes is the length of their entries in extensions.attributes, and bare
	// counts those that have no attributes.
	attributeBytes, bare int
}

func usageOf(r *Record) usage {
	u := usage{bytes: stampEntryLength, bare: 1}
	if !r.isZero() {
		u.attributeBytes, u.bare = plainAttributesLength+r.length(), 0
	}
	if r.IsDefault() {
		return u
	}
	keyLength, valueLength := quotedLength(r.Key), base64.StdEncoding.EncodedLen(len(r.Value))+len(`""`)
	if r.source == inData {
		valueLength = quotedLength(r.Value)
	}
	u.keys, u.managedBytes = 1, keyLength+len(`f::{},`)
	u.bytes += keyLength + valueLength + len(`:,`) + u.managedBytes
	return u
}

func (u *usage) add(other usage, sign int) {
	u.keys += sign * other.keys
	u.bytes += sign * other.bytes
	u.managedBytes += sign * other.managedBytes
	u.attributeBytes += sign * other.attributeBytes
	u.bare += sign * other.bare
}

// Measure returns the exact size of a stored object, by encoding it. It leaves out all
// that a write of status changes, so that status can report the result and stand still.
func Measure(state *v1alpha1.AppState) (Size, error) {
	bare := *state
	bare.APIVersion, bare.Kind = v1alpha1.SchemeGroupVersion.String(), v1alpha1.Kind
	bare.Status, bare.ResourceVersion = v1alpha1.AppStateStatus{}, ""
	bare.ManagedFields = slices.DeleteFunc(slices.Clone(state.ManagedFields), func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "status"
	})
	encoded, err := json.Marshal(&bare)
	return Size{Bytes: len(encoded), Keys: len(state.Data) + len(state.BinaryData)}, err
}
