package reconciling

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAllOfALargePassIsPaidFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Account
		assert.Zero(t, p.UntilAffordable(History, 1<<10))
		for range 16 {
			p.Spend(Projector, 1<<20)
		}
		assert.Equal(t, 15*1024*time.Second, p.UntilAffordable(History, 1<<10))
		assert.Zero(t, p.UntilAffordable(History, 0))
		assert.Zero(t, p.UntilAffordable(History, 1<<10), "a new budget starts full")
	})
}

func TestSpendersShareOneBudgetAndTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 1000
		var a Account
		a.UntilAffordable(Projector, budget)
		a.Spend(Projector, 1025*budget)
		assert.Equal(t, time.Second, a.UntilAffordable(History, budget))
		assert.Greater(t, a.UntilAffordable(Projector, budget), time.Second)
		a.Spend(History, budget)
		assert.Equal(t, 2*time.Second, a.UntilAffordable(Projector, budget))
		assert.Greater(t, a.UntilAffordable(History, budget), 2*time.Second)
	})
}
