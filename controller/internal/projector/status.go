package projector

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/jsonpatch"
	"github.com/appstate-dev/appstate/internal/projection"
)

func (o outcome) ready() bool { return o.err == nil && o.stall == nil }

func (o outcome) problems() []projection.Problem {
	switch {
	case o.err != nil:
		return []projection.Problem{{Reason: v1alpha1.ReasonRequestFailed, Message: o.err.Error()}}
	case o.stall != nil:
		return []projection.Problem{*o.stall}
	}
	return o.warnings
}

func (o outcome) reason() string {
	if problems := o.problems(); len(problems) > 0 {
		return problems[0].Reason
	}
	return v1alpha1.ReasonProjected
}

func (o outcome) status() v1alpha1.ProjectionStatus {
	var messages []string
	for _, problem := range o.problems() {
		messages = append(messages, problem.Message)
	}
	return v1alpha1.ProjectionStatus{Name: o.name, Ready: o.ready(), Reason: o.reason(), Message: projection.Clip(strings.Join(messages, "; "))}
}

// report writes status if it has changed and is due. It returns how soon to report again, or zero.
func (p *pass) report(ctx context.Context, outcomes []outcome) (time.Duration, error) {
	before := p.reports.status(p.state)
	if p.statusIsAhead() {
		if err := p.confirm(ctx); err != nil {
			return 0, err
		}
	}
	next := statusOf(before, p.state.Generation, outcomes, p.halt)
	if ledger := p.state.Ledger; ledger != nil {
		next.ObservedWrites = ledger.Sequence
	}
	if leader := p.state.Leader; leader != nil {
		next.ObservedWrites += leader.Patches
	}
	if leader := p.state.Leader; p.leaderExpired {
		next.ExpiredTerm = leader.Term
	} else if leader != nil {
		next.Leader = leader.Holder
	}
	urgent, now := readinessDiffers(before, next), time.Now()
	if wait := p.reports.delay(p.stored, urgent, now); wait > 0 {
		return wait, nil
	}
	// A write of status starts the next pass at once, so an error whose text varies
	// would defeat the backoff.
	if !urgent && p.reports.justWrote(p.state, now) && slices.ContainsFunc(outcomes, func(o outcome) bool { return o.err != nil }) {
		return 0, nil
	}

	warnings := p.warnings(ctx)
	setWarnings(&next, p.state.Generation, warnings)
	name := client.ObjectKeyFromObject(p.state)
	measured := &reading{budget: p.stored.Budget, meter: p.meter(name), sessions: readSessions(p.sessions, p.isDead)}
	if leader := p.state.Leader; leader != nil && format.HadElection(*leader) {
		measured.term, measured.leader = leader.Term, next.Leader
	}
	if err := p.measure(ctx, measured, &next); err != nil {
		return 0, err
	}
	for _, o := range outcomes {
		measured.projections = append(measured.projections, projectionReading{name: o.name, ready: o.ready(), stalled: o.stall != nil})
	}
	gauges.record(name, measured)

	next.WriteRate = before.WriteRate
	rate, changed := measured.meter.read(now), !equality.Semantic.DeepEqual(before, next)
	var recheck time.Duration
	if next.WriteRate, recheck = p.reports.rateToReport(before.WriteRate, rate, changed, now); changed || next.WriteRate != before.WriteRate {
		if err := p.verify(ctx, outcomes); err != nil {
			return 0, err
		}
		if p.undecodable != nil && urgent {
			// The server may refuse any write of such an object, and then this is the only word of it.
			p.recorder.Eventf(p.state, nil, corev1.EventTypeWarning, p.undecodable.Reason, "Decode", "%s", p.undecodable.Message)
		}
		version, err := p.writeStatus(ctx, before, next)
		if err != nil {
			return 0, client.IgnoreNotFound(err)
		}
		p.account.Spend(reconciling.Projector, p.stored.Size())
		p.reports.wrote(p.state, next, version, now)
		p.reports.rateTotal = rate.total
		p.announce(before, outcomes)
		p.announceWarnings(before, warnings)
		if next.FoldersPacked && !before.FoldersPacked {
			p.recorder.Eventf(p.state, nil, corev1.EventTypeNormal, v1alpha1.ReasonFoldersPacked, "Observe",
				"the keys that have a / are now packed, so kubectl get and patch no longer see them: use kubectl appstate")
		}
	}
	p.reports.reported(p.stored)
	return recheck, nil
}

// measure puts the AppState's sizes in a reading, and in a status if they are exact.
func (p *pass) measure(ctx context.Context, measured *reading, status *v1alpha1.AppStateStatus) (err error) {
	if p.undecodable != nil {
		measured.size.Bytes = p.stored.Size()
		return nil
	}
	if measured.size, err = p.stored.Measure(); err != nil {
		return err
	}
	// Unlike the reading, status counts the keys that have only a default too. That is not
	// worth a place in the line, so it has a bill that ends where the line begins.
	*p.bill = bill{}
	defer p.reader.Close()
	status.Keys, status.Size = new(int32(min(p.source.Count(ctx), math.MaxInt32))), formatSize(measured.size.Bytes)
	if packed := p.source.Packed; packed.Packing != nil {
		measured.packed, status.PackedSize = packed.Totals, formatSize(min(max(packed.Totals.Bytes, 0), math.MaxInt32))
		status.FoldersPacked = packed.Packing.HasFolders()
	}
	return nil
}

// statusOf returns the conditions and projections that follow from some outcomes.
func statusOf(before v1alpha1.AppStateStatus, generation int64, outcomes []outcome, halt *projection.Problem) v1alpha1.AppStateStatus {
	status := v1alpha1.AppStateStatus{Conditions: slices.Clone(before.Conditions)}
	for _, o := range outcomes {
		status.Projections = append(status.Projections, o.status())
	}
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: generation,
		Reason: v1alpha1.ReasonProjected, Message: "every projection is up to date",
	}
	stalled := slices.IndexFunc(outcomes, func(o outcome) bool { return o.stall != nil })
	worst := stalled
	if worst < 0 {
		worst = slices.IndexFunc(outcomes, func(o outcome) bool { return !o.ready() })
	}
	if worst >= 0 {
		cause := status.Projections[worst]
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, cause.Reason, fmt.Sprintf("projection %s: %s", cause.Name, cause.Message)
	}
	if halt != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, halt.Reason, halt.Message
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if stalled < 0 && halt == nil {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	} else {
		ready.Type, ready.Status = v1alpha1.ConditionStalled, metav1.ConditionTrue
		meta.SetStatusCondition(&status.Conditions, ready)
	}
	return status
}

// readinessDiffers reports whether a condition or the readiness of a projection differs.
// It ignores messages and warnings, which may change with every write.
func readinessDiffers(a, b v1alpha1.AppStateStatus) bool {
	return !slices.EqualFunc(a.Conditions, b.Conditions, func(a, b metav1.Condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
	}) || !slices.EqualFunc(a.Projections, b.Projections, func(a, b v1alpha1.ProjectionStatus) bool {
		return a.Name == b.Name && a.Ready == b.Ready && (a.Ready || a.Reason == b.Reason)
	})
}

func formatSize(bytes int) string { return fmt.Sprintf("%dKi", (bytes+1023)/1024) }

// writeStatus returns the new resourceVersion. It sets no condition on the old one,
// which a busy object's writers would always beat. The patch fails if the AppState
// was created again, or if it would replace a status that this pass has not seen.
func (p *pass) writeStatus(ctx context.Context, before, next v1alpha1.AppStateStatus) (string, error) {
	var tests []jsonpatch.Operation
	for i, condition := range before.Conditions {
		if condition.Type == v1alpha1.ConditionReady && condition.ObservedGeneration > 0 {
			tests = append(tests, jsonpatch.Test(fmt.Sprintf("/status/conditions/%d/observedGeneration", i), condition.ObservedGeneration))
		}
	}
	patch := jsonpatch.For(p.state.UID, append(tests, jsonpatch.Add("/status", next))...)
	return reconciling.PatchStatus(ctx, p.client, p.state, patch)
}

// announce records events for the projections whose status has changed.
func (p *pass) announce(before v1alpha1.AppStateStatus, outcomes []outcome) {
	for _, o := range outcomes {
		if slices.Contains(before.Projections, o.status()) {
			continue
		}
		// Without it, the recorder would fold the events of several projections into one.
		related := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: p.state.Namespace, Name: o.name}}
		kind, problems := corev1.EventTypeWarning, o.problems()
		if len(problems) == 0 {
			kind, problems = corev1.EventTypeNormal, []projection.Problem{{Reason: v1alpha1.ReasonProjected, Message: "up to date"}}
		}
		for _, problem := range problems {
			p.recorder.Eventf(p.state, related, kind, problem.Reason, "Project", "%s", projection.Clip("ConfigMap "+o.name+": "+problem.Message))
		}
	}
}
