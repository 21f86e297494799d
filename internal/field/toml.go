package field

import (
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2/unstable"
	"go.yaml.in/yaml/v3"
)

// parseTOML builds the tree from the library's syntax nodes. Its decoder would turn 1.10
// into a number, and takes time by the square of a table's size.
func parseTOML(text []byte) (*yaml.Node, error) {
	var parser unstable.Parser
	parser.Reset(text)
	b := &tomlBuilder{members: map[tomlName]*yaml.Node{}, defined: map[*yaml.Node]definition{}}
	root := newObject()
	for table := root; parser.NextExpression(); {
		var err error
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			err = b.assign(table, expression, 0)
		} else {
			table, err = b.open(root, expression)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not valid TOML: line %d: %w", lineAt(text, b.offset), err)
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		offset := len(text)
		if len(syntax.Highlight) > 0 {
			offset = int(parser.Range(syntax.Highlight).Offset)
		}
		return nil, fmt.Errorf("it is not valid TOML: line %d: %.200s%s", lineAt(text, offset), syntax.Message, advise(pasteMistakes, text))
	}
	return root, parser.Error()
}

// definition is how a table or an array came about, which decides what may add to it.
type definition int

const (
	// byValue is also that of inline tables and arrays, to which nothing may add.
	byValue definition = iota
	byHeader
	// byLongerHeader is that of a, after [a.b].
	byLongerHeader
	byDottedKey
	byArrayHeader
)

type tomlName struct {
	table *yaml.Node
	name  string
}

type tomlBuilder struct {
	members map[tomlName]*yaml.Node
	defined map[*yaml.Node]definition
	// offset is that of the name that was read last.
	offset int
}

func (b *tomlBuilder) add(table *yaml.Node, name string, value *yaml.Node, how definition) *yaml.Node {
	addMember(table, name, value)
	b.members[tomlName{table, name}] = value
	if how != byValue {
		b.defined[value] = how
	}
	return value
}

// parent follows a dotted key up to its last name, and makes the tables that are missing.
func (b *tomlBuilder) parent(table *yaml.Node, key unstable.Iterator, how definition) (*yaml.Node, string, error) {
	for depth := 0; key.Next() && depth < maxDepth; depth++ {
		name := string(key.Node().Data)
		b.offset = int(key.Node().Raw.Offset)
		switch child := b.members[tomlName{table, name}]; {
		case key.IsLast():
			return table, name, nil
		case child == nil:
			table = b.add(table, name, newObject(), how)
		case b.defined[child] == byValue, how == byDottedKey && b.defined[child] != byDottedKey:
			return nil, "", definedTwice(name)
		case b.defined[child] == byArrayHeader:
			table = child.Content[len(child.Content)-1]
		default:
			table = child
		}
	}
	return nil, "", errTooDeep
}

func definedTwice(name string) error { return fmt.Errorf("%.64q is defined twice", name) }

// open returns the table that a header starts.
func (b *tomlBuilder) open(root *yaml.Node, header *unstable.Node) (*yaml.Node, error) {
	table, name, err := b.parent(root, header.Key(), byLongerHeader)
	if err != nil {
		return nil, err
	}
	child, isArray := b.members[tomlName{table, name}], header.Kind == unstable.ArrayTable
	switch {
	case child == nil && !isArray:
		return b.add(table, name, newObject(), byHeader), nil
	case child == nil:
		child = b.add(table, name, &yaml.Node{Kind: yaml.SequenceNode}, byArrayHeader)
	case !isArray && b.defined[child] == byLongerHeader:
		b.defined[child] = byHeader
		return child, nil
	case !isArray || b.defined[child] != byArrayHeader:
		return nil, definedTwice(name)
	}
	element := newObject()
	child.Content = append(child.Content, element)
	return element, nil
}

func (b *tomlBuilder) assign(table *yaml.Node, pair *unstable.Node, depth int) error {
	table, name, err := b.parent(table, pair.Key(), byDottedKey)
	if err != nil {
		return err
	}
	if b.members[tomlName{table, name}] != nil {
		return definedTwice(name)
	}
	value, err := b.value(pair.Value(), depth)
	if err == nil {
		b.add(table, name, value, byValue)
	}
	return err
}

func (b *tomlBuilder) value(source *unstable.Node, depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch children := source.Children(); source.Kind {
	case unstable.String:
		return newString(string(source.Data)), nil
	case unstable.Array:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for children.Next() {
			element, err := b.value(children.Node(), depth+1)
			if err != nil {
				return nil, err
			}
			list.Content = append(list.Content, element)
		}
		return list, nil
	case unstable.InlineTable:
		table := newObject()
		for children.Next() {
			if err := b.assign(table, children.Node(), depth+1); err != nil {
				return nil, err
			}
		}
		return table, nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(source.Data)}, nil
}
