package dirsync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// scope is how much a pass looks at.
type scope int

const (
	// changedPaths is those that have changed on either side, and those that are due.
	changedPaths scope = iota
	// allPaths reads only the files that show a sign of change.
	allPaths
	// allContent reads every file.
	allContent
)

// pass is one comparison of both sides, and the work that follows from it.
type pass struct {
	*syncer
	snapshot *store.Snapshot
	now      time.Time
	tree     *volume.Tree
	uid      string
	// planning is how long the scan and the comparison took.
	planning time.Duration

	pulls, pushes []*change
	// before has the earlier status of the paths that the pass looks at, and noted the
	// paths that it has given a new one.
	before map[string]status
	noted  []string
	// troubles has the problems with the saved state and with displaced files, by path.
	troubles map[string]error

	// nextSync is when pending changes are due. Shutdown waits for it.
	nextSync time.Time
	// nextCleanup is when housekeeping, or a retry after a lasting failure, is due.
	// Shutdown skips it.
	nextCleanup time.Time
	// err is why the pass could not be made.
	err error
}

// change is a path whose file and key differ.
type change struct {
	path string
	sides
	action action
	// content is the key's value, until a push replaces it with the file's just before it commits.
	content []byte
	// size is that of the file.
	size int64
	// touched is the time of the path's last local event.
	touched time.Time
	// firstTry is true if no earlier push of this content can still be in flight.
	firstTry bool
	// version is what the latest run of a push's transaction would give the key.
	version store.Version
	// outdated is closed once the AppState has changed since a push was checked against it.
	outdated <-chan struct{}
}

// pass makes one pass.
func (s *syncer) pass(ctx context.Context, scope scope) *pass {
	p := &pass{syncer: s, snapshot: s.store.Snapshot(), before: map[string]status{}, troubles: map[string]error{}}
	if p.err = p.run(ctx, scope); p.err != nil {
		// The changes that the pass was to look at must not be missed.
		s.compared = nil
		p.nextSync, p.nextCleanup = time.Time{}, time.Now().Add(s.timing.remove)
	} else {
		s.compared = p.snapshot
		p.schedule()
	}
	p.report()
	// A file's content is not held while the sync is idle.
	p.pulls, p.pushes, p.before, p.noted = nil, nil, nil, nil
	return p
}

func (p *pass) run(ctx context.Context, scope scope) (err error) {
	began := time.Now()
	if p.compared == nil || p.compared.UID() != p.snapshot.UID() {
		scope = max(scope, allPaths)
	}
	paths := p.writtenPaths
	p.writtenPaths = nil
	if scope == changedPaths {
		paths = append(paths, p.duePaths()...)
		for _, event := range p.snapshot.Diff(p.compared, p.Prefix) {
			paths = append(paths, strings.TrimPrefix(event.Key, p.Prefix))
		}
		p.tree, err = p.volume.ScanChanged(slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return volume.CheckPath(path) != nil }))
	} else {
		p.tree, err = p.volume.Scan(scope == allContent)
	}
	// This is checked after the scan, so that files which a wipe of the whole directory
	// removed are never taken for deletions.
	if p.volume.Wiped() {
		return errWiped
	}
	if err != nil {
		return err
	}
	p.now = time.Now()
	if err := p.bind(); err != nil {
		return err
	}

	if scope != changedPaths {
		paths = p.allKnownPaths()
	}
	p.wakeObstructed()
	p.plan(append(paths, p.tree.Seen...))
	p.planning = time.Since(began)
	p.pull()
	if p.filled() {
		if !p.state.Synced {
			p.state.Synced, p.state.unsaved.whole = true, true
			p.trySave()
		}
		p.ready()
	}
	p.push(ctx)
	if p.trySave() {
		p.emptySlots(ctx)
		p.trySave()
	}
	return p.err
}

// bind makes the state refer to the AppState of the snapshot. It fails if there is none, or
// if its keys cannot be read.
func (p *pass) bind() error {
	if err := p.snapshot.DryRun(func(*store.Tx) error { return nil }); err != nil {
		return err
	}
	if p.uid = string(p.snapshot.UID()); p.uid != p.state.UID {
		if p.state.UID != "" {
			p.Log.Warn("The AppState was created again: merging both sides, and deleting nothing")
		}
		p.state.reset(p.uid)
	}
	return nil
}

func (p *pass) trySave() bool {
	err := p.save()
	if err != nil {
		p.troubles[volume.StateFile] = err
		p.nextCleanup = waiting.Earliest(p.nextCleanup, time.Now().Add(p.timing.remove))
	}
	return err == nil
}

// allKnownPaths returns those of the keys, and those that are remembered.
func (p *pass) allKnownPaths() (paths []string) {
	// Unlike the snapshot's own listing, this copies no value. The keys may be newer than the pass's
	// snapshot, and the next pass looks at all that differ from that.
	for record := range engine.Of(p.store).Snapshot().Object().Keys.List(p.Prefix) {
		paths = append(paths, strings.TrimPrefix(record.Key, p.Prefix))
	}
	paths = slices.AppendSeq(paths, maps.Keys(p.state.Files))
	paths = slices.AppendSeq(paths, maps.Keys(p.state.Sent))
	return slices.AppendSeq(paths, maps.Keys(p.unsettled))
}

// plan sorts paths into pulls, pushes, problems and nothing to do.
func (p *pass) plan(paths []string) {
	slices.Sort(paths)
	var changes []*change
	for _, path := range slices.Compact(paths) {
		if st := p.unsettled[path]; st != nil {
			p.before[path] = *st
			delete(p.unsettled, path)
		}
		if !p.selects(path) {
			// Without a base, it is merged and never deleted if a later run selects it.
			p.state.setBase(path, volume.Absent)
			p.state.forgetSent(path, p.state.Sent[path]...)
			continue
		}
		c := &change{path: path}
		entry, err := p.snapshot.Get(p.Prefix + path)
		if err == nil {
			c.remote, c.content = volume.Sum(entry.Value), entry.Value
		}
		p.state.confirmSent(path, c.remote, entry.Version)
		if p.compare(c) {
			changes = append(changes, c)
		}
	}
	for _, c := range p.debounce(changes) {
		if c.action == push {
			p.pushes = append(p.pushes, c)
		} else {
			p.pulls = append(p.pulls, c)
		}
	}
}

// compare fills in the base, the local side and the action of a change whose remote side
// is set. It reports whether a file or a key must be written.
func (p *pass) compare(c *change) bool {
	c.base = p.state.Files[c.path]
	file, err := p.tree.Get(c.path)
	if c.base == volume.Absent && c.remote == volume.Absent && p.state.Sent[c.path] == nil {
		// A file that has never had a key gets none if it is an editor's, or the sync is read-only.
		if vacant := err == nil && file.Digest == volume.Absent && !file.Busy; vacant || p.ReadOnly || isScratch(c.path) || p.tree.Hidden(c.path) {
			return false
		}
	}
	if err := volume.CheckPath(c.path); err != nil {
		p.skip(c.path, err)
		return false
	}
	switch {
	case errors.Is(err, volume.ErrNotRegular), errors.Is(err, volume.ErrTooDeep):
		p.skip(c.path, err)
		return false
	case err != nil:
		p.status(c.path).problem = err
		return false
	case file.Busy:
		p.awaitWriter(c)
		return false
	}

	c.local, c.size, c.touched = file.Digest, file.Size, file.Touched
	c.action = decide(c.sides, p.ReadOnly)
	if c.action == agree {
		p.state.setBase(c.path, c.local)
		// A push that is still in flight could yet change the key, so it is remembered until then.
		if p.now.After(p.inFlightUntil) {
			p.state.forgetSent(c.path, p.state.Sent[c.path]...)
		}
	}
	return c.action != agree && c.action != leave
}
