// Package field reads one field, named by a JSON Pointer, out of a value in JSON, YAML,
// TOML, Java's properties or INI. A scalar comes out as it was written, never by way of a
// number or a boolean. Time and memory are bounded, whatever the value.
package field

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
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

// tagDirective matches %TAG at the start of what YAML takes for a line. The parser
// copies its prefix into every node that uses it, which can take gigabytes.
var tagDirective = regexp.MustCompile(`(^|[\r\n\x{85}\x{2028}\x{2029}\x{feff}])%TAG[ \t]`)

// version12 matches a leading %YAML 1.2. The parser reads such a document, but accepts only 1.1 there.
var version12 = regexp.MustCompile(`^((?:\s|#.*\n)*%YAML[ \t]+1\.)2`)

// unsaid matches what to leave out of the YAML parser's errors. An anchor may be a password that starts with a star.
var unsaid = regexp.MustCompile(`^yaml: |(anchor) '.*'`)

// Document is a parsed value. It is not safe for concurrent use.
type Document struct {
	root  *yaml.Node // nil if the value is empty
	steps int
}

// Syntax says how to read a value. The zero value is strict JSON, or else one YAML document.
type Syntax struct {
	Format v1alpha1.ItemFormat
	// Document counts YAML documents from 1. At 0 there must be only one.
	Document int
}

var formatOfExtension = map[string]v1alpha1.ItemFormat{
	".toml": v1alpha1.ItemFormatTOML, ".properties": v1alpha1.ItemFormatProperties, ".ini": v1alpha1.ItemFormatINI,
}

// SyntaxOf returns the syntax that an item states, or that its key's name implies.
func SyntaxOf(item v1alpha1.ProjectionItem) Syntax {
	switch {
	case item.Document != nil:
		return Syntax{Format: v1alpha1.ItemFormatYAML, Document: int(*item.Document) + 1}
	case item.Format != "":
		return Syntax{Format: item.Format}
	}
	return Syntax{Format: formatOfExtension[strings.ToLower(path.Ext(item.Key))]}
}

// Parse reads a value in UTF-8 or, after a byte-order mark, in UTF-16. It must hold an
// object, a list or nothing.
func (s Syntax) Parse(value []byte) (*Document, error) {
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

func decode(value []byte) ([]byte, error) {
	text, err := textfile.Decode(value)
	if err != nil {
		return nil, fmt.Errorf("it is not text: save it as UTF-8 (%w)", err)
	}
	return []byte(text), nil
}

// secondDocument is the line at which one starts, where only one is expected.
type secondDocument int

func (line secondDocument) Error() string {
	return fmt.Sprintf("a second YAML document starts at line %d", int(line))
}

// lineEnds makes a value that spans lines the same, however its file was saved.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

var lineParsers = map[v1alpha1.ItemFormat]func([]byte) (*yaml.Node, error){
	v1alpha1.ItemFormatTOML: parseTOML, v1alpha1.ItemFormatProperties: parseProperties, v1alpha1.ItemFormatINI: parseINI,
}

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
	parse := lineParsers[s.Format]
	if parse == nil {
		return nil, fmt.Errorf("this controller does not know the format %.20q: upgrade it", s.Format)
	}
	if text = []byte(lineEnds.Replace(string(text))); len(text) > maxYAMLBytes {
		return nil, fmt.Errorf("%s is read only up to %d KiB", s.Format, maxYAMLBytes>>10)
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
func (d *Document) Nodes() int {
	if d.root == nil {
		return 0
	}
	return countNodes(d.root)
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

// parseYAML returns the document that wanted counts, as in Syntax, or nil.
func parseYAML(text []byte, wanted int) (*yaml.Node, error) {
	if len(text) > maxYAMLBytes {
		return nil, fmt.Errorf("it is not JSON, and YAML is read only up to %d KiB", maxYAMLBytes>>10)
	}
	if at := tagDirective.FindIndex(text); at != nil {
		return nil, fmt.Errorf("line %d is a %%TAG directive: remove it, or write its tags in full", lineAt(text, at[1]))
	}
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(version12.ReplaceAll(text, []byte("${1}1"))))
	for count := 0; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("it is not valid YAML: %.200s%s", unsaid.ReplaceAllString(err.Error(), "$1"), advise(yamlMistakes, text))
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil && wanted == 0:
			return nil, secondDocument(document.Line)
		default:
			if count++; count == max(wanted, 1) {
				root = document.Content[0]
				if err := checkNames(root); err != nil {
					return nil, err
				}
			}
		}
	}
}

// parseJSON builds the tree that parseYAML would. The YAML parser cannot do it:
// it refuses some valid JSON, such as surrogate pairs and long keys.
func parseJSON(text []byte) (*yaml.Node, error) {
	if err := checkJSON(text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	top := &yaml.Node{}
	open := []*yaml.Node{top}
	for nodes := 0; nodes <= maxJSONNodes; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return top.Content[0], nil
		}
		if err != nil {
			return nil, fmt.Errorf("it is not valid JSON: %w", err)
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node, parent := jsonNode(token), open[len(open)-1]
		parent.Content = append(parent.Content, node)
		nodes++
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return nil, errTooManyNodes
}

func checkJSON(text []byte) error {
	if json.Valid(text) {
		return nil
	}
	var syntax *json.SyntaxError
	err := json.Unmarshal(text, new(json.RawMessage))
	if !errors.As(err, &syntax) {
		return err
	}
	read := text[:syntax.Offset]
	return fmt.Errorf("it is not valid JSON: line %d: %w%s", lineAt(read, max(0, len(read)-1)), err, advise(jsonMistakes, read))
}

func jsonNode(token json.Token) *yaml.Node {
	switch token {
	case json.Delim('{'):
		return newObject()
	case json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	if text, ok := token.(string); ok {
		return newString(text)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
}
