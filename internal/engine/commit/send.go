package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/state"
)

// write is one commit: next, stored on the condition that the object is still base.
type write struct {
	id         format.CommitID
	base, next *state.Object
}

// outcomeIn says what a state proves about the write. Only a later state of the same
// object proves anything.
func (w write) outcomeIn(now *replica.Published) format.Outcome {
	if now.Meta.UID != w.base.Meta.UID || !replica.Newer(now.Meta.ResourceVersion, w.base) {
		return format.Unknown
	}
	return now.Ledger.Commits.OutcomeOf(w.id, w.base.Ledger.Commits)
}

// send makes a write, and finds out what became of it. NotCommitted comes with the reason,
// or with no error if another writer was first. Unknown comes with ErrOutcomeUnknown.
func (w *Writer) send(ctx context.Context, put write) (format.Outcome, error) {
	start := time.Now()
	stored, err := w.replica.Write(ctx, put.next)
	conflict := apierrors.IsConflict(err) || apierrors.IsNotFound(err)
	if err == nil || conflict {
		w.turns.measure(time.Since(start))
	}
	switch {
	case stored:
		return format.Committed, nil
	case conflict:
		return w.checkConflict(ctx, put, err)
	case kube.NotApplied(err):
		return format.NotCommitted, err
	}
	return w.resolve(ctx, put, err)
}

// checkConflict looks in the ledger before it believes a conflict. A proxy may have sent
// the request twice, and the conflict may be the answer to the second copy.
func (w *Writer) checkConflict(ctx context.Context, put write, conflict error) (format.Outcome, error) {
	if result := put.outcomeIn(w.replica.Current()); result != format.Unknown {
		return result, nil
	}
	now, err := w.replica.Read(ctx)
	switch {
	case kube.Refused(err):
		return format.NotCommitted, err
	case err != nil:
		return w.resolve(ctx, put, err)
	case now.Meta.ResourceVersion == put.base.Meta.ResourceVersion && now.Meta.UID == put.base.Meta.UID:
		// No other writer caused the conflict, so a retry would meet it again.
		return format.NotCommitted, conflict
	case put.outcomeIn(now) == format.Committed:
		return format.Committed, nil
	}
	// If the ledger no longer reaches back, the server's word counts. It is wrong only if
	// a proxy sent two copies, and more writers than the ledger lists have committed since.
	return format.NotCommitted, nil
}

// resolve finds the outcome of a write that may have landed, or may yet. While the object
// is still at its base, nothing is certain. So the write is sent again until the object
// changes: at most one copy can meet the condition, and the ledger then says which did.
func (w *Writer) resolve(ctx context.Context, put write, lastFailure error) (format.Outcome, error) {
	for resend := put.next; ctx.Err() == nil; {
		if lastFailure != nil {
			w.backOff(ctx, lastFailure)
		}
		now, err := w.replica.Current(), error(nil)
		if put.outcomeIn(now) == format.Unknown {
			now, err = w.replica.Read(ctx)
		}
		switch {
		case errors.Is(err, kube.ErrNoCRD):
			return format.Unknown, outcome.WithLastFailure(outcome.ErrOutcomeUnknown, err)
		case err != nil:
			lastFailure = err
			continue
		case now.Meta.UID != put.base.Meta.UID:
			return format.Unknown, unknown("the AppState was deleted after the write was sent")
		case now.Meta.ResourceVersion != put.base.Meta.ResourceVersion:
			if result := put.outcomeIn(now); result != format.Unknown {
				return result, nil
			}
			return format.Unknown, unknown("the reply was lost, and the AppState's record of commits no longer reaches back to it")
		}

		_, lastFailure = w.replica.Write(ctx, resend)
		if kube.Refused(lastFailure) && !apierrors.IsConflict(lastFailure) {
			// This copy was refused, but an earlier one may still be on its way. An
			// empty commit changes the resourceVersion just as well.
			resend = put.base.Commit(format.NewCommitID(), "")
		}
	}
	return format.Unknown, outcome.WithLastFailure(unknown("the store was closed after the write was sent"), lastFailure)
}

func unknown(reason string) error { return fmt.Errorf("%w: %s", outcome.ErrOutcomeUnknown, reason) }
