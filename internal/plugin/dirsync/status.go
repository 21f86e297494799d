package dirsync

import (
	"errors"
	"time"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// status is what is remembered of a path that is not in sync. A pass that looks at the
// path makes a new one, and any other pass leaves it as it is.
type status struct {
	// firstSeen is when the local change was first seen.
	firstSeen time.Time
	// busySince is when the file was first found possibly half-written.
	busySince time.Time
	failure   failure
	check     *check

	// pending is true if a change is waiting for its turn. Every pass looks at those.
	pending bool
	// problem is why the path cannot be synced, if that is so.
	problem error
	// skipped is true if the problem is that the path cannot be a file or a key, or that its
	// file is held back. That does not fail the run.
	skipped bool
	// notReady is true if the directory still lacks the content that the AppState has.
	notReady bool
	// due is when to look again, or zero if only a change can help. Shutdown waits for
	// that time if the change is pending, or an outage has interrupted it.
	due time.Time
	// reported stands for what the log last said.
	reported string
}

// failure is a change that was tried and failed.
type failure struct {
	sides
	err   error
	count int
	retry time.Time
	// notReady is true if the failure keeps the directory from being ready.
	notReady bool
	// outdated, unless nil, is closed when the AppState that had no room has changed.
	outdated <-chan struct{}
}

// status returns this pass's status of a path, which it creates if need be.
func (p *pass) status(path string) *status {
	if p.unsettled[path] == nil {
		p.unsettled[path] = &status{check: p.before[path].check}
		p.noted = append(p.noted, path)
	}
	return p.unsettled[path]
}

// postpone leaves a change to a later pass.
func (p *pass) postpone(c *change, until time.Time) *status {
	st := p.status(c.path)
	st.pending, st.problem, st.due, st.failure = true, nil, until, p.before[c.path].failure
	return st
}

func (p *pass) skip(path string, reason error) {
	st := p.status(path)
	st.problem, st.skipped = reason, true
}

// fail notes that a change did not work, and when to try it again.
func (p *pass) fail(c *change, err error) {
	f := failure{sides: c.sides, err: err, count: 1, notReady: c.action != push && !p.state.Synced}
	if last := p.before[c.path].failure; last.sides == c.sides {
		f.count += last.count
	}
	if errors.Is(err, store.ErrTooLarge) {
		f.outdated = c.outdated
	}
	f.retry = time.Now().Add(p.timing.backoff(f.count))
	p.recordFailure(c.path, f)
}

// inBackoff reports whether the very same change has failed, and is not to be tried yet.
func (p *pass) inBackoff(c *change) bool {
	f := p.before[c.path].failure
	switch due := !f.retry.After(p.now); {
	case f.sides != c.sides:
		return false
	case f.outdated != nil && !closed(f.outdated):
		if due {
			f.count++
			f.retry = p.now.Add(p.timing.backoff(f.count))
		}
	case due, f.outdated != nil && !p.shutdownAt.IsZero():
		return false
	}
	p.recordFailure(c.path, f)
	return true
}

func (p *pass) recordFailure(path string, f failure) {
	st := p.status(path)
	st.failure, st.notReady, st.due = f, f.notReady, f.retry
	// Losing a race is no problem unless it keeps happening.
	if st.pending = errors.Is(f.err, volume.ErrChanged) && f.count < 4; !st.pending {
		st.problem = f.err
	}
}

// duePaths returns the paths that a pass must look at even if nothing has happened to them.
func (s *syncer) duePaths() (paths []string) {
	now := time.Now()
	for path, st := range s.unsettled {
		if st.pending || !st.due.IsZero() && !st.due.After(now) {
			paths = append(paths, path)
		}
	}
	return paths
}

// wakeObstructed makes the paths due whose problem may have been an entry that has gone:
// one above them, or one below.
func (p *pass) wakeObstructed() {
	wake := func(st *status) {
		if st != nil && st.due.IsZero() {
			st.due = p.now
		}
	}
	if len(p.tree.Gone) == 0 {
		return
	}
	for gone := range p.tree.Gone {
		for parent := range volume.Parents(gone) {
			wake(p.unsettled[parent])
		}
	}
	for path, st := range p.unsettled {
		for parent := range volume.Parents(path) {
			if p.tree.Gone[parent] {
				wake(st)
			}
		}
	}
}

// schedule works out when the next passes are due.
func (p *pass) schedule() {
	for _, st := range p.unsettled {
		if st.pending || interrupted(st.problem) {
			p.nextSync = waiting.Earliest(p.nextSync, st.due)
		} else {
			p.nextCleanup = waiting.Earliest(p.nextCleanup, st.due)
		}
	}
}

// filled reports whether the directory has all that it can have of the AppState's content.
func (s *syncer) filled() bool {
	for _, st := range s.unsettled {
		if st.notReady {
			return false
		}
	}
	return true
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
