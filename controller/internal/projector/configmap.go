package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/internal/projection"
)

// outcome is what became of one projection.
type outcome struct {
	name string
	// At most one of err and stall is set. With neither, the projection is ready.
	err      error
	stall    *projection.Problem
	warnings []projection.Problem
	// cachedVersion is the ConfigMap's resourceVersion, if it was read only from the cache.
	cachedVersion string
}

// errNeedsValues means that a write would keep values of which the cache has only a summary.
var errNeedsValues = errors.New("the ConfigMap's values are not in the cache")

// project brings one ConfigMap in line, going by the cache first. Either content or stall is nil.
func (p *pass) project(ctx context.Context, spec v1alpha1.Projection, content *projection.Content, stall *projection.Problem) outcome {
	key := client.ObjectKey{Namespace: p.state.Namespace, Name: spec.Name}
	if cached := (&corev1.ConfigMap{}); p.client.Get(ctx, key, cached) == nil {
		if result := p.sync(ctx, spec, cached, content, stall); !lostRace(result.err) && !errors.Is(result.err, errNeedsValues) {
			return result
		}
	}
	current := &corev1.ConfigMap{}
	if err := p.live.Get(ctx, key, current); apierrors.IsNotFound(err) {
		current = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	} else if err != nil {
		return outcome{name: spec.Name, err: fmt.Errorf("read ConfigMap %s: %w", spec.Name, err)}
	}
	result := p.sync(ctx, spec, current, content, stall)
	result.cachedVersion = ""
	if lostRace(result.err) {
		result.err = errStale
	}
	return result
}

// lostRace reports whether someone else wrote the ConfigMap since it was read.
func lostRace(err error) bool {
	var status *apierrors.StatusError
	gone := errors.As(err, &status) && apierrors.IsNotFound(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "configmaps"
	return gone || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// sync writes what current lacks. It has no UID if it does not exist.
func (p *pass) sync(
	ctx context.Context, spec v1alpha1.Projection, current *corev1.ConfigMap, content *projection.Content, stall *projection.Problem,
) outcome {
	result := outcome{name: spec.Name, stall: stall}
	if current.UID != "" {
		if problem := foreign(current, p.state); problem != nil {
			return outcome{name: spec.Name, stall: problem}
		}
	}
	if stall == nil && current.Immutable != nil && *current.Immutable && len(content.Differences(current)) > 0 {
		result.stall = projection.Problemf(v1alpha1.ReasonImmutable,
			"the ConfigMap is immutable: delete it, so that it is created again, and then restart the pods that use it, which would never see the new one")
	}

	next := *current
	next.ObjectMeta = *current.ObjectMeta.DeepCopy()
	generation, ours := projection.SourceGeneration(current, p.state)
	var filled, claimed bool
	if result.stall == nil {
		result.warnings = content.Warnings
		filled = content.Fill(&next, p.state, time.Now())
	}
	// A stalled projection keeps its content, but a change of policy must still take
	// effect. It does not take over a ConfigMap that it never filled.
	if result.stall == nil || ours || metav1.IsControlledBy(current, p.state) {
		claimed = claim(&next, p.state, spec.DeletionPolicy)
	}
	if !filled && !claimed {
		result.cachedVersion = current.ResourceVersion
		return result
	}

	if projection.IsSummary(&next) {
		return outcome{name: spec.Name, err: errNeedsValues}
	}
	// An owner reference from a stale copy could have an orphaned ConfigMap collected.
	if claimed || !ours || generation >= p.state.Generation || p.statusIsAhead() {
		if err := p.confirm(ctx); err != nil {
			return outcome{name: spec.Name, err: err}
		}
	}
	if err := p.write(ctx, next.DeepCopy()); err != nil {
		return outcome{name: spec.Name, err: fmt.Errorf("write ConfigMap %s: %w", spec.Name, err)}
	}
	if ours && generation == p.state.Generation && result.stall == nil && !p.source.HasHidden() {
		// A leader, like a key, expires without a new generation.
		timed := func(key string) bool { return p.stored.Claim.Nonce != "" && slices.Contains(content.LeaderKeys, key) }
		if keys := slices.DeleteFunc(content.Differences(current), timed); len(keys) > 0 {
			p.recorder.Eventf(p.state, current, corev1.EventTypeWarning, "Restored", "Project", "%s", projection.Clip(fmt.Sprintf(
				"ConfigMap %s: undid an edit of %s: change the AppState instead", spec.Name, projection.QuoteKeys(keys))))
		}
	}
	return result
}

func (p *pass) write(ctx context.Context, configMap *corev1.ConfigMap) error {
	p.wrote = true
	var err error
	if configMap.UID == "" {
		err = p.client.Create(ctx, configMap)
	} else {
		err = p.client.Update(ctx, configMap)
	}
	if err == nil {
		// This is now the server's reply, which has managedFields too.
		p.account.Spend(reconciling.Projector, configMap.Size())
	}
	return err
}

// verify returns errStale unless the server has the ConfigMaps that the cache showed.
// A cached one can look right only because it predates the projector's last write.
func (p *pass) verify(ctx context.Context, outcomes []outcome) error {
	for _, o := range outcomes {
		if !o.ready() || o.cachedVersion == "" {
			continue
		}
		current := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
		err := p.live.Get(ctx, client.ObjectKey{Namespace: p.state.Namespace, Name: o.name}, current)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("read ConfigMap %s: %w", o.name, err)
		}
		if current.ResourceVersion != o.cachedVersion {
			return errStale
		}
	}
	return nil
}
