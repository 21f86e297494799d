package importer

import (
	"maps"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/state"
)

// Action is what an import does to one key.
type Action string

// The actions, as a dry run prints them.
const (
	Create          Action = "create"
	OverrideDefault Action = "override default"
	Overwrite       Action = "overwrite"
	Keep            Action = "keep"
	Delete          Action = "delete"
)

// haPrefix starts the keys of client/ha.
const haPrefix = v1alpha1.ReservedPrefix + "ha/"

// Step is the plan for one key.
type Step struct {
	Key    string
	Action Action
	// Bytes is the length of the imported value, or of the deleted one.
	Bytes int
	// growth is by how much that is longer than the present value.
	growth int
}

// planAll plans the whole import.
func (im *Import) planAll(present *state.Keys) ([]Step, error) {
	return im.plan(present, slices.Sorted(maps.Keys(im.values)), im.Prune)
}

// plan compares some of the values with the present keys. Deletions come first, since they make room.
func (im *Import) plan(present *state.Keys, names []string, prune bool) (steps []Step, _ error) {
	if prune {
		for entry := range present.Written().List("") {
			if _, imported := im.values[entry.Key]; !imported && !entry.IsDefault() && !slices.Contains(im.heldBack, entry.Key) {
				steps = append(steps, Step{Key: entry.Key, Action: Delete, Bytes: len(entry.Value)})
			}
		}
	}
	var clashes []string
	for _, key := range names {
		action := Overwrite
		current := present.Get(key)
		switch {
		case current == nil:
			action, current = Create, &format.Record{}
		case current.Value == im.values[key] && im.export == nil && current.Expires != 0:
			// The write clears the expiry.
		case current.Value == im.values[key] && im.isRestored(current):
			action = Keep
		case current.IsDefault():
			action = OverrideDefault
		case strings.HasPrefix(key, haPrefix):
			return nil, conflictf("nothing was imported, since appstate %s has another value for %q, and replacing it could lose "+
				"the blob that it points to: stop the app, delete the AppState, and restore it whole", im.Name, key)
		case !im.Overwrite:
			clashes = append(clashes, key)
		}
		steps = append(steps, Step{key, action, len(im.values[key]), len(im.values[key]) - len(current.Value)})
	}
	if clashes != nil {
		return nil, conflictf("nothing was imported, since appstate %s has another value for %s: give --overwrite to replace it",
			im.Name, projection.QuoteKeys(clashes))
	}
	return steps, nil
}

// isRestored reports whether a key that has the imported value needs no write. A backup's key
// is written even if it equals the default, since the default may change.
func (im *Import) isRestored(current *format.Record) bool {
	saved, ok := im.attributes[current.Key]
	if im.export == nil {
		return !ok || saved.Flags == current.Flags
	}
	return !current.IsDefault() && current.Expires == saved.Stored().Expires && saved.Flags == 0 && saved.LockIndex == 0
}
