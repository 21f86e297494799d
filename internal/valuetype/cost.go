package valuetype

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The schema library cannot be stopped once it has begun. So this file works out beforehand how
// much it may have to do, as if every alternative were tried.

type subschema = *jsonschema.Schema

// present drops the nil ones, and what is a boolean or a list of names in the same field.
func present(candidates ...node) (schemas []subschema) {
	for _, c := range candidates {
		switch c := c.(type) {
		case subschema:
			if c != nil {
				schemas = append(schemas, c)
			}
		case []subschema:
			schemas = append(schemas, c...)
		}
	}
	return schemas
}

// alongside returns the schemas that may apply to the same value as s.
func alongside(s subschema) []subschema {
	schemas := present(s.Ref, s.Not, s.If, s.Then, s.Else)
	schemas = append(append(append(schemas, s.AllOf...), s.AnyOf...), s.OneOf...)
	for _, dependent := range s.DependentSchemas {
		schemas = append(schemas, dependent)
	}
	for _, dependent := range s.Dependencies {
		schemas = append(schemas, present(dependent)...)
	}
	return schemas
}

// beneath returns the schemas that may apply to the parts of a value.
func beneath(s subschema) []subschema {
	return present(slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)),
		s.PropertyNames, s.AdditionalProperties, s.UnevaluatedProperties,
		s.PrefixItems, s.Items, s.Items2020, s.AdditionalItems, s.Contains, s.UnevaluatedItems)
}

var errEndless = errors.New("refers to itself without end")

// checkShape refuses a schema whose cost [estimate] could not bound, or that is too costly for any
// value. Its error completes "the schema".
func checkShape(root subschema) error {
	// sizes has how many schemas apply to a value through each one. It is zero while that is being counted.
	sizes := map[subschema]int{}
	queue := []subschema{root}
	var measure func(s subschema) (int, error)
	measure = func(s subschema) (int, error) {
		switch size, seen := sizes[s]; {
		case seen && size == 0:
			return 0, errEndless
		case seen:
			return size, nil
		case !strings.HasPrefix(s.Location, schemaURL+"#"):
			return 0, refersOutside(s.Location)
		case s.DynamicRef != nil || s.RecursiveRef != nil:
			return 0, errors.New("has a $dynamicRef or a $recursiveRef: use $ref")
		}
		sizes[s], queue = 0, append(queue, beneath(s)...)
		total := 1
		for _, inner := range alongside(s) {
			size, err := measure(inner)
			if err != nil {
				return 0, err
			} else if total += size; total > maxSchemaParts {
				return 0, fmt.Errorf("applies over %d subschemas to one value, with its references written out", maxSchemaParts)
			}
		}
		sizes[s] = total
		return total, nil
	}
	for i := 0; i < len(queue); i++ {
		if _, err := measure(queue[i]); err != nil {
			return err
		}
	}
	return nil
}

// estimate counts steps. It stops soon after it has passed maxSteps.
type estimate int

const (
	bytesInAStep = 64
	// stepsOfARegex is for compiling a value whose format is regex.
	stepsOfARegex = maxPatternSize / 10
	// comparisonsForUnique is the most times that uniqueItems looks at one item.
	comparisonsForUnique = 10
)

// add counts the work of applying a schema, which may be nil, to a value.
func (e *estimate) add(s subschema, value node, depth int) {
	if s == nil || *e > maxSteps {
		return
	}
	// Each fault copies the path to its place.
	*e += estimate(1 + depth/8 + namesIn(s)/8)
	if s.Const != nil {
		e.addSize(*s.Const, 1)
	}
	if s.Enum != nil {
		e.addSize(s.Enum.Values, 1)
	}
	for _, inner := range alongside(s) {
		e.add(inner, value, depth)
	}
	switch value := value.(type) {
	case json.Number:
		if s.Minimum != nil || s.Maximum != nil || s.ExclusiveMinimum != nil || s.ExclusiveMaximum != nil || s.MultipleOf != nil {
			e.addSize(value, 1)
		}
	case string:
		e.addString(s, value)
	case []node:
		e.addList(s, value, depth+1)
	case map[string]node:
		e.addObject(s, value, depth+1)
	}
}

// namesIn counts the names that a schema looks for in an object.
func namesIn(s subschema) int {
	names := len(s.Required) + len(s.Dependencies) + len(s.DependentRequired) + len(s.DependentSchemas)
	for _, required := range s.DependentRequired {
		names += len(required)
	}
	for _, dependency := range s.Dependencies {
		required, _ := dependency.([]string)
		names += len(required)
	}
	return names
}

func (e *estimate) addString(s subschema, text string) {
	*e += estimate(len(text) / bytesInAStep)
	if s.Pattern != nil {
		*e += estimate(s.Pattern.(*pattern).steps(text))
	}
	if s.Format != nil && s.Format.Name == "regex" {
		*e += estimate(stepsOfARegex + 100*len(text))
	}
}

func (e *estimate) addList(s subschema, list []node, depth int) {
	if *e += estimate(len(list) / 8); s.UniqueItems {
		e.addSize(list, comparisonsForUnique)
	}
	first, forAll := s.PrefixItems, present(s.Items2020, s.AdditionalItems, s.Contains, s.UnevaluatedItems)
	if tuple, ok := s.Items.([]subschema); ok {
		first = tuple
	} else {
		forAll = append(forAll, present(s.Items)...)
	}
	for i, item := range list {
		if i < len(first) {
			e.add(first[i], item, depth)
		}
		for _, inner := range forAll {
			e.add(inner, item, depth)
		}
	}
}

func (e *estimate) addObject(s subschema, object map[string]node, depth int) {
	*e += estimate(len(object) / 8)
	forOthers := present(s.AdditionalProperties, s.UnevaluatedProperties)
	for name, member := range object {
		if *e > maxSteps {
			return
		}
		e.add(s.PropertyNames, name, depth)
		if named := s.Properties[name]; named != nil {
			e.add(named, member, depth)
		} else {
			for _, inner := range forOthers {
				e.add(inner, member, depth)
			}
		}
		for p, inner := range s.PatternProperties {
			if *e += estimate(p.(*pattern).steps(name)); *e <= maxSteps && p.MatchString(name) {
				e.add(inner, member, depth)
			}
		}
	}
}

// addSize counts the work of comparing a value some times.
func (e *estimate) addSize(value node, times int) {
	if *e > maxSteps {
		return
	}
	switch value := value.(type) {
	case string:
		*e += estimate(times * len(value) / bytesInAStep)
	case []node:
		*e += estimate(times * (1 + len(value)/16))
		for _, item := range value {
			e.addSize(item, times)
		}
	case map[string]node:
		*e += estimate(times * (1 + len(value)/16))
		for _, member := range value {
			e.addSize(member, times)
		}
	case json.Number:
		// Numbers are compared as exact fractions, which an exponent makes long.
		if *e += estimate(times * (1 + len(value)/16)); strings.ContainsAny(string(value), "eE") {
			*e += estimate(times * 10)
		}
	default:
		*e += estimate(times)
	}
}
