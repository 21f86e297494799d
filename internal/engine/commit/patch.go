package commit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/outcome"
)

// Patch sends a patch as urgent work: it waits until the budget's overdraft has room, and pays for it.
func (w *Writer) Patch(ctx context.Context, patch format.Patch) error {
	for first, luck, hasRead := w.replica.Current(), rand.Float64(), false; ; {
		current := w.replica.Current()
		if wait := w.budget.waitInOverdraft(current, first.Meta.Generation, luck); wait > 0 {
			select {
			case <-time.After(wait):
			case <-current.Snapshot.Outdated():
			case <-ctx.Done():
				return fmt.Errorf("%w while %w", outcome.Interrupted(ctx, nil), waitReason(current))
			}
			continue
		}
		payment := w.budget.payment(current, !hasRead)
		kind, body := patch(payment)
		err := w.replica.Patch(ctx, kind, body)
		if !apierrors.IsInvalid(err) || payment.After.Time.IsZero() {
			return err
		}
		if now, readErr := w.replica.Read(ctx); readErr != nil {
			return readErr
		} else if !payment.MayHaveFailedOn(&now.Meta) {
			return err
		}
		hasRead = true
	}
}

// pause is one request's wish that other processes wait so long after each commit of this store.
type pause struct {
	request  *Request
	duration time.Duration
}

// PauseOthers asks other processes not to write until a request has been committed or ctx has
// ended, as long as this store commits at least once in each duration. They may not listen.
// One request at a time may ask.
func (w *Writer) PauseOthers(ctx context.Context, r *Request, duration time.Duration) {
	p := &pause{request: r, duration: min(duration, format.MaxPause)}
	w.pause.Store(p)
	context.AfterFunc(ctx, func() { w.pause.CompareAndSwap(p, nil) })
	w.askForPause(ctx, duration, false)
}

// pauseAfter returns the pause that the commit of a batch asks for.
func (w *Writer) pauseAfter(b *batch) time.Duration {
	if p := w.pause.Load(); p != nil && !slices.Contains(b.requests, p.request) {
		return p.duration
	}
	return 0
}

// askForPause reports whether it has asked. It does not wait for the budget.
func (w *Writer) askForPause(ctx context.Context, pause time.Duration, first bool) bool {
	current := w.replica.Current()
	if w.budget.wait(current, Urgent) > 0 {
		return false
	}
	kind, body := format.PausePatch(current.Meta.UID, min(pause, format.MaxPause), first)(w.budget.payment(current, false))
	err := w.replica.Patch(ctx, kind, body)
	if err != nil {
		w.log.V(1).Info("Could not ask other writers to pause", "err", err)
	}
	return err == nil
}
