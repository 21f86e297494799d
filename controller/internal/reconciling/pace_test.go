package reconciling

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAllOfALargePassIsPaidFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pace
		assert.Zero(t, p.UntilAffordable(1<<10))
		for range 16 {
			p.Spend(1 << 20)
		}
		assert.Equal(t, 15*1024*time.Second, p.UntilAffordable(1<<10))
		assert.Zero(t, p.UntilAffordable(0))
		assert.Zero(t, p.UntilAffordable(1<<10), "a new budget starts full")
	})
}
