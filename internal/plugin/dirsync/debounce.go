package dirsync

import (
	"cmp"
	"errors"
	"time"

	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// maxDelays bounds a debounce that new events keep restarting, as a multiple of its delay.
const maxDelays = 10

var errOpen = errors.New("the file is open for writing, and is synced once it is closed")

// awaitWriter postpones a file that may be half-written. After writerTimeout the file is
// reported as a problem, and holds up neither readiness nor shutdown.
func (p *pass) awaitWriter(c *change) {
	before, st := p.before[c.path], p.status(c.path)
	st.firstSeen, st.busySince = before.firstSeen, cmp.Or(before.busySince, p.now)
	st.notReady = c.remote != c.base && p.now.Sub(p.started) < p.timing.writerTimeout
	if p.now.Sub(waiting.Latest(st.busySince, p.shutdownAt)) < p.timing.writerTimeout {
		p.postpone(c, p.now.Add(p.timing.poll))
	} else {
		st.problem, st.due = errOpen, p.now.Add(p.timing.writerTimeout)
	}
}

// debounce returns the changes to act on now. A local change must first be quiet for a while,
// since a save can take several steps.
func (p *pass) debounce(changes []*change) (due []*change) {
	// Each deletion also waits for the latest one, since the whole directory may be going.
	var lastDeletion time.Time
	for _, c := range changes {
		if c.action == pull {
			continue
		}
		first := cmp.Or(p.before[c.path].firstSeen, p.now)
		p.status(c.path).firstSeen, c.touched = first, waiting.Latest(first, c.touched)
		if c.local == volume.Absent {
			lastDeletion = waiting.Latest(lastDeletion, c.touched)
		}
	}

	for _, c := range changes {
		if c.action != pull {
			delay := p.delay(c)
			at, limit := c.touched.Add(delay), p.status(c.path).firstSeen.Add(max(maxDelays*delay, time.Second))
			if c.local == volume.Absent {
				// The limit bounds the wait for other deletions, but never this one's own delay.
				at = waiting.Latest(at, waiting.Earliest(lastDeletion.Add(delay), limit))
			} else {
				at = waiting.Earliest(at, limit)
			}
			if at.After(p.now) {
				p.postpone(c, at).notReady = c.action == revert
				continue
			}
		}
		if !p.inBackoff(c) {
			due = append(due, c)
		}
	}
	return due
}

// delay returns how long a local change must be quiet before it counts.
func (p *pass) delay(c *change) time.Duration {
	switch {
	case c.local == volume.Absent:
		return p.timing.remove
	case c.base != volume.Absent || c.remote != volume.Absent:
		return p.timing.edit
	case looksTemporary(c.path) && p.shutdownAt.IsZero():
		return p.timing.temporary
	}
	return p.timing.create
}
