package election

import (
	"cmp"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lease"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// Config describes a candidate. The zero value is valid. Candidates of one
// election may differ: each leader is judged by its own LeaseDuration.
type Config struct {
	_ [0]func() // forbids ==, so that a field of any type can be added

	// Identity names the candidate to people and observers, in up to 253 bytes.
	// Safety does not depend on its being unique. The default is the host name.
	Identity string
	// LeaseDuration is how long others wait after this leader's last renewal: from
	// 100 ms to a day. The default is 15 seconds.
	LeaseDuration time.Duration
	// RenewDeadline is how long after sending its last good renewal the leader gives
	// up: at most nine tenths of LeaseDuration. The rest is the time that its work
	// has to stop. The default is two thirds of LeaseDuration.
	RenewDeadline time.Duration
	// RenewInterval is the time between renewals: at most half of RenewDeadline.
	// The default is a fifth of it.
	RenewInterval time.Duration
	// Health, if not nil, is told when the work outlives its context.
	Health *Health
}

// complete fills in the defaults, and refuses what cannot be safe.
func (c Config) complete() (_ Config, err error) {
	if c.Identity, err = lease.IdentityOrHostname(c.Identity); err != nil {
		return c, err
	}
	timing, err := c.timing().Complete()
	if err = cmp.Or(format.CheckIdentity(c.Identity), err); err != nil {
		return c, outcome.Invalid(err)
	}
	c.LeaseDuration, c.RenewDeadline, c.RenewInterval = timing.Duration, timing.Deadline, timing.Interval
	return c, nil
}

func (c Config) timing() lease.Timing {
	return lease.Timing{Duration: c.LeaseDuration, Deadline: c.RenewDeadline, Interval: c.RenewInterval}
}
