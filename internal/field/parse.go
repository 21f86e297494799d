// Package field reads one field, named by a JSON Pointer, out of a value in JSON, JSON5, YAML,
// TOML, Java's properties or INI. A scalar comes out as it was written, never by way of a
// number or a boolean. Time and memory are bounded, whatever the value.
package field

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/pretty"
	"go.yaml.in/yaml/v3"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/textfile"
)

const (
	// maxYAMLBytes stands in for maxJSONNodes in all other formats, since their
	// parsers cannot be stopped halfway.
	maxYAMLBytes = 256 << 10
	maxJSONNodes = 200_000
	maxDepth     = 100
	// maxSteps bounds the nodes that one read visits.
	maxSteps       = 5_000_000
	maxResultBytes = 1 << 20
)

var (
	errTooDeep      = fmt.Errorf("it nests deeper than %d levels", maxDepth)
	errTooManyNodes = fmt.Errorf("it has more than %d names and values", maxJSONNodes)
	errTooLarge     = errors.New("it is over 1 MiB as JSON")
)

func givenTwice(name string) error { return fmt.Errorf("one object has the name %.64q twice", name) }

// meantAsJSON matches the start of text that must not get a second chance as
// YAML, which would take a comment or a forgotten quote for part of a value.
var meantAsJSON = regexp.MustCompile(`^\s*(([\[{]\s*)+"|([\[{]\s*)*/[/*])`)

// Document is a parsed value. It is not safe for concurrent use.
type Document struct {
	root *yaml.Node // nil if the value is empty
	// folds has, for the first levels of names, what makes two names the same. nil is equality.
	folds []func(string) string
	// rivals takes the place of root if the value can be read in several ways.
	rivals *rivals
	steps  int
}

// Parse reads a value in UTF-8 or, after a byte-order mark, in UTF-16. It must hold an
// object, a list or nothing.
func (s Syntax) Parse(value []byte) (*Document, error) {
	if s.Document > 0 && s.Format != v1alpha1.ItemFormatYAML && s.Format != v1alpha1.ItemFormatProperties {
		return nil, fmt.Errorf("it is read as %s, which has no documents: remove the item's document, or set its format", s.Format)
	}
	if _, isDialect := dialects[s.Format]; isDialect || s.Format == v1alpha1.ItemFormatINI || s.Format == v1alpha1.ItemFormatProperties {
		return s.parseLines(value)
	}
	text, err := decode(value)
	if err != nil {
		return nil, err
	}
	root, err := s.parse(text)
	switch {
	case errors.As(err, new(secondDocument)):
		return nil, fmt.Errorf("%w: pick one with the item's document", err)
	case err != nil:
		return nil, err
	case root == nil || isNull(root):
		return &Document{}, nil
	case root.Kind == yaml.ScalarNode && checkTag(root) == nil:
		return nil, errors.New("it is plain text, not a JSON or YAML object or list: for TOML, Properties or INI, set the item's format")
	}
	return &Document{root: root}, nil
}

// parseLines reads the formats in which a faulty line spoils only its own field.
func (s Syntax) parseLines(value []byte) (*Document, error) {
	text, err := textfile.DecodeLeniently(value)
	if err != nil {
		return nil, fmt.Errorf("it is not text: save it as UTF-8 (%w)", err)
	} else if text = lineEnds.Replace(text); len(text) > maxYAMLBytes {
		return nil, tooLongFor(s.Format)
	}
	lines := strings.Split(text, "\n")
	if s.Format == v1alpha1.ItemFormatProperties {
		return parseProperties(lines, s.Document)
	}
	return parseINI(lines, s.Format)
}

func tooLongFor(format v1alpha1.ItemFormat) error {
	return fmt.Errorf("%s is read only up to %d KiB", format, maxYAMLBytes>>10)
}

func decode(value []byte) ([]byte, error) {
	text, err := textfile.Decode(value)
	if err != nil {
		return nil, fmt.Errorf("it is not text: save it as UTF-8 (%w)", err)
	}
	return []byte(text), nil
}

// lineEnds makes a value that spans lines the same, however its file was saved.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

var otherParsers = map[v1alpha1.ItemFormat]func([]byte) (*yaml.Node, error){v1alpha1.ItemFormatTOML: parseTOML, v1alpha1.ItemFormatJSON5: parseJSON5}

func (s Syntax) parse(text []byte) (*yaml.Node, error) {
	switch s.Format {
	case "", v1alpha1.ItemFormatYAML:
		if s.Document <= 1 && json.Valid(text) || s.Format == "" && meantAsJSON.Match(text) {
			return parseJSON(text)
		}
		return parseYAML(text, s.Document)
	case v1alpha1.ItemFormatJSON:
		// Spec blanks out comments and trailing commas, so lines keep their numbers.
		if text = pretty.Spec([]byte(lineEnds.Replace(string(text)))); len(bytes.TrimSpace(text)) == 0 {
			return nil, nil
		}
		return parseJSON(text)
	}
	parse := otherParsers[s.Format]
	if parse == nil {
		return nil, fmt.Errorf("this controller does not know the format %.20q: upgrade it", s.Format)
	}
	if text = []byte(lineEnds.Replace(string(text))); len(text) > maxYAMLBytes {
		return nil, tooLongFor(s.Format)
	}
	return parse(text)
}

// Every format is read into YAML's tree, which keeps the order of names and the text of scalars.
func newObject() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

func newString(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
}

func addMember(object *yaml.Node, name string, value *yaml.Node) {
	object.Content = append(object.Content, newString(name), value)
}

// Nodes returns the number of names and values, to which the document's memory is proportional.
func (d *Document) Nodes() (count int) {
	if d.rivals != nil {
		for _, r := range d.rivals.readings {
			count += r.Nodes()
		}
	} else if d.root != nil {
		count = countNodes(d.root)
	}
	return count
}

func countNodes(node *yaml.Node) int {
	count := 1
	for _, child := range node.Content {
		count += countNodes(child)
	}
	return count
}

// Steps returns how many nodes the last call of Get visited.
func (d *Document) Steps() int { return d.steps }

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}
