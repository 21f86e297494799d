package projection

import (
	"context"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/glob"
)

// Select returns the exact names among some patterns, and the keys of a source that the
// globs among them match, in order. A glob that is not valid is a [Problem].
func Select(ctx context.Context, source Source, meter Meter, patterns []string) ([]string, error) {
	globs, selected := matcher{source: source, meter: meter}, map[string]bool{}
	for _, pattern := range patterns {
		if !glob.HasWildcard(pattern) {
			selected[pattern] = true
		} else if !glob.Valid(pattern) {
			return nil, invalidGlob(pattern)
		} else if err := globs.match(ctx, pattern, selected); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(selected)), nil
}

func invalidGlob(pattern string) *Problem {
	return Problemf(v1alpha1.ReasonInvalidKey, "%.100q in keys is not a valid glob: check its brackets", pattern)
}

// Selects reports whether one of some patterns is a key's name, or a glob that matches it.
func Selects(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if !glob.HasWildcard(pattern) {
			return pattern == key
		}
		return glob.Match(pattern, key)
	})
}
