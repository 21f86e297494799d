package reconciling

import (
	"time"
)

// Pace keeps one controller's time for one AppState in proportion to that of the others. Its zero value needs no rest.
type Pace struct{ restUntil time.Time }

// Rest starts a pause that is some times as long as the work since began, up to a limit.
func (p *Pace) Rest(began time.Time, times int64, limit time.Duration) {
	p.restUntil = time.Now().Add(min(time.Duration(times)*time.Since(began), limit))
}

// RestUntil returns the end of the last pause, or zero.
func (p *Pace) RestUntil() time.Time { return p.restUntil }

// Debounce times a run of changes. Its zero value has seen none.
type Debounce struct {
	first, last time.Time
}

// Touch notes a change.
func (d *Debounce) Touch(now time.Time) {
	if d.first.IsZero() {
		d.first = now
	}
	d.last = now
}

// Remaining returns how long until the last change is quiet old or the first is
// longest old, whichever comes sooner. It is zero from then on, and without changes.
func (d *Debounce) Remaining(now time.Time, quiet, longest time.Duration) time.Duration {
	if d.first.IsZero() {
		return 0
	}
	return max(0, min(quiet-now.Sub(d.last), longest-now.Sub(d.first)))
}
