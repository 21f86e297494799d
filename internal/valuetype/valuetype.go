// Package valuetype checks values against spec.types, for the library, the plugin and the controller.
// config/crd/types_policy.yaml makes the same checks of scalars in the API server.
//
// An error names the place in the value and the rule, and never holds the value.
package valuetype

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/glob"
)

// Types is spec.types.
type Types []v1alpha1.KeyType

// Matches reports whether an entry's key is this name, or a glob that matches it. A glob matches
// a reserved key only if it starts with the reserved prefix.
func Matches(pattern, key string) bool {
	if pattern == key {
		return true
	}
	return strings.HasPrefix(key, glob.Prefix(pattern)) && glob.HasWildcard(pattern) &&
		strings.HasPrefix(key, v1alpha1.ReservedPrefix) == strings.HasPrefix(pattern, v1alpha1.ReservedPrefix) && glob.Match(pattern, key)
}

// ReadOnly is the names and globs of the keys that have only their defaults.
type ReadOnly []string

// ReadOnly returns those that the types mark so.
func (ts Types) ReadOnly() (patterns ReadOnly) {
	for _, t := range ts {
		if t.ReadOnly {
			patterns = append(patterns, t.Key)
		}
	}
	return patterns
}

// Has reports whether a key is one of them.
func (r ReadOnly) Has(key string) bool {
	return slices.ContainsFunc(r, func(pattern string) bool { return Matches(pattern, key) })
}

// ErrReadOnly refuses any value but a default.
var ErrReadOnly = errors.New("spec.types marks the key readOnly")

// CheckWrite says why an app may not write a value to a key.
func (ts Types) CheckWrite(key, value string) error {
	if ts.ReadOnly().Has(key) {
		return ErrReadOnly
	}
	return ts.Check(key, value)
}

// Meter is told the estimated CPU time of each piece of work, before it is done. An error from it
// ends the check, and is returned as it is. It may be nil.
type Meter func(time.Duration) error

func (m Meter) spend(cost time.Duration) error {
	if m == nil {
		return nil
	}
	return m(cost)
}

// These estimates are in nanoseconds, where they have no unit.
const (
	costOfAStep          = time.Microsecond
	costOfComparingAByte = 20
	costOfParsingAByte   = 400
)

// Refusal says which rule a value breaks.
type Refusal struct{ error }

func refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Check returns a [Refusal] if a key must not have this value, even as its default.
func (ts Types) Check(key, value string) error {
	_, err := ts.JSON(key, value, nil)
	return err
}

// JSON is [Types.Check], and returns the value as the first matching entry that makes it a number,
// a boolean or a document would have it. It returns nil if the value is a string.
func (ts Types) JSON(key, value string, meter Meter) (first []byte, _ error) {
	for _, t := range ts {
		if strings.HasPrefix(key, glob.Prefix(t.Key)) {
			if err := meter.spend(time.Duration(len(key)*len(t.Key)) * costOfComparingAByte); err != nil {
				return nil, err
			}
		}
		if !Matches(t.Key, key) {
			continue
		}
		if err := checkText(t, value, meter); err != nil {
			return nil, err
		}
		encoded, err := parse(t, value, meter)
		if err != nil {
			return nil, err
		} else if first == nil {
			first = encoded
		}
	}
	return first, nil
}

// Trimmed returns a valid value without its final newline, if an entry makes it a scalar other than a string.
func (ts Types) Trimmed(key string, value []byte) []byte {
	for _, t := range ts {
		if bytes.HasSuffix(value, []byte("\n")) && trim(t.Type, "\n") == "" && Matches(t.Key, key) {
			return []byte(trim(t.Type, string(value)))
		}
	}
	return value
}

// Validate returns a [Refusal] for the first entry that cannot be used. The API server refuses
// such an entry too, unless the fault lies in its glob, its schema or the size of its pattern.
func (ts Types) Validate(meter Meter) error {
	for _, t := range ts {
		err := validate(t, meter)
		if errors.As(err, new(Refusal)) {
			return refusef("the entry %.100q of spec.types cannot be used: %w", t.Key, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func validate(t v1alpha1.KeyType, meter Meter) error {
	_, scalar := scalars[t.Type]
	switch numeric := t.Type == v1alpha1.ValueTypeInteger || t.Type == v1alpha1.ValueTypeNumber; {
	case glob.HasWildcard(t.Key) && !glob.Valid(t.Key):
		return refusef("it is not a valid glob: check its brackets")
	case !scalar && documents[t.Type] == nil:
		return refusef("there is no type %.20q", t.Type)
	case !numeric && (t.Minimum != nil || t.Maximum != nil):
		return refusef("minimum and maximum need type: Integer or Number")
	case t.Minimum != nil && t.Maximum != nil && *t.Minimum > *t.Maximum:
		return refusef("minimum must not be above maximum")
	case t.Schema != nil && scalar:
		return refusef("schema needs type: JSON or YAML")
	}
	if _, err := patternOf(t.Pattern); err != nil {
		return Refusal{err}
	}
	if t.Schema == nil {
		return nil
	}
	_, err := schemaOf(t.Schema.Raw, meter)
	return err
}
