package valuetype

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/appstate-dev/appstate/internal/field"
)

const (
	maxSchemaBytes = 128 << 10
	// maxSchemaParts bounds the objects and booleans in a schema, since the time to compile it grows
	// with the square of their number. It also bounds how many may apply to one place in a value.
	maxSchemaParts = 4000
	// maxSchemaPatterns bounds the sizes and ranges of all its patterns together.
	maxSchemaPatterns = 30_000
	// costOfCompilingAByte is in nanoseconds.
	costOfCompilingAByte = 1000

	// schemaURL stands for where the schema came from. A relative $ref resolves against it.
	schemaURL = "appstate:///schema"
)

// node is a part of a decoded JSON document, as the schema library takes it.
type node = any

// schema is a JSON Schema that is safe to apply.
type schema struct{ root *jsonschema.Schema }

type schemaText string

// schemaOf returns a [Refusal] if a schema cannot be used.
func schemaOf(text []byte, meter Meter) (*schema, error) {
	if len(text) > maxSchemaBytes {
		return nil, refusef("the schema has %d bytes, and the limit is %d", len(text), maxSchemaBytes)
	}
	key := schemaText(text)
	if _, known := compiled.Get(key); !known {
		if err := meter.spend(time.Duration(len(text)) * costOfCompilingAByte); err != nil {
			return nil, err
		}
	}
	s, err := remember(key, func() (*schema, error) { return compileSchema(text) })
	if err != nil {
		return nil, refusef("the schema %w", err)
	}
	return s, nil
}

// compileSchema returns an error that completes "the schema".
func compileSchema(text []byte) (*schema, error) {
	// This refuses deep nesting, and a name that is given twice.
	text, err := field.FromJSON(text)
	if err != nil {
		return nil, fmt.Errorf("is malformed: %w", err)
	}
	if parts := countParts(gjson.ParseBytes(text)); parts > maxSchemaParts {
		return nil, fmt.Errorf("has %d objects and booleans, and the limit is %d", parts, maxSchemaParts)
	}
	document, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("is malformed: %w", err)
	}
	root, err := compile(document, &jsonschema.Format{Name: "duration", Validate: checkDurationFormat})
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, refersOutside(outside.URL)
	} else if errors.Is(err, errManyPatterns) {
		return nil, err
	} else if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, fmt.Errorf("is no JSON Schema: %s", explain(invalid.Err))
	} else if err != nil {
		return nil, fmt.Errorf("is no JSON Schema: %.300s", strings.ReplaceAll(err.Error(), schemaURL, ""))
	}
	return &schema{root}, checkShape(root)
}

func refersOutside(url string) error {
	return fmt.Errorf("refers to %.200q: copy what it needs into $defs", strings.TrimPrefix(url, "appstate:///"))
}

var errManyPatterns = fmt.Errorf("has patterns of over %d parts in all", maxSchemaPatterns)

func compile(document node, formats ...*jsonschema.Format) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(nil) // the default one reads files
	// The library goes on calling this for values whose format is regex.
	patterns, left := map[string]*pattern{}, maxSchemaPatterns
	defer func() { patterns = nil }()
	compiler.UseRegexpEngine(func(text string) (jsonschema.Regexp, error) {
		if known := patterns[text]; known != nil {
			return known, nil
		} else if patterns != nil && left < 0 {
			return nil, errManyPatterns
		}
		p, err := compilePattern(text)
		if err == nil && patterns != nil {
			patterns[text], left = p, left-p.size-p.ranges
		}
		return p, err
	})
	compiler.AssertFormat()
	for _, f := range formats {
		compiler.RegisterFormat(f)
	}
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(schemaURL)
	if left < 0 {
		return nil, errManyPatterns
	}
	return root, err
}

var isoDuration = sync.OnceValue(func() *jsonschema.Schema {
	s, _ := compile(map[string]node{"format": "duration"}) // this one is valid
	return s
})

// checkDurationFormat takes 30s as well as PT30S.
func checkDurationFormat(value node) error {
	if text, ok := value.(string); ok && isDuration(text) {
		return nil
	}
	return isoDuration().Validate(value)
}

func countParts(value gjson.Result) (parts int) {
	if value.IsObject() || value.IsBool() {
		parts++
	}
	if value.Type == gjson.JSON {
		for _, inner := range value.ForEach {
			parts += countParts(inner)
		}
	}
	return parts
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{3}`)

// decode returns the tree of compact JSON. It refuses a number that the library's exact arithmetic
// would take long over, or fail on.
func decode(text []byte) (node, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err == nil && hasHugeNumber(document) {
		err = errors.New("a number has over 400 digits, or an exponent over 999")
	}
	return document, err
}

func hasHugeNumber(value node) bool {
	switch value := value.(type) {
	case json.Number:
		return len(value) > 400 || hugeExponent.MatchString(string(value))
	case []node:
		return slices.ContainsFunc(value, hasHugeNumber)
	case map[string]node:
		for _, member := range value {
			if hasHugeNumber(member) {
				return true
			}
		}
	}
	return false
}

// check applies the schema to a document in compact JSON.
func (s *schema) check(text []byte, meter Meter) error {
	document, err := decode(text)
	if err != nil {
		return refusef("the schema in spec.types cannot be applied, since %w", err)
	}
	var work estimate
	work.add(s.root, document, 0)
	if err := meter.spend(time.Duration(min(work, maxSteps)) * costOfAStep); err != nil {
		return err
	} else if work > maxSteps {
		return refusef("checking the value against its schema in spec.types takes over %d steps: split the value, or give the schema fewer alternatives", maxSteps)
	}
	if err := s.root.Validate(document); err != nil {
		return refusef("the value does not fit its schema in spec.types: %s", explain(err))
	}
	return nil
}
