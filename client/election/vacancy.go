package election

import (
	"cmp"
	"context"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lease"
	"github.com/appstate-dev/appstate/internal/presence"
)

// This file decides how long a candidate must wait for the Lease.

// vacant reports whether no work runs under the Lease as it stands.
func (c *candidate) vacant(l *format.Lease) bool {
	return l == nil || l.Released() || l == c.dead || c.triedFor(l)
}

// triedFor reports whether this candidate's last try has taken the Lease.
func (c *candidate) triedFor(l *format.Lease) bool { return c.nonce != "" && l.Nonce() == c.nonce }

// provesDead reports whether the holder of a Lease has left this very pod, or stopped renewing long ago.
func (c *candidate) provesDead(ctx context.Context, seen *lease.Observation) bool {
	l := seen.Lease
	if presence.Gone(l.Nonce(), c.config.Identity, l.Presence()) {
		c.log.Info("The last leader has gone from this pod")
		return true
	}
	// Renewed rests on a Date header, which a proxy may have set. So a dry run has the API server stamp the time.
	if l.Nonce() == "" || l.Duration() == 0 || seen.FirstSeen.Sub(seen.Renewed) < l.Duration()+format.ClockTolerance {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.timing().AttemptTimeout())
	defer cancel()
	now, err := lease.Write(ctx, c.leases.DryRun(), l.WithDuration(l.Duration()+time.Millisecond))
	if err != nil || !l.Written().LongPast(l.Duration(), now.Written().Time) {
		return false
	}
	c.log.Info("The last leader stopped renewing long ago")
	return true
}

// remaining returns how much longer the Lease must stand still.
func (c *candidate) remaining(seen *lease.Observation, record v1alpha1.Leader) time.Duration {
	l := seen.Lease
	if l == nil || c.vacant(l) && (record.Holder == "" || record.Nonce == l.Nonce()) {
		return 0
	}
	// Our last try took the Lease although its reply was lost, and had waited out this holder.
	if c.triedFor(l) && !l.Released() && record.Nonce == c.predecessor {
		return 0
	}
	duration := l.Duration()
	// A holder whom the Lease does not name may be at work under one that was deleted.
	if record.Holder != "" && record.Nonce != l.Nonce() {
		duration = max(duration, recordedDuration(record))
	}
	return cmp.Or(duration, c.config.LeaseDuration) - time.Since(seen.FirstSeen)
}

func recordedDuration(record v1alpha1.Leader) time.Duration {
	return time.Duration(record.LeaseDurationMillis) * time.Millisecond
}
