package sessions

import (
	"context"
	"errors"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Free commits an edit that gives something up, and is safe to repeat. It waits for
// no write budget, works in a full AppState, and tries again after an unknown outcome.
func Free(ctx context.Context, e *engine.Engine, edit func(*state.Draft) error) error {
	var backoff waiting.Backoff
	for {
		err := e.Unfenced().Apply(ctx, engine.Urgent, edit)
		if errors.Is(err, outcome.ErrNoAppState) {
			return nil
		} else if !errors.Is(err, outcome.ErrOutcomeUnknown) || !backoff.Wait(ctx, err) {
			return err
		}
	}
}
