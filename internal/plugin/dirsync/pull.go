package dirsync

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
)

// newSlot returns a name that sorts by time.
func newSlot() volume.Slot {
	return volume.Slot(time.Now().UTC().Format(slotTime) + "-" + rand.Text()[:8])
}

const slotTime = "20060102T150405Z"

// pull updates files to match their keys.
func (p *pass) pull() {
	var removals, blocked, free []*change
	planned, types := map[string]bool{}, (*engine.Snapshot)(p.snapshot).Object().Types()
	for _, c := range p.pulls {
		if c.remote == volume.Absent {
			removals = append(removals, c)
			continue
		}
		if err := types.Check(p.Prefix+c.path, string(c.content)); err != nil {
			p.fail(c, fmt.Errorf("the key's value is not written to the file: %w", err))
			continue
		}
		if err := p.tree.Obstacle(c.path, planned); err != nil && c.local == volume.Absent {
			p.skip(c.path, err)
			blocked = append(blocked, c)
			continue
		}
		free = append(free, c)
		// From here on this file is in the way of keys below it, which sort later.
		planned[c.path] = true
	}

	// Writes come first, so that a renamed file is never missing under both names.
	changed := p.move(append(free, removals...))
	if len(changed) == 0 {
		return
	}
	p.writtenPaths = append(p.writtenPaths, changed...)
	if p.state.Synced {
		p.notifier.notify()
	}
	// What was in the way may have been removed now, or be a new file that goes before a scan sees it.
	for _, c := range blocked {
		p.postpone(c, p.now).notReady = true
	}
}

// move stages each new content in a slot, saves the planned moves, and then makes them.
// It returns the paths that changed.
func (p *pass) move(changes []*change) (changed []string) {
	moves := make([]*move, len(changes))
	errs := inParallel(len(changes), func(i int) error {
		c := changes[i]
		moves[i] = &move{Slot: newSlot(), Path: c.path, From: c.base, To: c.remote}
		if c.remote == volume.Absent {
			return nil
		}
		return p.volume.Stage(moves[i].Slot, c.path, c.content)
	})
	for i, m := range moves {
		if errs[i] == nil {
			p.state.Moves, p.state.unsaved.moves = append(p.state.Moves, m), true
		}
	}
	var unsaved error
	if slices.Contains(errs, nil) {
		unsaved = p.save()
	}

	for i, c := range changes {
		m, err := moves[i], errs[i]
		switch {
		case err != nil:
		case unsaved != nil:
			p.volume.Discard(m.Slot)
			err = unsaved
		case c.remote == volume.Absent:
			err = p.volume.Withdraw(m.Slot, c.path)
		case c.local == volume.Absent:
			err = p.volume.Create(m.Slot, c.path)
		default:
			err = p.volume.Exchange(m.Slot, c.path)
		}
		if err != nil {
			if errs[i] == nil && unsaved == nil {
				p.abandoned = append(p.abandoned, m.Slot)
			}
			p.fail(c, err)
			continue
		}
		p.state.complete(m)
		delete(p.unsettled, c.path)
		changed = append(changed, c.path)
		p.logPull(c)
	}
	p.state.drop(func(m *move) bool { return !m.Done })
	if len(changed) > 0 {
		p.volume.Flush(changed)
	}
	return changed
}

func (p *pass) logPull(c *change) {
	switch {
	case c.action == revert && c.local == volume.Absent:
		p.Log.Warn("Conflict: a deleted file was brought back", "path", c.path)
		p.monitor.conflict(p.uid, c.path, "")
	case c.remote == volume.Absent:
		p.Log.Info("Removed", "path", c.path)
	default:
		p.Log.Info("Received", "path", c.path, "bytes", len(c.content))
	}
}

// inParallel calls do for each index, several at a time, so that flushes to disk overlap.
func inParallel(n int, do func(i int) error) []error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			errs[i] = do(i)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}
