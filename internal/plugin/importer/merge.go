package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/state"
)

// NewAppState returns the state of an AppState that has just been created.
func NewAppState() *state.Object {
	return state.Absent("").WithMetadata(format.Metadata{UID: "new"})
}

// merge writes the values, after a dry run, so that a refused import leaves nothing behind.
func (im *Import) merge(ctx context.Context, o *objects.Client) error {
	var scope []store.Option
	if !im.Prune && !im.Adopt {
		scope = append(scope, store.OnlyKeys(slices.Collect(maps.Keys(im.values))...))
	}
	present := NewAppState()
	handle, err := im.Open(ctx, false, scope...)
	if err == nil {
		defer handle.Close()
		present = handle.Snapshot().Object()
	} else if !errors.Is(err, store.ErrNoAppState) || errors.Is(err, store.ErrNotLeader) {
		return err
	}
	steps, err := im.validate(ctx, o, present)
	if err != nil {
		return err
	}
	if im.DryRun {
		return im.Report.Planned(steps)
	}
	if handle == nil {
		if handle, err = im.Open(ctx, true, scope...); err != nil {
			return err
		}
		defer handle.Close()
	}
	if steps, err = im.write(ctx, o, handle, steps); err != nil {
		return err
	}
	im.Report.Imported(steps)
	if im.Adopt {
		return im.adoptConfigMap(ctx, o)
	}
	return nil
}

// write carries out a plan, and returns what it did. Each transaction plans its keys again,
// since they may have changed.
func (im *Import) write(ctx context.Context, o *objects.Client, handle *engine.Handle, planned []Step) (done []Step, _ error) {
	parts, total := split(planned)
	sent := 0
	for i, part := range parts {
		im.Report.Progress(sent, total)
		var steps []Step
		err := handle.Apply(ctx, engine.Ordinary, func(d *state.Draft) (err error) {
			if steps, err = im.plan(&d.Keys, part.keys, im.Prune && i == 0); err != nil {
				return err
			}
			if err := im.apply(d, steps); err != nil {
				return o.Fail("import into", im.Name, err)
			}
			return nil
		})
		if err != nil && i > 0 {
			return nil, IncompleteError{fmt.Errorf("%d of %d transactions were committed, and the next failed: %w\n"+
				"Run the same command again to import the rest", i, len(parts), err)}
		} else if err != nil {
			return nil, err
		}
		done, sent = append(done, steps...), sent+part.bytes
	}
	return done, nil
}

// part is the keys of one transaction, and the length of the values that it writes.
type part struct {
	keys  []string
	bytes int
}

// split returns one part, unless the values are too large for one transaction. Then those
// that add the least come first, so that no limit is passed on the way.
func split(steps []Step) (parts []part, total int) {
	steps = slices.SortedStableFunc(slices.Values(steps), func(a, b Step) int { return cmp.Compare(min(a.growth, 0), min(b.growth, 0)) })
	parts = []part{{}}
	for _, s := range steps {
		bytes := s.Bytes
		switch s.Action {
		case Delete:
			continue
		case Keep:
			bytes = 0
		}
		if last := parts[len(parts)-1]; last.bytes > 0 && last.bytes+bytes > v1alpha1.MaxPackedWriteBytes {
			parts = append(parts, part{})
		}
		last := &parts[len(parts)-1]
		last.keys, last.bytes, total = append(last.keys, s.Key), last.bytes+bytes, total+bytes
	}
	return parts, total
}

func (im *Import) apply(draft *state.Draft, steps []Step) (err error) {
	for _, s := range steps {
		switch s.Action {
		case Keep:
		case Delete:
			err = draft.Delete(s.Key, state.Condition{})
		default:
			if _, err = draft.Put(s.Key, []byte(im.values[s.Key]), state.Condition{}, state.Lifetime{}); err == nil {
				im.restoreAttributes(draft, s.Key)
			}
		}
		if err != nil {
			return err
		}
	}
	if im.export != nil && im.export.Tokens > 0 {
		draft.RaiseTokens(im.export.Tokens)
	}
	return nil
}

// restoreAttributes gives a key that has just been written its saved attributes, if it has any.
func (im *Import) restoreAttributes(draft *state.Draft, key string) {
	saved, ok := im.attributes[key]
	if !ok {
		return
	}
	r, attributes := draft.Keys.Written().Get(key), saved.Stored()
	if r == nil || saved == (exportfile.Attributes{}) && r.Flags == 0 {
		return
	}
	// A session that holds the key now goes on holding it.
	attributes.Holder, attributes.LockIndex = r.Holder, max(r.LockIndex, attributes.LockIndex)
	draft.Set(key, im.values[key], attributes)
}
