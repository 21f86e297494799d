package format

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"iter"
	"math"
	"strings"
)

// Attributes is what a key can carry beside its value. Most keys have none.
type Attributes struct {
	// Created and Modified are Consul's indexes, or zero: see [Indexes].
	Created, Modified uint64
	// Expires is a time on the API server's clock, in Unix milliseconds, or zero.
	// Ephemeral is the session with which the key ends, if any. Both belong to one write.
	Expires   int64
	Ephemeral string
	// Holder is the session that has locked the key, if any. It outlives writes, as do
	// Flags and LockIndex, which are Consul's.
	Holder           string
	Flags, LockIndex uint64
}

// Lasting returns what the next write of the key keeps.
func (a Attributes) Lasting() Attributes {
	a.Expires, a.Ephemeral, a.Modified = 0, "", 0
	return a
}

// IsFleeting reports whether the key expires, or ends with a session.
func (a Attributes) IsFleeting() bool { return a.Expires != 0 || a.Ephemeral != "" }

// IsZero reports whether there are none.
func (a *Attributes) IsZero() bool { return *a == Attributes{} }

func (a *Attributes) numbers() [5]uint64 {
	return [...]uint64{a.Created, a.Modified, uint64(a.Expires), a.Flags, a.LockIndex}
}

func (a *Attributes) append(out []byte) []byte {
	for _, n := range a.numbers() {
		out = appendNumber(out, n)
	}
	return appendText(appendText(out, a.Ephemeral), a.Holder)
}

func (a *Attributes) length() int {
	length := textLength(a.Ephemeral) + textLength(a.Holder)
	for _, n := range a.numbers() {
		length += numberLength(n)
	}
	return length
}

func (r *reader) attributes() Attributes {
	a := Attributes{Created: r.number(), Modified: r.number(), Expires: int64(min(r.number(), math.MaxInt64)), Flags: r.number(), LockIndex: r.number()}
	a.Ephemeral, a.Holder = strings.Clone(r.text()), strings.Clone(r.text())
	return a
}

// plainAttributes is one entry of extensions.attributes. Other programs can write a plain
// key and leave the entry as it was, so it has a fingerprint of the write that it describes.
type plainAttributes struct {
	fingerprint digest
	Attributes
}

// plainAttributesLength is the length of an entry without its attributes.
const plainAttributesLength = 2 * codeLength

// fingerprintOf is like a version, but without the UID, which a restore changes.
func fingerprintOf(stamp Stamp, key, value string) digest {
	sum := sha256.Sum256(append(appendText(stamp[:], key), value...))
	return codeOf(sum[:])
}

// parsePlainAttributes returns the entries by their keys' tags.
func parsePlainAttributes(text string) (map[digest]plainAttributes, error) {
	if text == "" {
		return nil, nil
	}
	entries, r := map[digest]plainAttributes{}, newReader(text)
	for r.more() {
		tag := r.code()
		entries[tag] = plainAttributes{fingerprint: r.code(), Attributes: r.attributes()}
	}
	if r.err != nil {
		return nil, fmt.Errorf("read extensions.attributes: %w", r.err)
	}
	return entries, nil
}

// plainAttributesText lists the keys that have attributes. With all, it lists the others too, so
// that a key which another program has written can be told from one that never had an index.
func plainAttributesText(plain iter.Seq[*Record], all bool) string {
	var out []byte
	for r := range plain {
		if all || !r.IsZero() {
			fingerprint := fingerprintOf(r.Stamp, r.Key, r.Value)
			out = r.append(append(append(out, r.tag[:]...), fingerprint[:]...))
		}
	}
	return base64.StdEncoding.EncodeToString(out)
}
