package projection

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/glob"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

// value is [Source.Value], but a value that breaks its type is a [Problem].
func (r *Renderer) value(ctx context.Context, key string) ([]byte, bool, error) {
	value, found, err := r.source.Value(ctx, key)
	if found && len(r.source.Types()) > 0 {
		if _, err := r.typed(ctx, key, value); err != nil {
			return nil, false, err
		}
		// A variable that ended in a newline would be no number.
		value = r.source.Types().Trimmed(key, value)
	}
	return value, found, err
}

// typed is [valuetype.Types.JSON], with a [Problem] for a refusal.
func (r *Renderer) typed(ctx context.Context, key string, value []byte) ([]byte, error) {
	encoded, err := r.source.Types().JSON(key, string(value), func(cost Cost) error { return r.meter.spend(ctx, cost) })
	if errors.As(err, new(valuetype.Refusal)) {
		return nil, Problemf(v1alpha1.ReasonInvalidValue, "key %.100q: %v", key, err)
	}
	return encoded, err
}

// CheckTypes returns a problem for an entry of spec.types that cannot be used, or else one for each key
// whose value breaks a type. After an error from the source or the meter, it returns those found so far.
func CheckTypes(ctx context.Context, source Source, meter Meter) (problems []Problem, _ error) {
	err := source.Types().Validate(func(cost Cost) error { return meter.spend(ctx, cost) })
	if errors.As(err, new(valuetype.Refusal)) {
		return []Problem{*Problemf(v1alpha1.ReasonInvalidType, "%v", err)}, nil
	} else if err != nil {
		return nil, err
	}
	r, checked := NewRenderer(source, meter, Fields{}), map[string]bool{}
	// Names come before globs, which may be too costly to finish.
	for _, globs := range []bool{false, true} {
		for _, t := range source.Types() {
			keys := map[string]bool{t.Key: true}
			if globs && glob.HasWildcard(t.Key) {
				if err := r.globs.match(ctx, t.Key, keys); err != nil {
					return problems, err
				}
			}
			for _, key := range slices.Sorted(maps.Keys(keys)) {
				if checked[key] {
					continue
				}
				checked[key] = true
				_, _, err := r.value(ctx, key)
				if problem, ok := errors.AsType[*Problem](err); ok && problem.Reason == v1alpha1.ReasonInvalidValue {
					problems = append(problems, *problem)
				} else if err != nil {
					return problems, err
				}
			}
		}
	}
	return problems, nil
}
