package importer

import (
	"maps"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/projection"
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

// keys is the present state, as a transaction or a snapshot shows it.
type keys interface {
	Get(key string) (store.Entry, error)
	List(prefix string) []store.Entry
}

// planAll plans the whole import.
func (im *Import) planAll(present keys) ([]Step, error) {
	return im.plan(present, slices.Sorted(maps.Keys(im.values)), im.Prune)
}

// plan compares some of the values with the present keys. Deletions come first, since they make room.
func (im *Import) plan(present keys, names []string, prune bool) (steps []Step, _ error) {
	if prune {
		for _, entry := range present.List("") {
			if _, imported := im.values[entry.Key]; !imported && !entry.Default && !slices.Contains(im.heldBack, entry.Key) {
				steps = append(steps, Step{Key: entry.Key, Action: Delete, Bytes: len(entry.Value)})
			}
		}
	}
	var clashes []string
	for _, key := range names {
		action := Overwrite
		current, err := present.Get(key)
		switch {
		case err != nil:
			action = Create
		case string(current.Value) == im.values[key] && im.export == nil && !current.Expires.IsZero():
			// The write clears the expiry.
		case string(current.Value) == im.values[key] && im.isRestored(current):
			action = Keep
		case current.Default:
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
func (im *Import) isRestored(current store.Entry) bool {
	if im.export == nil {
		return true
	}
	saved := im.export.Attributes[current.Key]
	return !current.Default && current.Expires.Equal(saved.Expires) && saved.Flags == 0 && saved.LockIndex == 0
}
