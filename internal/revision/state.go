// Package revision knows what the history of an AppState holds, and how that is stored
// in a ConfigMap. The controller writes it and the plugin reads it. It makes no requests.
// docs/design/projection.md has the limits and the stored form.
package revision

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/projection"
)

// What a history may select. Past these, nothing is recorded.
const (
	maxKeys      = 5000
	maxNameBytes = 128 << 10
	maxReadBytes = 32 << 20
)

// Value is what one key holds in one revision.
type Value struct {
	// Data is the value, unless it was too large to keep.
	Data string
	// Default is true if the value is that of spec.defaults, since no app wrote one.
	Default bool
	// Omitted stands for a value that was too large to keep. It is zero for any other.
	Omitted Summary
}

// Summary is enough to tell whether a value has changed.
type Summary struct {
	Bytes int `json:"bytes"`
	// Digest is the first half of the value's SHA-256, in hex.
	Digest string `json:"digest"`
}

// Kept reports whether Data is the value.
func (v Value) Kept() bool { return v.Omitted == Summary{} }

// Size returns the length of the value, whether it was kept or not.
func (v Value) Size() int { return len(v.Data) + v.Omitted.Bytes }

func (v Value) summary() Summary {
	if !v.Kept() {
		return v.Omitted
	}
	sum := sha256.Sum256([]byte(v.Data))
	return Summary{Bytes: len(v.Data), Digest: hex.EncodeToString(sum[:16])}
}

func (v Value) omit() Value { return Value{Default: v.Default, Omitted: v.summary()} }

// SameBytes reports whether two values are equal, wherever each came from.
func (v Value) SameBytes(other Value) bool {
	if v.Kept() && other.Kept() {
		return v.Data == other.Data
	}
	return v.Size() == other.Size() && v.summary() == other.summary()
}

// State is the selected keys at one moment. A key that it lacks had no value if the
// selection covers it. Of any other key, it says nothing.
type State struct {
	Selection
	Values map[string]Value
}

// Changed returns the keys that both states cover and that differ, in order.
func (s State) Changed(other State) (keys []string) {
	for key, value := range s.Values {
		if there, found := other.Values[key]; found && (value.Default != there.Default || !value.SameBytes(there)) || !found && other.Covers(key) {
			keys = append(keys, key)
		}
	}
	for key := range other.Values {
		if _, found := s.Values[key]; !found && s.Covers(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Omitted returns the keys whose values were too large to keep.
func (s State) Omitted() (keys []string) {
	for key, value := range s.Values {
		if !value.Kept() {
			keys = append(keys, key)
		}
	}
	return keys
}

// Digest is equal for two states just if they are.
func (s State) Digest() [sha256.Size]byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", s.Selection)
	for _, key := range slices.Sorted(maps.Keys(s.Values)) {
		fmt.Fprintf(hash, "%q %t %s", key, s.Values[key].Default, s.Values[key].summary().Digest)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// Capture reads the selected keys. The source has only what apps wrote, and
// the defaults lie beneath it. What only a change of the AppState can mend is a [projection.Problem].
func Capture(ctx context.Context, written projection.Source, defaults map[string]string, selection Selection, meter projection.Meter) (State, error) {
	state, nameBytes, readBytes := State{Selection: selection, Values: map[string]Value{}}, 0, 0
	beneath := projection.SourceOf(&v1alpha1.AppState{Spec: v1alpha1.AppStateSpec{Defaults: defaults}})
	for layer, source := range []projection.Source{written, beneath} {
		keys, err := selection.keysIn(ctx, source, meter)
		if err != nil {
			return State{}, err
		}
		for _, key := range keys {
			if _, known := state.Values[key]; known || reserved(key) {
				continue
			}
			data, found, err := source.Value(ctx, key)
			if err != nil {
				return State{}, err
			}
			if !found {
				continue
			}
			value := Value{Data: string(data), Default: layer == 1}
			if len(data) > maxPlainBytes {
				value = value.omit()
			}
			state.Values[key] = value
			nameBytes, readBytes = nameBytes+len(key), readBytes+len(data)
			if len(state.Values) > maxKeys || nameBytes > maxNameBytes || readBytes > maxReadBytes {
				return State{}, projection.Problemf(v1alpha1.ReasonTooLarge,
					"the history would hold more than %d keys, %d KiB of names or %d MiB of values: select less in spec.history.keys", maxKeys, maxNameBytes>>10, maxReadBytes>>20)
			}
		}
	}
	return state, nil
}
