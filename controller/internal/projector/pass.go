package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/content"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/projection"
)

// pass is one attempt to project one copy of an AppState.
type pass struct {
	*reconciler
	*tracker
	stored *stored.AppState
	// state is stored, decoded. If undecodable is set, it has only metadata and status.
	state       *v1alpha1.AppState
	undecodable *projection.Problem
	// halt is what stalls all projections, if anything does.
	halt *projection.Problem
	// leaderExpired is true if the leader in state has stopped renewing.
	leaderExpired bool
	// sessions has the open sessions, and isDead those of them that have stopped renewing.
	sessions locks.Sessions
	isDead   map[string]bool
	// source has the keys, unless state is undecodable. It fetches through reader, which tells bill.
	source *projection.State
	reader *content.Reader
	bill   *bill
	// expiresAt is when a projected value expires, on the local clock, or zero.
	expiresAt time.Time
	// confirmed is true once a live read has shown state to be current. If it showed
	// otherwise, newer is what it returned.
	confirmed bool
	newer     *stored.AppState
	// wrote is true once the pass has tried to write a ConfigMap's content.
	wrote bool
}

func (r *reconciler) newPass(object *stored.AppState) *pass {
	p := &pass{reconciler: r, tracker: r.trackers.Of(client.ObjectKeyFromObject(object), object.UID), stored: object}
	var err error
	if p.state, err = object.Decode(); err != nil {
		p.undecodable = projection.Problemf(v1alpha1.ReasonUndecodable,
			"the AppState cannot be decoded, since %v: correct that with kubectl edit, and check that the CRD is as it was shipped", err)
	}
	p.leaderExpired = r.leaders.expired(p.state, p.reports.status(p.state))
	p.sessions = object.Sessions()
	p.isDead, _ = r.dead.of(object)
	if p.undecodable == nil {
		p.undecodable = p.open()
	}
	if p.halt = p.undecodable; object.DeletionTimestamp != nil {
		p.halt = terminating(p.state)
	}
	return p
}

func (p *pass) open() *projection.Problem {
	name, shown := client.ObjectKeyFromObject(p.state), p.state
	if p.leaderExpired {
		shown = projection.AsIfReleased(shown)
	}
	p.bill = &bill{line: &p.line, name: name}
	p.reader = p.blocks.Reader(name, p.bill.add)
	var err error
	if p.source, err = projection.Open(shown, p.reader); err != nil {
		return projection.Problemf(v1alpha1.ReasonUndecodable, "the controller cannot read the field extensions: %v", err)
	}
	p.source.EndsWithDead = func(a format.Attributes) bool {
		holder := p.sessions.GetConsul(a.Holder)
		return p.isDead[a.Ephemeral] || holder != nil && holder.Consul.DeleteKeys && p.isDead[a.Holder]
	}
	return nil
}

// run returns how soon to come back, or zero. It leaves p on the copy that it used last.
func (p *pass) run(ctx context.Context) (time.Duration, error) {
	outcomes, err := p.projectAll(ctx)
	if errors.Is(err, errStale) && p.newer != nil {
		// Under constant writes the cache never catches up, so go on from the live copy.
		next := p.newPass(p.newer)
		next.confirmed, next.wrote = true, p.wrote
		*p = *next
		outcomes, err = p.projectAll(ctx)
	}
	if errors.Is(err, errStale) || errors.Is(err, errNotFirst) {
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if reconciling.NamespaceIsGoing(err) {
		return 0, nil
	}
	wait, reportErr := p.report(ctx, outcomes)
	unwatched := func(o outcome) bool {
		return o.reason() == v1alpha1.ReasonNotOwned || o.reason() == v1alpha1.ReasonSegmentDamaged
	}
	if slices.ContainsFunc(outcomes, unwatched) && (wait == 0 || wait > unwatchedRecheck) {
		wait = unwatchedRecheck
	}
	return wait, errors.Join(err, reportErr)
}

// projectAll goes on after a projection fails, and returns an outcome for each. It returns
// none if the pass is cancelled, or has to wait in the line.
func (p *pass) projectAll(ctx context.Context) ([]outcome, error) {
	var outcomes []outcome
	if p.halt != nil {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(p.stored.Projections))) {
			outcomes = append(outcomes, outcome{name: name, stall: p.halt})
		}
		return outcomes, nil
	}
	var errs []error
	defer p.reader.Close()
	renderer := projection.NewRenderer(p.source, p.bill.add, p.fields)
	for _, spec := range p.state.Spec.Projections {
		rendered, stall, err := renderer.Render(ctx, spec)
		p.reader.Close()
		if p.bill.closeProjection() && rendered != nil {
			rendered.Warnings = append(rendered.Warnings, *costlyWarning)
		}
		result := outcome{name: spec.Name, err: err}
		switch {
		case errors.Is(err, errNotFirst):
			return nil, err
		case errors.Is(err, content.ErrTryAgain):
			return nil, errStale
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, errTooCostly):
			result = p.project(ctx, spec, nil, tooCostlyStall)
		case err == nil:
			result = p.project(ctx, spec, rendered, stall)
		}
		outcomes, errs = append(outcomes, result), append(errs, result.err)
	}
	p.fields, p.expiresAt = renderer.Fields(), p.source.NextExpiry()
	return outcomes, errors.Join(append(errs, p.prune(ctx))...)
}

// statusIsAhead reports whether status describes a later generation than state's. Then
// state is a stale copy, or else a backup that was restored with its status.
func (p *pass) statusIsAhead() bool {
	status := p.reports.status(p.state)
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.ObservedGeneration > p.state.Generation
}

// confirm returns errStale unless the server has this generation of the AppState.
func (p *pass) confirm(ctx context.Context) error {
	if p.confirmed {
		return nil
	}
	if p.newer != nil {
		return errStale
	}
	current := &stored.AppState{}
	err := p.live.Get(ctx, client.ObjectKeyFromObject(p.state), current)
	switch {
	case apierrors.IsNotFound(err):
		return errStale
	case err != nil:
		return fmt.Errorf("read the AppState: %w", err)
	case current.UID != p.state.UID || current.Generation != p.state.Generation || !current.DeletionTimestamp.Equal(p.stored.DeletionTimestamp):
		p.newer = current
		return errStale
	}
	p.confirmed = true
	return nil
}
