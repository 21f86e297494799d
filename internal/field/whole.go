package field

import (
	"bytes"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// FromYAML returns one YAML document as compact JSON. Unlike a field's source, it may be a scalar.
func FromYAML(value []byte) ([]byte, error) {
	text, err := decode(value)
	if err != nil {
		return nil, err
	}
	root, err := Syntax{Format: v1alpha1.ItemFormatYAML}.parse(text)
	if err != nil {
		return nil, err
	} else if root == nil {
		return []byte("null"), nil
	}
	var out bytes.Buffer
	err = (&Document{root: root}).encode(&out, root, 0)
	return out.Bytes(), err
}

// FromJSON is [FromYAML] for strict JSON. It builds no tree, since a write waits for it.
func FromJSON(value []byte) ([]byte, error) {
	text, err := decode(value)
	if err == nil {
		err = checkJSON(text)
	}
	if err != nil {
		return nil, err
	}
	if text = pretty.UglyInPlace(text); len(text) > maxResultBytes {
		return nil, errTooLarge
	}
	return text, checkMembers(gjson.ParseBytes(text), 0, new(int))
}

// checkMembers applies the limits of a tree to valid JSON, and refuses a name that one object gives twice.
func checkMembers(value gjson.Result, depth int, nodes *int) error {
	if *nodes++; *nodes > maxJSONNodes {
		return errTooManyNodes
	} else if depth > maxDepth {
		return errTooDeep
	} else if value.Type != gjson.JSON {
		return nil
	}
	var err error
	seen := map[string]bool{}
	value.ForEach(func(name, member gjson.Result) bool {
		if name.Type == gjson.String {
			if *nodes++; seen[name.Str] {
				err = givenTwice(name.Str)
				return false
			}
			seen[name.Str] = true
		}
		err = checkMembers(member, depth+1, nodes)
		return err == nil
	})
	return err
}
