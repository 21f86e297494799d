package state

import (
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

// Scope is the keys that a reader sees, so that it need not load the segments of the
// others. A nil scope has all keys.
type Scope struct {
	// ranges is sorted, and none overlaps another.
	ranges []keyRange
}

// keyRange is the keys that start with a text, or just that key.
type keyRange struct {
	text  string
	exact bool
}

// NewScope returns the scope of some keys, and of all that are under some prefixes.
func NewScope(keys, prefixes []string) *Scope {
	s, covering := &Scope{}, lsm.PrefixesOf(prefixes)
	for _, text := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(keys, []string(covering))))) {
		if isPrefix := slices.Contains(covering, text); isPrefix || !covering.Include(text) {
			s.ranges = append(s.ranges, keyRange{text: text, exact: !isPrefix})
		}
	}
	return s
}

// Has reports whether a key is in the scope.
func (s *Scope) Has(key string) bool {
	if s == nil {
		return true
	}
	i, found := slices.BinarySearchFunc(s.ranges, key, func(r keyRange, key string) int { return strings.Compare(r.text, key) })
	return found || i > 0 && !s.ranges[i-1].exact && strings.HasPrefix(key, s.ranges[i-1].text)
}

// under returns the scope's keys that start with a prefix.
func (s *Scope) under(prefix string) (ranges []keyRange) {
	if s == nil {
		return []keyRange{{text: prefix}}
	}
	for _, r := range s.ranges {
		if strings.HasPrefix(r.text, prefix) {
			ranges = append(ranges, r)
		} else if !r.exact && strings.HasPrefix(prefix, r.text) {
			ranges = append(ranges, keyRange{text: prefix})
		}
	}
	return ranges
}

func (s *Scope) needs(b format.Block, packed lsm.Packing) bool {
	return s == nil || slices.ContainsFunc(s.ranges, func(r keyRange) bool {
		if r.exact {
			return packed.Covers(r.text) && b.From <= r.text && r.text < b.Until
		}
		return packed.Meets(r.text) && b.Meets(r.text)
	})
}

// Within returns the object as a reader with this scope sees it.
func (o *Object) Within(scope *Scope) *Object {
	if o.Keys.scope == scope {
		return o
	}
	next := *o
	next.Keys.scope = scope
	return &next
}

// Missing returns the blocks that must be loaded before Keys may be used, newest first.
func (o *Object) Missing() (missing []format.Block) {
	k := &o.Keys
	// Only a writer that has all keys can move some out, which is cheap if they could fit.
	all := k.scope != nil && k.scope.ranges != nil && k.Packed.Totals.Bytes <= v1alpha1.MaxObjectBytes && o.WantsUnpacking()
	// A draft may pack more keys, and then read them.
	packed := slices.Concat(k.Packed.Packing, o.Spec.Packed)
	if o.Spec.Packed == nil {
		packed = append(packed, lsm.Folders...)
	}
	for b := range k.Packed.Blocks() {
		if !k.Packed.IsLoaded(b) && (all || k.scope.needs(b, packed)) {
			missing = append(missing, b)
		}
	}
	return missing
}

// WithBlocks returns the object with the content of more blocks. It ignores those that are not listed.
func (o *Object) WithBlocks(blocks map[format.Block]*format.Entries) *Object {
	next := *o
	next.Keys.Packed.Load(blocks)
	return &next
}
