package reconciling

import (
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

// Pace keeps one controller's work for one AppState in proportion: its writes to the AppState's
// write budget, and its time to that of the others. Its zero value has no debt and needs no rest.
type Pace struct {
	balance   format.Balance
	restUntil time.Time
}

// UntilAffordable returns how long it is until the writes so far are paid for.
func (p *Pace) UntilAffordable(budget format.Budget) time.Duration {
	if budget == 0 {
		p.balance = format.Balance{} // a budget that is set later starts full
		return 0
	}
	p.balance = p.balance.At(time.Now(), budget)
	return p.balance.Wait(budget)
}

// Spend notes a write. Unlike [format.Balance.Spend] it forgives no debt, since a pass may write 16 ConfigMaps.
func (p *Pace) Spend(bytes int) { p.balance.Bytes -= int64(bytes) }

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
