package valuetype

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/field"
	"github.com/appstate-dev/appstate/internal/textfile"
)

// The limits of scalars keep them clear of overflow, on which the API server could not name the key.
const (
	maxScalarLength = 64
	maxDuration     = 9e9 * time.Second
)

const (
	// maxDocumentBytes bounds a JSON or YAML value as it is stored.
	maxDocumentBytes = 2 << 20
	// maxSteps bounds the work of one pattern or schema on one value.
	maxSteps = 500_000
)

var decimal = regexp.MustCompile(`^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?$`)

// scalars has the check of each type that is no document. It returns the value as JSON, or nil for a string.
var scalars = map[v1alpha1.ValueType]func(t v1alpha1.KeyType, value string) ([]byte, error){
	"": parseString, v1alpha1.ValueTypeString: parseString,
	v1alpha1.ValueTypeInteger: parseInteger, v1alpha1.ValueTypeNumber: parseNumber,
	v1alpha1.ValueTypeBoolean: parseBoolean, v1alpha1.ValueTypeDuration: parseDuration,
}

var documents = map[v1alpha1.ValueType]func(value []byte) ([]byte, error){
	v1alpha1.ValueTypeJSON: field.FromJSON, v1alpha1.ValueTypeYAML: field.FromYAML,
}

// trim returns a value without its final newline, as echo and editors leave one, if its type is a scalar but String.
func trim(t v1alpha1.ValueType, value string) string {
	if t == "" || t == v1alpha1.ValueTypeString || scalars[t] == nil {
		return value
	}
	return textfile.TrimNewline(value)
}

// checkText applies enum and pattern.
func checkText(t v1alpha1.KeyType, value string, meter Meter) error {
	if value = trim(t.Type, value); t.Enum != nil && !slices.Contains(t.Enum, value) {
		return refusef("spec.types allows only %q", t.Enum)
	}
	if t.Pattern == "" {
		return nil
	}
	p, err := patternOf(t.Pattern)
	if err != nil {
		return refusef("spec.types cannot be used: %w", err)
	}
	steps := p.steps(value)
	if steps > maxSteps {
		return refusef("the value is too long to check against the pattern %s", t.Pattern)
	} else if err := meter.spend(time.Duration(steps) * costOfAStep); err != nil {
		return err
	}
	if !utf8.ValidString(value) || !p.MatchString(value) {
		return refusef("spec.types allows only text that matches %s", t.Pattern)
	}
	return nil
}

// parse applies type, and the rules that go with it. It returns the value as JSON, or nil for a string.
func parse(t v1alpha1.KeyType, value string, meter Meter) ([]byte, error) {
	if parseScalar := scalars[t.Type]; parseScalar != nil {
		return parseScalar(t, trim(t.Type, value))
	}
	switch {
	case documents[t.Type] == nil:
		return nil, refusef("this program does not know the type %.20q in spec.types: upgrade it", t.Type)
	case len(value) > maxDocumentBytes:
		return nil, refusef("spec.types allows a document of at most %d MiB", maxDocumentBytes>>20)
	}
	if err := meter.spend(time.Duration(len(value)) * costOfParsingAByte); err != nil {
		return nil, err
	}
	encoded, err := documents[t.Type]([]byte(value))
	if err != nil {
		return nil, refusef("spec.types allows only %s, and %w", t.Type, err)
	} else if t.Schema == nil {
		return encoded, nil
	}
	s, err := schemaOf(t.Schema.Raw, meter)
	if errors.As(err, new(Refusal)) {
		return nil, refusef("spec.types cannot be used: %w", err)
	} else if err != nil {
		return nil, err
	}
	return encoded, s.check(encoded, meter)
}

func parseString(v1alpha1.KeyType, string) ([]byte, error) { return nil, nil }

func parseBoolean(_ v1alpha1.KeyType, value string) ([]byte, error) {
	if value != "true" && value != "false" {
		return nil, refusef("spec.types allows only true or false")
	}
	return []byte(value), nil
}

func parseInteger(t v1alpha1.KeyType, value string) ([]byte, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return nil, refusef("spec.types allows only a decimal 64-bit integer")
	}
	return strconv.AppendInt(nil, n, 10), checkBounds(t, n)
}

func parseNumber(t v1alpha1.KeyType, value string) ([]byte, error) {
	if len(value) > maxScalarLength || !decimal.MatchString(value) {
		return nil, refusef("spec.types allows only a decimal number, such as 0.5")
	}
	n, _ := strconv.ParseFloat(value, 64) // the form and the length rule out an error
	if !json.Valid([]byte(value)) {
		value = strconv.FormatFloat(n, 'g', -1, 64)
	}
	return []byte(value), checkBounds(t, n)
}

func checkBounds[N int64 | float64](t v1alpha1.KeyType, n N) error {
	switch {
	case t.Minimum != nil && n < N(*t.Minimum):
		return refusef("spec.types sets a minimum of %d", *t.Minimum)
	case t.Maximum != nil && n > N(*t.Maximum):
		return refusef("spec.types sets a maximum of %d", *t.Maximum)
	}
	return nil
}

func parseDuration(_ v1alpha1.KeyType, value string) ([]byte, error) {
	if !isDuration(value) {
		return nil, refusef("spec.types allows only a duration, such as 30s or 1h30m")
	}
	return nil, nil
}

func isDuration(text string) bool {
	d, err := time.ParseDuration(text)
	return err == nil && len(text) <= maxScalarLength && d.Abs() < maxDuration
}
