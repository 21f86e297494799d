//go:build robustness

package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/appstate-dev/appstate/internal/waiting"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// addBallast writes large packed values that no check reads. They cause the uploads, flushes
// and merges that carry the other packed keys through segments.
func (c *client) addBallast(running context.Context) error {
	random := rand.New(rand.NewPCG(c.Seed, uint64(c.Workers())+100))
	for i := 0; running.Err() == nil; i++ {
		value := make([]byte, 7<<10)
		if i%4 == 0 {
			value = make([]byte, 40<<10)
		}
		// The outcome does not matter. Whatever harm a write does shows in the stored revisions.
		_, _ = c.store.Put(running, fmt.Sprint(history.BallastPrefix, random.IntN(8)), value)
		waiting.Sleep(running, between(random, 200*time.Millisecond, time.Second))
	}
	return nil
}
