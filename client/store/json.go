package store

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Encode(value T) ([]byte, error) { return json.Marshal(value) }

func (jsonCodec[T]) Decode(data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

// known returns what is left of some JSON after its way through a T, or nil if a T cannot hold it.
func (c jsonCodec[T]) known(data []byte) []byte {
	value, err := c.Decode(data)
	if err != nil {
		return nil
	}
	data, _ = c.Encode(value)
	return data
}

// keepUnknown returns next, with the members of stored that T lacks.
func (c jsonCodec[T]) keepUnknown(stored, next []byte) []byte {
	known := c.known(stored)
	if known == nil || bytes.Equal(known, stored) {
		return next
	}
	merged := mergeJSON(gjson.ParseBytes(stored), gjson.ParseBytes(known), gjson.ParseBytes(next))
	// A T with its own UnmarshalJSON may read a member that it never writes, such as a field's
	// earlier name. Keeping that could undo the write.
	if !bytes.Equal(c.known([]byte(merged)), c.known(next)) {
		return next
	}
	return []byte(merged)
}

// mergeJSON returns next, with the members that stored has and known lacks, at any depth.
func mergeJSON(stored, known, next gjson.Result) string {
	switch {
	case stored.IsObject() && next.IsObject():
		return mergeObjects(stored, known, next)
	case stored.IsArray() && next.IsArray():
		return mergeLists(stored.Array(), known.Array(), next.Array())
	}
	return next.Raw
}

func mergeObjects(stored, known, next gjson.Result) string {
	inStored, inKnown, inNext := membersOf(stored), membersOf(known), membersOf(next)
	var merged []string
	for name, value := range next.ForEach {
		old, _ := inStored.find(name.Str)
		oldKnown, _ := inKnown.find(name.Str)
		if _, exact := inKnown.exact[name.Str]; !exact && oldKnown.Exists() {
			old = gjson.Result{} // a map has a new key, which differs from another only in case
		}
		merged = append(merged, name.Raw+":"+mergeJSON(old, oldKnown, value))
	}
	for name, value := range stored.ForEach {
		_, wasKnown := inKnown.find(name.Str)
		if _, isKnown := inNext.find(name.Str); !wasKnown && !isKnown {
			merged = append(merged, name.Raw+":"+value.Raw)
		}
	}
	return "{" + strings.Join(merged, ",") + "}"
}

// members finds those of an object as encoding/json does: by the exact name, or else in any case.
type members struct{ exact, folded map[string]gjson.Result }

func membersOf(object gjson.Result) members {
	m := members{exact: map[string]gjson.Result{}, folded: map[string]gjson.Result{}}
	if object.IsObject() {
		for name, value := range object.ForEach {
			m.exact[name.Str], m.folded[strings.ToLower(name.Str)] = value, value
		}
	}
	return m
}

func (m members) find(name string) (value gjson.Result, found bool) {
	if value, found = m.exact[name]; !found {
		value, found = m.folded[strings.ToLower(name)]
	}
	return value, found
}

// mergeLists takes an element for the stored one that has the same known members, or else for
// an edit of the one at its index. An element that replaces another must not get its members, so
// it counts as an edit only if the list has not shrunk, and part of the element is unchanged.
func mergeLists(stored, known, next []gjson.Result) string {
	known = known[:min(len(known), len(stored))]
	merged, taken := make([]string, len(next)), make([]bool, len(known))
	pair := func(i, old int) { merged[i], taken[old] = mergeJSON(stored[old], known[old], next[i]), true }
	// moved has the indexes of the stored elements that are not where they were, by their known members.
	moved := map[string][]int{}
	for i, element := range known {
		if i < len(next) && next[i].Raw == element.Raw {
			pair(i, i)
		} else {
			moved[element.Raw] = append(moved[element.Raw], i)
		}
	}
	for i, element := range next {
		if places := moved[element.Raw]; merged[i] == "" && len(places) > 0 {
			pair(i, places[0])
			moved[element.Raw] = places[1:]
		}
	}
	for i, element := range next {
		if merged[i] == "" && len(next) >= len(known) && i < len(known) && !taken[i] && sharesMember(known[i], element) {
			pair(i, i)
		} else if merged[i] == "" {
			merged[i] = element.Raw
		}
	}
	return "[" + strings.Join(merged, ",") + "]"
}

func sharesMember(a, b gjson.Result) bool {
	inB := membersOf(b).exact
	for name, value := range membersOf(a).exact {
		if inB[name].Raw == value.Raw {
			return true
		}
	}
	return false
}
