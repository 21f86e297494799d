package history

import (
	"fmt"
	"slices"

	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/revision"
	"github.com/appstate-dev/appstate/internal/state"
)

// Rollback is the plan to give keys the values that they had in a revision.
type Rollback struct {
	// Comparison leads from the live values to those after the rollback.
	Comparison
	// Warnings say where the result is not quite that revision, or a value is lost for good.
	Warnings []string

	history *History
	// named selects the keys that must stay as they are in live until the rollback is committed.
	named          func(key string) bool
	live, recorded revision.State
	// versions are those of the keys in Changes.
	versions map[string]string
}

// Plan works out a rollback of some keys, or of all if none is given. With the revision 0 it
// undoes their last change, which must be what left them as they are now.
func (h *History) Plan(now *state.Keys, to int64, keys []string) (*Rollback, error) {
	named := func(key string) bool { return len(keys) == 0 || slices.Contains(keys, key) }
	r := &Rollback{Comparison: Comparison{From: Live, To: to}, history: h, named: named, live: h.Present(now), recorded: h.Latest(), versions: map[string]string{}}
	wanted := named
	unrecorded := slices.DeleteFunc(r.recorded.Changed(r.live), func(key string) bool { return !named(key) })
	if to == 0 {
		if len(unrecorded) > 0 {
			return nil, ChangedError{fmt.Errorf("nothing was rolled back, since %s changed after the newest revision, %d: "+
				"look again in five seconds, or name a revision with --to", projection.QuoteKeys(unrecorded), h.Newest().Number)}
		}
		last, err := h.lastChange(named)
		if err != nil {
			return nil, err
		}
		r.To = last.Number - 1
		wanted = func(key string) bool { return named(key) && slices.Contains(last.Changed, key) }
	}
	target, err := h.at(r.To)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if !target.Covers(key) || !r.live.Covers(key) {
			return nil, notRecordedf("nothing was rolled back, since the history does not cover %.520q, or did not in revision %d", key, r.To)
		}
	}
	for _, change := range changesBetween(r.live, target) {
		if wanted(change.Key) {
			if err := r.add(now, change, slices.Contains(unrecorded, change.Key)); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

// add plans one key. A rollback writes no spec, so it must work with today's defaults.
func (r *Rollback) add(now *state.Keys, c Change, unrecorded bool) error {
	text, hasDefault := r.history.AppState.Spec.Defaults[c.Key]
	beneath := revision.Value{Data: text, Default: true}
	switch {
	case c.To == nil && hasDefault:
		r.warnf("%q had no value in revision %d, but has a default now: remove that from spec.defaults", c.Key, r.To)
		c.To = &beneath
	case c.To == nil:
	case c.To.Default && hasDefault && c.To.SameBytes(beneath):
		c.To = &beneath
	case c.From != nil && c.To.SameBytes(*c.From):
		c.To = &revision.Value{Data: c.From.Data}
	case !c.To.Kept():
		return notRecordedf("nothing was rolled back, since the value of %.520q was too large to keep in revision %d: name the other keys", c.Key, r.To)
	case c.To.Default:
		r.warnf("the default of %q has changed since revision %d, so the old one is written over it: mend spec.defaults, and then delete the key", c.Key, r.To)
		c.To = &revision.Value{Data: c.To.Data}
	}
	if c.From != nil && c.To != nil && *c.From == *c.To {
		return nil
	}
	live, last := now.Get(c.Key), valueIn(r.recorded, c.Key)
	if live != nil && !live.IsDefault() && (live.IsFleeting() || unrecorded || last != nil && !last.Kept()) {
		r.warnf("no revision has the value that this replaces in %q", c.Key)
	}
	r.Changes, r.versions[c.Key] = append(r.Changes, c), versionOf(now, c.Key)
	return nil
}

func (r *Rollback) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// versionOf returns the empty version for a key that has no value.
func versionOf(keys *state.Keys, key string) string {
	if r := keys.Get(key); r != nil {
		return keys.Version(r)
	}
	return ""
}

// Apply makes the planned changes, unless any of the keys has been written since the plan.
func (r *Rollback) Apply(d *state.Draft) error {
	raced := slices.DeleteFunc(r.live.Changed(r.history.Present(&d.Keys)), func(key string) bool { return !r.named(key) })
	for key, version := range r.versions {
		if versionOf(&d.Keys, key) != version {
			raced = append(raced, key)
		}
	}
	if len(raced) > 0 {
		return racedWith(raced...)
	}
	for _, c := range r.Changes {
		if c.To != nil && !c.To.Default {
			if _, err := d.Put(c.Key, []byte(c.To.Data), state.Condition{}, state.Lifetime{}); err != nil {
				return fmt.Errorf("nothing was rolled back: %w", err)
			}
			continue
		}
		if err := d.Delete(c.Key, state.Condition{}); err != nil {
			return err
		}
		// The default that the deletion uncovers may have changed too.
		if left := d.Keys.Get(c.Key); (left == nil) != (c.To == nil) || c.To != nil && left.Value != c.To.Data {
			return racedWith(c.Key)
		}
	}
	return nil
}

func racedWith(keys ...string) error {
	return ChangedError{fmt.Errorf("nothing was rolled back, since someone changed %s meanwhile: look again, or name only the keys to roll back",
		projection.QuoteKeys(keys))}
}
