package lsm

import (
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Prefixes says which keys are packed.
type Prefixes []string

// PrefixesOf returns the same keys' prefixes in order, without those that others include.
func PrefixesOf(prefixes ...[]string) Prefixes {
	var result Prefixes
	for _, p := range slices.Sorted(slices.Values(slices.Concat(prefixes...))) {
		if !result.Include(p) {
			result = append(result, p)
		}
	}
	return result
}

// Include reports whether a text starts with one of the prefixes.
func (ps Prefixes) Include(text string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return strings.HasPrefix(text, p) })
}

// Cover reports whether a key is packed. A reserved key never is.
func (ps Prefixes) Cover(key string) bool {
	return ps.Include(key) && !strings.HasPrefix(key, v1alpha1.ReservedPrefix)
}

// Meet reports whether any key under this prefix is packed.
func (ps Prefixes) Meet(prefix string) bool {
	return ps.Cover(prefix) || slices.ContainsFunc(ps, func(p string) bool { return strings.HasPrefix(p, prefix) })
}
