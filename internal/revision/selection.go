package revision

import (
	"context"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/glob"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/projection"
)

// DefaultLimit is how many revisions are kept unless spec.history says otherwise.
const DefaultLimit = 10

// Selection says which keys are recorded.
type Selection struct {
	// Patterns are exact names and globs.
	Patterns  []string    `json:"patterns"`
	Projected []Projected `json:"projected,omitempty"`
}

// Projected is the keys that one projection takes under their own names: those that Keys
// selects and a ConfigMap can hold, unless an item has taken the name.
type Projected struct {
	Keys  []string `json:"keys"`
	Items []string `json:"items,omitempty"`
}

// SelectionOf returns spec.history.keys, or else the keys that projections take whole. Those
// are in ConfigMaps already, so their history shows a reader of ConfigMaps no other key.
func SelectionOf(spec *v1alpha1.AppStateSpec) (s Selection) {
	if spec.History != nil && spec.History.Keys != nil {
		return Selection{Patterns: spec.History.Keys}
	}
	for _, p := range spec.Projections {
		projected := Projected{Keys: slices.DeleteFunc(slices.Clone(p.Keys), func(key string) bool { return !glob.Valid(key) })}
		for _, item := range p.Items {
			projected.Items = append(projected.Items, item.As)
			if item.Prefix != "" {
				s.Patterns = append(s.Patterns, glob.Under(item.Prefix))
			} else if item.Key != "" && item.Field == "" {
				s.Patterns = append(s.Patterns, glob.Quote(item.Key))
			}
		}
		if len(projected.Keys) > 0 {
			s.Projected = append(s.Projected, projected)
		}
	}
	slices.Sort(s.Patterns)
	s.Patterns = slices.Compact(s.Patterns)
	return s
}

// LimitOf returns how many revisions are kept.
func LimitOf(spec *v1alpha1.AppStateSpec) int {
	if spec.History == nil || spec.History.Limit == 0 {
		return DefaultLimit
	}
	return int(spec.History.Limit)
}

// IsEmpty reports whether nothing is selected.
func (s Selection) IsEmpty() bool { return len(s.Patterns)+len(s.Projected) == 0 }

func (s Selection) equal(other Selection) bool {
	return slices.Equal(s.Patterns, other.Patterns) && slices.EqualFunc(s.Projected, other.Projected, func(a, b Projected) bool {
		return slices.Equal(a.Keys, b.Keys) && slices.Equal(a.Items, b.Items)
	})
}

// Covers reports whether a key is selected.
func (s Selection) Covers(key string) bool {
	return !reserved(key) && (projection.Selects(s.Patterns, key) ||
		slices.ContainsFunc(s.Projected, func(p Projected) bool { return projection.Selects(p.Keys, key) && p.keepsName(key) }))
}

func (p Projected) keepsName(key string) bool {
	return projection.IsLegalName(key) && !slices.Contains(p.Items, key)
}

// Prefixes returns some prefixes, none of which starts another, under which all selected keys lie.
func (s Selection) Prefixes() []string {
	prefixes := slices.Clone(s.Patterns)
	for _, p := range s.Projected {
		prefixes = append(prefixes, p.Keys...)
	}
	for i, pattern := range prefixes {
		prefixes[i] = glob.Prefix(pattern)
	}
	return lsm.PrefixesOf(prefixes)
}

// keysIn returns the exact names, and the selected keys that a source has. Some may be repeated.
func (s Selection) keysIn(ctx context.Context, source projection.Source, meter projection.Meter) ([]string, error) {
	keys, err := projection.Select(ctx, source, meter, s.Patterns)
	for i := 0; err == nil && i < len(s.Projected); i++ {
		var matched []string
		matched, err = projection.Select(ctx, source, meter, s.Projected[i].Keys)
		keys = append(keys, slices.DeleteFunc(matched, func(key string) bool { return !s.Projected[i].keepsName(key) })...)
	}
	return keys, err
}

// Reserved keys point to blobs and guard counters, so bringing one back would do harm.
func reserved(key string) bool { return strings.HasPrefix(key, v1alpha1.ReservedPrefix) }
