package commit

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/state"
)

const (
	// unneededAfter is how long a committer stays while it serves only one writer.
	unneededAfter = 2 * time.Second
	// A writer whose request about proposals has been refused commits for itself for a while.
	// That is short if the refusal may pass.
	afterRefusal        = time.Minute
	afterPassingRefusal = 2 * time.Second
)

// ID returns the id by which the AppState's notes and receipts know this writer.
func (w *Writer) ID() format.WriterID { return w.id }

// Follows reports whether this writer leaves the commits to another.
func (w *Writer) Follows() bool {
	named := w.replica.Current().Meta.Committer
	return named != "" && named != w.id && w.mayShare()
}

func (w *Writer) mayShare() bool { return !time.Now().Before(*w.sharesFrom.Load()) }

func (w *Writer) mayBeNamed(o *state.Object) bool {
	return !o.Keys.Scoped() && o.Unwritable == nil && o.Meta.HasRoomForNotes()
}

// StopSharing makes this writer commit for itself for a while, because of a failure.
func (w *Writer) StopSharing(err error) {
	pause := afterPassingRefusal
	if kube.Refused(err) {
		pause = afterRefusal
		w.log.Info("Committing without other writers, which is slower among many", "reason", err.Error())
	} else {
		w.log.V(1).Info("Committing without other writers for a moment", "err", err)
	}
	w.sharesFrom.Store(new(time.Now().Add(pause)))
}

// takeOver names this writer, or removes the name of a committer that does not answer.
func (w *Writer) takeOver(ctx context.Context) {
	// The replica's watch may be what is slow.
	current, err := w.replica.Read(ctx)
	if err != nil {
		w.StopSharing(err)
		return
	}
	if w.settleProposal(current); !w.hasWork() {
		return
	} else if next, wait := w.decide(current); next != takeOver || wait > 0 {
		return
	}
	var name format.WriterID
	if w.mayBeNamed(current.Object) {
		name, err = w.id, w.proposals.MayList(ctx)
	}
	if latest := w.replica.Current(); err == nil && latest.Meta.Committer == current.Meta.Committer {
		err = w.rename(ctx, latest, name)
	}
	if err != nil {
		w.StopSharing(err)
	}
}

// rename makes one try at replacing the committer that a state names. That another writer was first is no error.
func (w *Writer) rename(ctx context.Context, on *replica.Published, name format.WriterID) error {
	w.shared.Store(new(time.Now()))
	payment := w.budget.payment(on, false)
	kind, body := format.CommitterPatch(&on.Meta, name)(payment)
	err := w.replica.Patch(ctx, kind, body)
	if err == nil && name == "" {
		w.Named.Notify()
	} else if apierrors.IsInvalid(err) {
		if now, readErr := w.replica.Read(ctx); readErr == nil && (now.Meta.Committer != on.Meta.Committer || payment.MayHaveFailedOn(&now.Meta)) {
			return nil
		}
	}
	return err
}

// noteServed notes whose requests a commit that has landed held, for [Writer.Unneeded].
func (w *Writer) noteServed(requests []*Request) {
	for _, r := range requests {
		served := w.id
		if r.proposal != nil {
			served = r.proposal.Writer
		}
		if served != w.lastServed {
			w.lastServed = served
			w.shared.Store(new(time.Now()))
		}
	}
}

// Unneeded reports whether this committer should resign: it has lately committed for at most one
// writer, although the budget allowed more.
func (w *Writer) Unneeded() bool {
	current := w.replica.Current()
	// While the budget is spent, one commit takes as long as it does to pay for it.
	grace := unneededAfter + 2*timeToPay(current)
	if w.budget.wait(current, Ordinary) < -unneededAfter {
		grace = unneededAfter
	}
	return time.Since(*w.shared.Load()) > grace
}

// Resign removes this writer's name, and reports whether it did.
func (w *Writer) Resign(ctx context.Context) bool {
	meta := &w.replica.Current().Meta
	if meta.Committer != w.id {
		return false
	}
	err := w.Patch(ctx, format.CommitterPatch(meta, ""))
	if err != nil {
		w.log.V(1).Info("Could not resign as the committer", "err", err)
	}
	return err == nil
}
