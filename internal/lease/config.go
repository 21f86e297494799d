package lease

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
)

const (
	defaultDuration = 15 * time.Second
	minDuration     = 100 * time.Millisecond
	// maxReleaseStep keeps a long lease from holding up a shutdown in an outage.
	maxReleaseStep = 10 * time.Second
)

// Timing says how long others wait for a heartbeat that stands still, how long after
// sending its last good renewal the holder gives up, and how often it renews.
type Timing struct{ Duration, Deadline, Interval time.Duration }

// Complete fills in the defaults, and refuses what cannot be safe.
func (t Timing) Complete() (Timing, error) {
	t.Duration = cmp.Or(t.Duration, defaultDuration)
	t.Deadline = cmp.Or(t.Deadline, t.Duration*2/3)
	t.Interval = cmp.Or(t.Interval, t.Deadline/5)
	switch {
	case t.Duration < minDuration || t.Duration > format.MaxLeaseDuration:
		return t, fmt.Errorf("the lease duration %v must be from %v to %v", t.Duration, minDuration, format.MaxLeaseDuration)
	case t.Deadline < 0 || t.Deadline > t.Duration/10*9:
		return t, fmt.Errorf("the renew deadline %v must be positive and at most nine tenths of the lease duration %v, "+
			"so that a holder stops before its successor starts", t.Deadline, t.Duration)
	case t.Interval <= 0 || t.Interval > t.Deadline/2:
		return t, fmt.Errorf("the renew interval %v must be positive and at most half of the renew deadline %v, "+
			"so that a failed renewal can be retried", t.Interval, t.Deadline)
	}
	return t, nil
}

// AttemptTimeout bounds one request. It leaves time for a second try when one hangs.
func (t Timing) AttemptTimeout() time.Duration { return (min(t.Deadline, t.Duration) - t.Interval) / 2 }

// ReleaseTimeout bounds one step of giving a lease up. What is left undone expires.
func (t Timing) ReleaseTimeout() time.Duration { return min(t.AttemptTimeout(), maxReleaseStep) }

// IdentityOrHostname returns identity, or the host name if that is empty.
func IdentityOrHostname(identity string) (string, error) {
	if identity != "" {
		return identity, nil
	}
	name, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("take the host name as the identity: %w", err)
	}
	return name, nil
}
