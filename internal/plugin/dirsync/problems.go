package dirsync

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/client/store"
)

// report logs each problem when it starts, changes and ends.
func (p *pass) report() {
	p.reportTroubles()
	paths := slices.AppendSeq(p.noted, maps.Keys(p.before))
	slices.Sort(paths)
	var refused []string
	for _, path := range slices.Compact(paths) {
		switch st, before := p.unsettled[path], p.before[path].reported; {
		case st != nil && st.problem != nil:
			if st.reported = st.summary(); st.reported == before {
				continue
			}
			if st.skipped {
				p.warn("Skipped", path, st.problem)
				continue
			}
			p.warn("Not synced", path, st.problem)
			if !interrupted(st.problem) && !errors.Is(st.problem, errOpen) {
				refused = append(refused, path)
			}
		case st != nil && st.pending:
			st.reported = before
		case before != "":
			p.Log.Info("Resolved", "path", path)
		}
	}
	if refused != nil {
		p.monitor.refused(p.uid, len(refused), refused[0], p.unsettled[refused[0]].problem)
	}
	unsynced := 0
	for _, st := range p.unsettled {
		if st.reported != "" && !st.skipped {
			unsynced++
		}
	}
	p.monitor.unsynced.Set(float64(unsynced))
}

// summary changes when a problem is worth logging again. The AppState's size is left out,
// since every write changes that.
func (st *status) summary() string {
	if errors.Is(st.problem, store.ErrTooLarge) {
		return store.ErrTooLarge.Error() + string(st.failure.local)
	}
	return st.problem.Error() + string(st.failure.local)
}

// reportTroubles logs the problems that every pass finds anew.
func (p *pass) reportTroubles() {
	current := map[string]string{}
	say := func(path, message string, err error) {
		if current[path] = err.Error(); p.reported[path] != current[path] {
			p.warn(message, path, err)
		}
	}
	if p.err != nil {
		maps.Copy(current, p.reported)
		say(".", "Cannot sync; nothing is deleted", p.err)
	} else if p.tree.Unwatched != nil {
		say(".", "Some changes are found only by rescans", p.tree.Unwatched)
	}
	for _, path := range slices.Sorted(maps.Keys(p.troubles)) {
		say(path, "Not synced", p.troubles[path])
	}
	for path := range p.reported {
		if _, ok := current[path]; !ok {
			p.Log.Info("Resolved", "path", path)
		}
	}
	p.reported = current
}

func (p *pass) warn(message, path string, err error) {
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w (run sync as the app's user, or give the pod an fsGroup and the app the umask 002)", err)
	}
	p.Log.Warn(message, "path", path, "err", err)
}

// unsyncedError says what the last pass of a run left undone.
func (p *pass) unsyncedError() error {
	if p.err != nil {
		return p.err
	}
	undone := maps.Clone(p.troubles)
	for path, st := range p.unsettled {
		if st.pending {
			undone[path] = errors.New("time ran out")
		} else if st.problem != nil && !st.skipped {
			undone[path] = st.problem
		}
	}
	if len(undone) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(undone)))
	return notSynced(len(undone), first, undone[first])
}

func notSynced(files int, first string, cause error) error {
	if files == 1 {
		return fmt.Errorf("%q is not synced: %w", first, cause)
	}
	return fmt.Errorf("%d files are not synced, such as %q: %w", files, first, cause)
}
