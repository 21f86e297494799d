package valuetype

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// maxExplained is how many of a value's faults one message lists.
const maxExplained = 3

var (
	english     = message.NewPrinter(language.English)
	escapeToken = strings.NewReplacer("~", "~0", "/", "~1")
)

// explain returns the places and the rules in an error of the schema library.
func explain(err error) string {
	top, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err.Error()
	}
	faults := leaves(top, nil)
	// The library finds them in no fixed order.
	slices.SortFunc(faults, func(a, b *jsonschema.ValidationError) int {
		return cmp.Or(slices.Compare(a.InstanceLocation, b.InstanceLocation), cmp.Compare(a.SchemaURL, b.SchemaURL),
			slices.Compare(a.ErrorKind.KeywordPath(), b.ErrorKind.KeywordPath()))
	})
	var lines []string
	for _, fault := range faults[:min(len(faults), maxExplained)] {
		lines = append(lines, fmt.Sprintf("at %s, %.200s", place(fault.InstanceLocation), rule(fault.ErrorKind)))
	}
	if lines = slices.Compact(lines); len(faults) > maxExplained {
		lines = append(lines, fmt.Sprintf("and %d more", len(faults)-maxExplained))
	}
	return strings.Join(lines, "; ")
}

// leaves appends the errors that say what is wrong, and not merely that something beneath them is.
func leaves(err *jsonschema.ValidationError, found []*jsonschema.ValidationError) []*jsonschema.ValidationError {
	switch err.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
	case *kind.AnyOf, *kind.OneOf:
		// Where one alternative gets further into the value than the rest, it is the one that was meant.
		var deeper []*jsonschema.ValidationError
		for _, cause := range err.Causes {
			if faults := leaves(cause, nil); !slices.ContainsFunc(faults, func(f *jsonschema.ValidationError) bool {
				return len(f.InstanceLocation) == len(err.InstanceLocation)
			}) {
				if deeper != nil {
					return append(found, err)
				}
				deeper = faults
			}
		}
		if deeper == nil {
			return append(found, err)
		}
		return append(found, deeper...)
	default:
		return append(found, err)
	}
	for _, cause := range err.Causes {
		found = leaves(cause, found)
	}
	return found
}

func place(tokens []string) string {
	if len(tokens) == 0 {
		return "the top"
	}
	var pointer strings.Builder
	for _, token := range tokens {
		pointer.WriteString("/" + escapeToken.Replace(token))
	}
	return fmt.Sprintf("%.100q", pointer.String())
}

// rule uses the library's own words only where they hold no value.
func rule(fault jsonschema.ErrorKind) string {
	keyword := strings.Join(fault.KeywordPath(), " ")
	switch k := fault.(type) {
	case *kind.Format:
		return "format: want " + k.Want
	case *kind.Pattern:
		return "pattern: want a match of " + k.Want
	case *kind.Minimum:
		return "minimum: want at least " + decimalOf(k.Want)
	case *kind.Maximum:
		return "maximum: want at most " + decimalOf(k.Want)
	case *kind.ExclusiveMinimum:
		return "exclusiveMinimum: want more than " + decimalOf(k.Want)
	case *kind.ExclusiveMaximum:
		return "exclusiveMaximum: want less than " + decimalOf(k.Want)
	case *kind.MultipleOf:
		return "multipleOf: want a multiple of " + decimalOf(k.Want)
	case *kind.FalseSchema:
		return "nothing is allowed"
	case *kind.Not:
		return "not: the value fits what is forbidden"
	case *kind.AnyOf:
		return "anyOf: no alternative fits"
	case *kind.OneOf:
		return "oneOf: want exactly one alternative to fit"
	case *kind.AdditionalProperties:
		slices.Sort(k.Properties)
	case *kind.Type, *kind.Enum, *kind.Const, *kind.Required, *kind.Dependency, *kind.DependentRequired, *kind.PropertyNames,
		*kind.MinProperties, *kind.MaxProperties, *kind.MinItems, *kind.MaxItems, *kind.AdditionalItems, *kind.UniqueItems,
		*kind.Contains, *kind.MinContains, *kind.MaxContains, *kind.MinLength, *kind.MaxLength:
	default:
		return keyword + ": not met"
	}
	return keyword + ": " + strings.TrimPrefix(fault.LocalizedString(english), keyword+": ")
}

func decimalOf(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
