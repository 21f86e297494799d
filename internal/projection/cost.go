package projection

import (
	"context"
	"time"
)

// Cost estimates the CPU time of rendering. It is worked out from the input and never
// timed, so that the same AppState gets the same verdict however busy the machine is.
type Cost = time.Duration

// These are in nanoseconds, where they have no unit.
const (
	costOfFilteringAKey  Cost = 3
	costOfListingAByte   Cost = 3
	costOfSearchingAKey  Cost = 20
	costOfComparingAByte Cost = 2
	costOfCrossingAByte  Cost = 20
	costOfParsingAByte   Cost = 400
	costOfAStep          Cost = 100
	costOfAFieldByte     Cost = 100
	// The last two stand for encoding the ConfigMap and sending it.
	costOfAnOutputKey  Cost = 5 * time.Microsecond
	costOfAnOutputByte Cost = 30
)

// Meter is told the cost of each piece of work, where possible before it is done.
// An error from it stops the rendering, and is returned.
type Meter func(Cost) error

func (m Meter) spend(ctx context.Context, cost Cost) error {
	if err := ctx.Err(); err != nil || m == nil {
		return err
	}
	return m(cost)
}
