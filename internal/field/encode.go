package field

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// encode writes a node as compact JSON.
func (d *Document) encode(out *bytes.Buffer, node *yaml.Node, depth int) error {
	if err := d.step(depth, 1); err != nil {
		return err
	}
	err := checkTag(node)
	if err != nil {
		return err
	}
	switch node.Kind {
	case yaml.MappingNode:
		err = d.encodeObject(out, node, depth)
	case yaml.SequenceNode:
		err = d.encodeList(out, node, depth)
	default:
		err = encodeScalar(out, node)
	}
	if err == nil && out.Len() > maxResultBytes {
		return errTooLarge
	}
	return err
}

func (d *Document) encodeObject(out *bytes.Buffer, object *yaml.Node, depth int) error {
	members, err := d.members(object, func(string) bool { return true }, depth)
	if err != nil {
		return err
	}
	out.WriteByte('{')
	for i, m := range members {
		if i > 0 {
			out.WriteByte(',')
		}
		if err := encodeString(out, m.name); err != nil {
			return err
		}
		out.WriteByte(':')
		if err := d.encode(out, m.value, depth+1); err != nil {
			return err
		}
	}
	return out.WriteByte('}')
}

func (d *Document) encodeList(out *bytes.Buffer, list *yaml.Node, depth int) error {
	out.WriteByte('[')
	for i, element := range list.Content {
		if i > 0 {
			out.WriteByte(',')
		}
		if err := d.encode(out, resolve(element), depth+1); err != nil {
			return err
		}
	}
	return out.WriteByte(']')
}

// encodeScalar keeps a number's digits. One that JSON cannot spell, such as 010
// or 0x1F, becomes a string, since YAML's versions disagree on its value.
func encodeScalar(out *bytes.Buffer, node *yaml.Node) error {
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		out.WriteString("null")
	case tag == "!!bool" && slices.Contains([]string{"true", "false"}, strings.ToLower(node.Value)):
		out.WriteString(strings.ToLower(node.Value))
	case (node.Style == 0 || tag == "!!int" || tag == "!!float") && jsonNumber.MatchString(node.Value):
		out.WriteString(node.Value)
	default:
		return encodeString(out, node.Value)
	}
	return nil
}

func encodeString(out *bytes.Buffer, text string) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(text); err != nil {
		return err
	}
	out.Truncate(out.Len() - len("\n"))
	return nil
}
