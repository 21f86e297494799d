package history

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/revision"
)

// writes has the time of each writer's last write, by name, within some span of time.
type writes struct{ last map[string]time.Time }

func (w *writes) add(name string, at time.Time) {
	if w.last == nil {
		w.last = map[string]time.Time{}
	}
	name = fmt.Sprintf("%.128s", name)
	if _, known := w.last[name]; !known && len(w.last) >= format.MaxWriterNames {
		name = format.UnknownWriter
	}
	if !at.Before(w.last[name]) {
		w.last[name] = at
	}
}

func (w *writes) merge(other writes) {
	for name, at := range other.last {
		w.add(name, at)
	}
}

// writesBetween returns what the library's commits said of themselves between two copies.
func writesBetween(old, next *stored.AppState, now time.Time) (w writes) {
	count := next.Generation - old.Generation
	if count == 0 && old.UID == next.UID {
		return w
	}
	// Other writers leave the last commit's statement in place.
	before, _ := old.LastCommit()
	if sequence, statement := next.LastCommit(); sequence != before && statement.Names != "" {
		for name := range statement.Each() {
			w.add(name, statement.Time)
		}
		count--
	}
	if count != 0 {
		w.add(format.UnknownWriter, now)
	}
	return w
}

// attribute says who may have changed some keys, and when the last of them did.
//
// The API server records the manager that last changed each key. That settles it for other
// writers. The library's commits all have one manager, and the server records nothing of a
// deletion or a packed key, so for those it names every writer in w.
func (w *writes) attribute(state *v1alpha1.AppState, changed []string, before, after revision.State) ([]string, time.Time) {
	if len(changed) == 0 {
		return nil, time.Now().UTC().Truncate(time.Second)
	}
	written, defaults := managersOf(state)
	var found writes
	var unsettled, byOurManager bool
	for _, key := range changed {
		value, exists := after.Values[key]
		old, existed := before.Values[key]
		var m manager
		if exists && !value.Default {
			m = written[key]
		} else if exists && (!existed || old.Default) {
			m = defaults[key]
		}
		if m.name != "" && m.name != v1alpha1.FieldManager {
			found.add(m.name, m.time)
		} else {
			unsettled, byOurManager = true, byOurManager || m.name != ""
		}
	}
	if unsettled {
		settledAny := len(found.last) > 0
		for name, at := range w.last {
			switch {
			case name != format.UnknownWriter:
				found.add(name, at)
			case byOurManager:
				found.add(v1alpha1.FieldManager, at)
			case !settledAny: // or else it is most likely one of those
				found.add(name, at)
			}
		}
	}
	if len(found.last) == 0 {
		found.add(format.UnknownWriter, time.Now())
	}
	last := slices.MaxFunc(slices.Collect(maps.Values(found.last)), time.Time.Compare).UTC()
	if last.IsZero() || last.After(time.Now()) {
		last = time.Now().UTC()
	}
	return slices.Sorted(maps.Keys(found.last)), last.Truncate(time.Second)
}

type manager struct {
	name string
	time time.Time
}

// managersOf returns the manager of each written key and of each default. Of several, it takes the latest.
func managersOf(state *v1alpha1.AppState) (written, defaults map[string]manager) {
	written, defaults = map[string]manager{}, map[string]manager{}
	for _, entry := range state.ManagedFields {
		m := manager{name: entry.Manager}
		if entry.Time != nil {
			m.time = entry.Time.Time
		}
		own := func(managers map[string]manager, keys []string) {
			for _, key := range keys {
				if !m.time.Before(managers[key].time) {
					managers[key] = m
				}
			}
		}
		writtenKeys, defaultKeys := format.ManagedKeys(entry)
		own(written, writtenKeys)
		own(defaults, defaultKeys)
	}
	return written, defaults
}
