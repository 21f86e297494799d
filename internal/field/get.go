package field

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/appstate-dev/appstate/internal/textfile"
)

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

// Get returns the field that a JSON Pointer names: a scalar as it was written,
// without its quotes, and an object or a list as compact JSON. It follows YAML's
// aliases and merge keys. A name that its object gives twice is an error, and so is a
// tag on the way to the field or within it, apart from YAML's core ones.
func (d *Document) Get(pointer string) (value []byte, found bool, err error) {
	if d.steps = 0; d.rivals != nil {
		return d.agreed(pointer)
	}
	names := strings.Split(pointer, "/")
	if names[0] != "" {
		return nil, false, errors.New(`a JSON Pointer starts with "/"`)
	}
	node := d.root
	for level, name := range names[1:] {
		if node == nil {
			break
		}
		if node, err = d.child(node, unescape.Replace(name), level); err != nil {
			return nil, false, err
		}
	}
	if node == nil {
		return nil, false, nil
	}
	if err := checkTag(node); err != nil {
		return nil, false, err
	}
	if node.Kind == yaml.ScalarNode {
		return []byte(node.Value), true, nil
	}
	var out bytes.Buffer
	if err := d.encode(&out, node, 0); err != nil {
		return nil, false, err
	}
	return out.Bytes(), true, nil
}

// child returns nil if there is none of that name.
func (d *Document) child(node *yaml.Node, name string, level int) (*yaml.Node, error) {
	if err := checkTag(node); err != nil {
		return nil, err
	}
	switch node.Kind {
	case yaml.SequenceNode:
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(node.Content) && strconv.Itoa(i) == name {
			return resolve(node.Content[i]), nil
		}
	case yaml.MappingNode:
		wanted := func(n string) bool { return n == name }
		if level < len(d.folds) && d.folds[level] != nil {
			fold := d.folds[level]
			folded := fold(name)
			wanted = func(n string) bool { return fold(n) == folded }
		}
		members, err := d.members(node, wanted, 0)
		if err != nil || len(members) == 0 {
			return nil, err
		}
		return members[0].value, nil
	}
	return nil, nil
}

type member struct {
	name  string
	value *yaml.Node
}

// members returns the wanted members of an object: its own in their order, then
// those that it merges in and does not override.
func (d *Document) members(object *yaml.Node, wanted func(string) bool, depth int) ([]member, error) {
	if err := d.step(depth, 1+len(object.Content)/2); err != nil {
		return nil, err
	}
	var members []member
	var merged []*yaml.Node
	seen := map[string]bool{}
	for i := 0; i+1 < len(object.Content); i += 2 {
		key, value := resolve(object.Content[i]), resolve(object.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("the name at line %d is an object or a list: quote it", key.Line)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode && checkTag(value) == nil:
			if err := d.step(depth, len(value.Content)); err != nil {
				return nil, err
			}
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !wanted(key.Value):
		case checkTag(key) != nil:
			return nil, checkTag(key)
		case seen[key.Value]:
			return nil, givenTwice(key.Value)
		default:
			// Hashing a long name is work too, and an alias can repeat it.
			d.steps += len(key.Value) / 64
			seen[key.Value] = true
			members = append(members, member{key.Value, value})
		}
		if err := d.step(depth, 0); err != nil {
			return nil, err
		}
	}
	for _, source := range merged {
		source = resolve(source)
		if err := checkTag(source); err != nil {
			return nil, err
		}
		if source.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("<< merges something at line %d that is not an object", source.Line)
		}
		inherited, err := d.members(source, wanted, depth+1)
		if err != nil {
			return nil, err
		}
		for _, m := range inherited {
			d.steps += 1 + len(m.name)/64
			if !seen[m.name] {
				seen[m.name] = true
				members = append(members, m)
			}
		}
	}
	return members, nil
}

// tagUnreadable marks a scalar whose text says why it cannot be read. It has a line if that is in another encoding.
const tagUnreadable = "\xffunreadable"

func newUnreadable(cause error) *yaml.Node {
	line, _ := errors.AsType[textfile.NotUTF8](cause)
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tagUnreadable, Value: cause.Error(), Line: int(line)}
}

// checkTag refuses a node whose text is not its value, such as "!secret db_password".
func checkTag(node *yaml.Node) error {
	switch node.Tag {
	case "", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq", "!!merge":
		return nil
	case tagUnreadable:
		if node.Line > 0 {
			return textfile.NotUTF8(node.Line)
		}
		return errors.New(node.Value)
	}
	return fmt.Errorf("line %d has a tag, which is not resolved here: write the value itself, in quotes if a ! starts it", node.Line)
}

// step counts visited nodes against the limits, since aliases can make a small tree endless.
func (d *Document) step(depth, nodes int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if d.steps += nodes; d.steps > maxSteps {
		return fmt.Errorf("reading the field takes more than %d steps: use fewer aliases, or split it", maxSteps)
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
