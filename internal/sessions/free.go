package sessions

import (
	"context"
	"errors"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Free commits an operation that gives something up, and is safe to repeat. It may use the
// budget's overdraft, works in a full AppState, and tries again after an unknown outcome.
func Free(ctx context.Context, e *engine.Engine, op state.Operation) error {
	var backoff waiting.Backoff
	for {
		_, err := e.Unfenced().Do(ctx, engine.Urgent, op)
		if errors.Is(err, outcome.ErrNoAppState) {
			return nil
		} else if !errors.Is(err, outcome.ErrOutcomeUnknown) || !backoff.Wait(ctx, err) {
			return err
		}
	}
}
