package projector

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/projection"
)

// warning is a condition about the AppState as a whole. It is in status, as false, only
// while it has a problem, and does not affect Ready.
type warning struct {
	condition string
	problem   *projection.Problem
}

// warnings may read many keys, so it is called only when status is due.
func (p *pass) warnings(ctx context.Context) []warning {
	if p.undecodable != nil {
		return nil
	}
	return []warning{{v1alpha1.ConditionTypesEnforced, p.brokenTypes(ctx)}, {v1alpha1.ConditionPackedAsSpecified, pendingMove(p.state)}}
}

func pendingMove(state *v1alpha1.AppState) *projection.Problem {
	var packed lsm.Packing
	if state.Extensions != nil {
		packed = lsm.PackingOf(state.Extensions.Packed)
	}
	wanted := packed.Wanted(state.Spec.Packed)
	if slices.Equal(wanted, packed) {
		return nil
	}
	return projection.Problemf(v1alpha1.ReasonMovePending,
		"the packed prefixes are %q, and spec.packed has %q: keys move with the next write of an up-to-date app that may create segments, "+
			"and back only if they fit; `kubectl appstate compact -n %s %s` moves them now, or says why not", packed, wanted, state.Namespace, state.Name)
}

// brokenTypes checks as many typed keys as it can without a place in the line. Those that are
// projected are all checked, by their projections.
func (p *pass) brokenTypes(ctx context.Context) *projection.Problem {
	*p.bill = bill{}
	defer p.reader.Close()
	problems, _ := projection.CheckTypes(ctx, p.source, p.bill.add)
	if len(problems) == 0 {
		return nil
	}
	var messages []string
	for _, problem := range problems[:min(len(problems), 3)] {
		messages = append(messages, problem.Message)
	}
	if more := len(problems) - len(messages); more > 0 {
		messages = append(messages, fmt.Sprintf("and %d more", more))
	}
	return projection.Problemf(problems[0].Reason, "%s", strings.Join(messages, "; "))
}

func setWarnings(status *v1alpha1.AppStateStatus, generation int64, warnings []warning) {
	for _, w := range warnings {
		if w.problem == nil {
			meta.RemoveStatusCondition(&status.Conditions, w.condition)
			continue
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: w.condition, Status: metav1.ConditionFalse, ObservedGeneration: generation,
			Reason: w.problem.Reason, Message: projection.Clip(w.problem.Message),
		})
	}
}

// announceWarnings records an event for each warning that status did not have before.
func (p *pass) announceWarnings(before v1alpha1.AppStateStatus, warnings []warning) {
	for _, w := range warnings {
		if w.problem != nil && !slices.ContainsFunc(before.Conditions, func(c metav1.Condition) bool { return c.Reason == w.problem.Reason }) {
			p.recorder.Eventf(p.state, nil, corev1.EventTypeWarning, w.problem.Reason, "Check", "%s", projection.Clip(w.problem.Message))
		}
	}
}

// terminating is why nothing is projected from a deleted AppState. The garbage collector is
// carrying out the deletion policies, and a write could put back what it has taken away.
func terminating(state *v1alpha1.AppState) *projection.Problem {
	holders := "a finalizer"
	if len(state.Finalizers) > 0 {
		holders = fmt.Sprintf("metadata.finalizers (%s)", projection.QuoteKeys(state.Finalizers))
	}
	return projection.Problemf(v1alpha1.ReasonTerminating,
		"the AppState has been deleted and is held by %s, so nothing more is projected: export what you need, and let the deletion finish", holders)
}
