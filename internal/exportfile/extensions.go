package exportfile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// Attributes is what an export keeps of a key beside its value.
type Attributes struct {
	Expires   time.Time `json:"expires,omitzero"`
	Flags     uint64    `json:"flags,omitempty"`
	LockIndex uint64    `json:"lockIndex,omitempty"`
}

// Stored returns the attributes as a write takes them.
func (a Attributes) Stored() format.Attributes {
	stored := format.Attributes{Flags: a.Flags, LockIndex: a.LockIndex}
	if !a.Expires.IsZero() {
		stored.Expires = a.Expires.UnixMilli()
	}
	return stored
}

// AddExtensions completes the export of an AppState from its decoded form, which must have
// all its packed keys. Sessions are left out, and so are the keys that end with one.
func (f *File) AddExtensions(o *state.Object) {
	f.Packed, f.Tokens = o.Keys.Packed.Packing, o.Tokens
	if f.Packed.HasFolders() {
		f.Version = latestVersion
	} else if o.Spec.Packed == nil {
		f.WritersKnewFolders = o.WritersKnowFolders()
	}
	if o.Indexes.Kept() {
		f.Index = o.Index()
	}
	for _, prefix := range []string{"", v1alpha1.ReservedPrefix} {
		for r := range o.Keys.Written().List(prefix) {
			f.add(r)
		}
	}
}

func (f *File) add(r *format.Record) {
	if r.IsDefault() {
		return
	}
	if r.Ephemeral != "" {
		delete(f.Data, r.Key)
		delete(f.BinaryData, r.Key)
		return
	}
	attributes := Attributes{Flags: r.Flags, LockIndex: r.LockIndex}
	if r.Expires != 0 {
		attributes.Expires = time.UnixMilli(r.Expires).UTC()
	}
	if attributes != (Attributes{}) {
		put(&f.Attributes, r.Key, attributes)
	}
	switch {
	case !f.Packed.Covers(r.Key):
	case suitsJSON(r.Value):
		put(&f.Data, r.Key, r.Value)
	default:
		put(&f.BinaryData, r.Key, format.Bytes(r.Value))
	}
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// suitsJSON reports whether a value is text that its escapes do not blow up. So an export is
// never much larger than the state.
func suitsJSON(value string) bool {
	length := len(value)
	for _, r := range value {
		if r == '\n' || r == '\t' || r == '\r' || r == '"' || r == '\\' {
			length++
		} else if !unicode.IsGraphic(r) {
			length += len(`\u0000`) - utf8.RuneLen(r)
		}
	}
	return utf8.ValidString(value) && length <= 2*base64.StdEncoding.EncodedLen(len(value))
}

func (f *File) needsVersion2() bool {
	return len(f.Extra)+len(f.Packed)+len(f.Attributes) > 0 || f.Tokens != 0 || f.Index != 0
}

func (f *File) record(key string) *format.Record {
	value, ok := f.Data[key]
	if !ok {
		value = string(f.BinaryData[key])
	}
	return format.NewRecord(key, value, f.Attributes[key].Stored(), format.Stamp{})
}

// PackedRecords yields the keys that a restore must upload, in order.
func (f *File) PackedRecords() iter.Seq[*format.Record] {
	return func(yield func(*format.Record) bool) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(f.Data)), maps.Keys(f.BinaryData))
		slices.Sort(keys)
		for _, key := range keys {
			if f.Packed.Covers(key) && !yield(f.record(key)) {
				return
			}
		}
	}
}

// PackedSize returns how much of the export is packed.
func (f *File) PackedSize() (size format.Size, largestValue int) {
	count := func(key string, length int) {
		if f.Packed.Covers(key) {
			size.Keys, size.Bytes, largestValue = size.Keys+1, size.Bytes+len(key)+length, max(largestValue, length)
		}
	}
	for key, value := range f.Data {
		count(key, len(value))
	}
	for key, value := range f.BinaryData {
		count(key, len(value))
	}
	return size, largestValue
}

// CheckPlain says why no AppState could be created with the keys that are not packed.
func (f *File) CheckPlain() error {
	// etcd's limit, which other writers than the library can reach.
	const maxStoredBytes = 3 << 19
	var size format.Size
	for key, value := range withoutPacked(f.Data, f.Packed) {
		size.Keys, size.Bytes = size.Keys+1, size.Bytes+len(key)+len(value)
	}
	for key, value := range withoutPacked(f.BinaryData, f.Packed) {
		size.Keys, size.Bytes = size.Keys+1, size.Bytes+len(key)+base64.StdEncoding.EncodedLen(len(value))
	}
	if size.Keys > v1alpha1.MaxKeys || size.Bytes > maxStoredBytes {
		return outcome.TooLarge(size)
	}
	return nil
}

// extend gives the AppState to create its extensions, and takes the packed keys out of its data.
func (f *File) extend(s *stored, packed format.Run) {
	var plain []*format.Record
	for key := range f.Attributes {
		if !f.Packed.Covers(key) {
			plain = append(plain, f.record(key))
		}
	}
	tokens := f.Tokens
	if tokens > 0 {
		tokens++
	}
	s.Extensions = state.RestoredExtensions(plain, lsm.Restored(lsm.PackingOf(f.Packed), packed, f.PackedRecords()), tokens, f.Index)
	if len(f.Packed) > 0 {
		s.Data, s.BinaryData = withoutPacked(s.Data, f.Packed), withoutPacked(s.BinaryData, f.Packed)
	}
}

func withoutPacked[V ~string](values map[string]V, packed lsm.Packing) (plain map[string]V) {
	for key, value := range values {
		if !packed.Covers(key) {
			put(&plain, key, value)
		}
	}
	return plain
}

func (f *File) checkExtensions() error {
	switch size, largest := f.PackedSize(); {
	case f.Version == firstVersion && f.needsVersion2():
		return errors.New(`version 1 has no "extra", "packed", "attributes", "tokens" or "revision"`)
	case f.Version < latestVersion && f.Packed.HasFolders():
		return fmt.Errorf("version %d has no packed folders", f.Version)
	case f.Tokens < 0 || f.Tokens == math.MaxInt64:
		return fmt.Errorf("the token %d cannot be raised", f.Tokens)
	case f.Index > format.MaxRestoredIndex:
		return fmt.Errorf("the revision %d cannot be raised", f.Index)
	case size.Keys > v1alpha1.MaxPackedKeys || size.Bytes > v1alpha1.MaxPackedBytes:
		return fmt.Errorf("it has %d packed keys of %d bytes, and the limits are %d and %d", size.Keys, size.Bytes, v1alpha1.MaxPackedKeys, v1alpha1.MaxPackedBytes)
	case largest > v1alpha1.MaxPackedWriteBytes:
		return fmt.Errorf("a value has %d bytes, and the limit is %d", largest, v1alpha1.MaxPackedWriteBytes)
	}
	for key, attributes := range f.Attributes {
		_, text := f.Data[key]
		if _, binary := f.BinaryData[key]; !text && !binary {
			return fmt.Errorf("%.100q has attributes, but no value", key)
		}
		if !attributes.Expires.IsZero() && attributes.Expires.UnixMilli() <= 0 {
			return fmt.Errorf("%.100q expires before 1970", key)
		}
	}
	return nil
}
