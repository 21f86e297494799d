package format

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"
)

// source is the field that holds a value, or would if the key were not packed. Its byte
// is part of the key's version.
type source byte

const (
	inDefaults   source = 's'
	inData       source = 'd'
	inBinaryData source = 'b'
	// deleted marks a tombstone: the record of a packed key's deletion.
	deleted source = 'x'
)

func sourceOf(value string) source {
	if utf8.ValidString(value) {
		return inData
	}
	return inBinaryData
}

// Record is a key with its value. It never changes.
type Record struct {
	Key, Value string
	Attributes
	// Stamp is that of the write. In a run it is zero if the run's own stamp applies.
	Stamp Stamp

	source source

	// Only a plain key's record has these. A packed key's is the same under any UID.
	version string
	tag     digest
	usage   Usage
}

// NewRecord returns a value that an app wrote.
func NewRecord(key, value string, attributes Attributes, stamp Stamp) *Record {
	return &Record{Key: key, Value: value, Attributes: attributes, Stamp: stamp, source: sourceOf(value)}
}

// NewDefault returns a value from spec.defaults.
func NewDefault(key, value string, attributes Attributes, stamp Stamp) *Record {
	return &Record{Key: key, Value: value, Attributes: attributes, Stamp: stamp, source: inDefaults}
}

// Tombstone returns the record of a packed key's deletion.
func Tombstone(key string) *Record { return &Record{Key: key, source: deleted} }

// AsPlain returns the record as that of a plain key of the AppState with this UID.
func (r Record) AsPlain(uid types.UID) *Record {
	r.version, r.tag, r.usage = r.versionIn(uid), tagOf(r.Key), usageOf(&r)
	return &r
}

// IsPlain reports whether the record comes from [Record.AsPlain].
func (r *Record) IsPlain() bool { return r.version != "" }

// AsPacked undoes [Record.AsPlain].
func (r *Record) AsPacked() *Record {
	return &Record{Key: r.Key, Value: r.Value, Attributes: r.Attributes, Stamp: r.Stamp, source: r.source}
}

// Unpacked returns a packed key's record in a form that data or binaryData can hold. It takes
// this stamp if it has none.
func (r *Record) Unpacked(stamp Stamp) *Record {
	plain := &Record{Key: r.Key, Value: strings.Clone(r.Value), Attributes: r.Attributes, Stamp: cmp.Or(r.Stamp, stamp), source: r.source}
	if plain.source == inData {
		plain.source = sourceOf(plain.Value) // JSON could not carry a value that is mislabelled as text
	}
	return plain
}

// Version returns the record's version in the AppState with this UID.
func (r *Record) Version(uid types.UID) string {
	if r.IsPlain() {
		return r.version
	}
	return r.versionIn(uid)
}

func (r *Record) versionIn(uid types.UID) string {
	input := make([]byte, 0, 256)
	input = append(append(append(input, uid...), r.Stamp[:]...), byte(r.source))
	input = append(append(binary.BigEndian.AppendUint32(input, uint32(len(r.Key))), r.Key...), r.Value...)
	sum := sha256.Sum256(input)
	return hex.EncodeToString(sum[:12])
}

// IsDefault reports whether the value is that of spec.defaults, since no app wrote one.
func (r *Record) IsDefault() bool { return r.source == inDefaults }

// ExpiredBy reports whether the key has an expiry that is not after a time in Unix milliseconds.
func (r *Record) ExpiredBy(millis int64) bool { return r.Expires != 0 && r.Expires <= millis }

// IsLive is false for a tombstone.
func (r *Record) IsLive() bool { return r.source != deleted }

// SameWrite reports whether two records of one key, which may be nil, have the same version
// under the same UID.
func SameWrite(a, b *Record) bool {
	return a == b || a != nil && b != nil && a.Stamp == b.Stamp && a.source == b.source && a.Value == b.Value
}

// SameEntry is SameWrite, with the attributes too.
func SameEntry(a, b *Record) bool { return a != nil && SameWrite(a, b) && a.Attributes == b.Attributes }
