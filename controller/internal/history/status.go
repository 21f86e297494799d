package history

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/internal/jsonpatch"
	"github.com/appstate-dev/appstate/internal/projection"
)

// report sets or removes the condition HistoryComplete, and returns how soon to come back, or zero.
//
// The projector writes the rest of status, and keeps the conditions that it has read. If it
// puts back an old one, that write brings another pass. So does its first, which this waits for.
func (p *pass) report(ctx context.Context) (time.Duration, error) {
	before := p.object.Conditions()
	if !p.checked || len(before) == 0 {
		return 0, nil
	}
	next, shown := slices.Clone(before), meta.FindStatusCondition(before, v1alpha1.ConditionHistoryComplete)
	switch {
	case p.problem == nil:
		if !meta.RemoveStatusCondition(&next, v1alpha1.ConditionHistoryComplete) {
			return 0, nil
		}
	case shown != nil && shown.Reason == v1alpha1.ReasonRequestFailed && p.problem.Reason == shown.Reason:
		return 0, nil // the text of an error may differ each time
	case !meta.SetStatusCondition(&next, metav1.Condition{
		Type: v1alpha1.ConditionHistoryComplete, Status: metav1.ConditionFalse, Reason: p.problem.Reason, Message: projection.Clip(p.problem.Message),
	}):
		return 0, nil
	}
	if wait := max(untilAllowed(p.reports), p.account.UntilAffordable(reconciling.History, p.object.Budget)); wait > 0 {
		return wait, nil
	}

	p.reports.Allow()
	patch := jsonpatch.For(p.object.UID, jsonpatch.Test("/status/conditions", before), jsonpatch.Add("/status/conditions", next))
	switch _, err := reconciling.PatchStatus(ctx, p.client, p.object, patch); {
	case err == nil:
		p.account.Spend(reconciling.History, p.object.Size())
	case !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err): // a failed test is Invalid
		return 0, err
	}
	return 0, nil
}
