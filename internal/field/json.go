package field

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/pretty"
	"github.com/titanous/json5"
	"go.yaml.in/yaml/v3"
)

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

// maxJSON5Brackets bounds the library's recursion.
const maxJSON5Brackets = 10_000

// parseJSON5 sorts the names of each object, since the library does not keep their order.
func parseJSON5(text []byte) (*yaml.Node, error) {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxJSON5Brackets {
		return nil, fmt.Errorf("JSON5 is read only up to %d opening brackets", maxJSON5Brackets)
	} else if len(bytes.TrimSpace(pretty.Spec(text))) == 0 {
		return nil, nil
	}
	// The newline ends a last comment.
	decoder := json5.NewDecoder(io.MultiReader(bytes.NewReader(text), strings.NewReader("\n")))
	decoder.UseNumber()
	var value any
	err := cmp.Or(json5.Unmarshal(append(slices.Clip(text), '\n'), new(json5.RawMessage)), decoder.Decode(&value))
	if syntax, ok := errors.AsType[*json5.SyntaxError](err); ok {
		return nil, fmt.Errorf("it is not valid JSON5: line %d: %w%s", lineAt(text, min(max(int(syntax.Offset)-1, 0), len(text))), err, advise(pasteMistakes, text))
	} else if err != nil {
		return nil, fmt.Errorf("it is not valid JSON5: %w", err)
	}
	return json5Node(value), nil
}

func json5Node(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		object := newObject()
		for _, name := range slices.Sorted(maps.Keys(value)) {
			addMember(object, name, json5Node(value[name]))
		}
		return object
	case []any:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, element := range value {
			list.Content = append(list.Content, json5Node(element))
		}
		return list
	case float64: // the library spells out only finite numbers
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strings.NewReplacer("+Inf", "Infinity", "Inf", "Infinity").Replace(fmt.Sprint(value))}
	}
	return jsonNode(value)
}
