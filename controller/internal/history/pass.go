package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/content"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/revision"
)

// errStale means that the log has moved on, and the pass must be repeated on newer copies.
var errStale = errors.New("the copy is out of date")

// pass is one attempt to bring the history of one AppState up to date.
type pass struct {
	*reconciler
	*tracker
	object *stored.AppState
}

func (p *pass) configMapKey() client.ObjectKey {
	return client.ObjectKey{Namespace: p.object.Namespace, Name: revision.ConfigMapName(p.object.Name)}
}

// run returns how soon to come back, or zero. An error that no retry can mend is a Problem.
func (p *pass) run(ctx context.Context) (time.Duration, error) {
	cached := &corev1.ConfigMap{}
	if err := p.client.Get(ctx, p.configMapKey(), cached); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	logIsKnown := p.version != "" && cached.ResourceVersion == p.version
	if p.done == p.object.Generation && cached.ResourceVersion == p.version {
		return 0, nil
	}
	if wait := time.Until(p.pace.RestUntil()); wait > 0 {
		return wait, nil
	}

	state, keys, err := p.look(ctx)
	if problem, ok := errors.AsType[*projection.Problem](err); ok && problem.Reason == v1alpha1.ReasonSegmentDamaged {
		return recheck, err // a restore raises no generation
	} else if ok {
		p.done, p.version = p.object.Generation, cached.ResourceVersion
		clear(p.recorded[:])
	}
	switch {
	case errors.Is(err, content.ErrTryAgain):
		return time.Second, nil
	case err != nil:
		return 0, err
	case keys.IsEmpty():
		// The revisions stay, since a manifest may have dropped its keys by mistake.
		p.done, p.problem, p.checked = p.object.Generation, nil, true
		return 0, nil
	case !logIsKnown || p.seen != p.recorded || p.limit != revision.LimitOf(&state.Spec):
		if wait := max(untilAllowed(p.revisions), p.account.UntilAffordable(reconciling.History, p.object.Budget)); wait > 0 {
			return wait, nil
		}
		if err := p.record(ctx, state, keys); errors.Is(err, errStale) {
			return period, nil
		} else if err != nil {
			p.revisions.Allow()
			return recheck, err
		}
	}
	p.done, p.pending, p.problem, p.checked = p.object.Generation, writes{}, p.omitted, true
	return 0, nil
}

// look reads the selected keys of the newest copy, and notes who may have changed them.
func (p *pass) look(ctx context.Context) (*v1alpha1.AppState, revision.State, error) {
	defer p.pace.Rest(time.Now(), pauseFactor, period)
	var since writes
	p.object, since = p.inbox.take(p.object)
	state, keys, err := p.capture(ctx)
	if digest := keys.Digest(); err != nil || digest != p.seen {
		p.seen = digest
		p.pending.merge(since)
	}
	return state, keys, err
}

func (p *pass) capture(ctx context.Context) (*v1alpha1.AppState, revision.State, error) {
	state, err := p.object.Decode()
	if err != nil {
		return nil, revision.State{}, projection.Problemf(v1alpha1.ReasonUndecodable, "the AppState cannot be decoded, since %v", err)
	}
	selection := revision.SelectionOf(&state.Spec)
	if selection.IsEmpty() {
		return state, revision.State{}, nil
	}
	reader := p.blocks.Reader(client.ObjectKeyFromObject(state), meterUpTo(maxFetchCost, "the history reaches too many packed keys: select less in spec.history.keys"))
	defer reader.Close()
	written := *state
	written.Spec.Defaults = nil
	source, err := projection.Open(&written, reader)
	if err != nil {
		return nil, revision.State{}, projection.Problemf(v1alpha1.ReasonUndecodable, "the controller cannot read the field extensions: %v", err)
	}
	source.OnlyLasting = true // a rollback would bring the others back for good
	keys, err := revision.Capture(ctx, source, state.Spec.Defaults, selection,
		meterUpTo(maxCost, "the history's globs take too long to match: give spec.history.keys fewer that start with a wildcard"))
	return state, keys, err
}

// meterUpTo returns a meter that fails with this message once it has passed a cost.
func meterUpTo(most projection.Cost, message string) projection.Meter {
	return func(cost projection.Cost) error {
		if most -= cost; most < 0 {
			return projection.Problemf(v1alpha1.ReasonTooCostly, "%s", message)
		}
		return nil
	}
}

// record writes the log, unless the server's has these keys as its newest revision.
func (p *pass) record(ctx context.Context, state *v1alpha1.AppState, keys revision.State) error {
	configMap, log, err := p.load(ctx, state)
	if err != nil {
		return err
	}
	before, limit := log.Latest(), revision.LimitOf(&state.Spec)
	added := log.Append(keys)
	if added != nil {
		added.Writers, added.Time = p.pending.attribute(state, added.Changed, before, keys)
	}
	// A restored ConfigMap has no owner, and the UID of the AppState that was saved.
	if added != nil || len(log.Revisions) > limit || log.UID != state.UID || len(configMap.OwnerReferences) == 0 {
		log.UID, log.Generation = state.UID, state.Generation
		log.Fill(configMap, state, limit)
		if err := p.write(ctx, configMap); err != nil {
			return err
		}
	}
	p.recorded, p.limit, p.version, p.omitted = p.seen, limit, configMap.ResourceVersion, nil
	if omitted := log.Latest().Omitted(); len(omitted) > 0 {
		p.omitted = projection.Problemf(v1alpha1.ReasonTooLarge,
			"the value of %s did not fit in a revision, which holds %d KiB after compression, so it cannot be shown or brought back: select less in spec.history.keys",
			projection.QuoteKeys(omitted), revision.MaxCompressedBytes>>10)
	}
	return nil
}

// load reads the log from the server. The ConfigMap has no UID if it does not exist.
func (p *pass) load(ctx context.Context, state *v1alpha1.AppState) (*corev1.ConfigMap, *revision.Log, error) {
	key, configMap, log := p.configMapKey(), &corev1.ConfigMap{}, &revision.Log{}
	err := p.live.Get(ctx, key, configMap)
	if apierrors.IsNotFound(err) {
		configMap.Namespace, configMap.Name = key.Namespace, key.Name
	} else if err != nil {
		return nil, nil, fmt.Errorf("read ConfigMap %s: %w", key.Name, err)
	} else if log, err = revision.Read(configMap, state); err != nil {
		return nil, nil, err
	}
	if log.UID == state.UID && log.Generation <= state.Generation {
		return configMap, log, nil
	}

	// A lagging cache would record an old state as new, or replace the log of a later AppState of this name.
	current := &metav1.PartialObjectMetadata{TypeMeta: state.TypeMeta}
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(state), current); client.IgnoreNotFound(err) != nil {
		return nil, nil, fmt.Errorf("read the AppState: %w", err)
	}
	if current.UID != state.UID || current.DeletionTimestamp != nil || log.UID == state.UID && current.Generation >= log.Generation {
		return nil, nil, errStale
	}
	return configMap, log, nil
}

func (p *pass) write(ctx context.Context, configMap *corev1.ConfigMap) (err error) {
	if configMap.UID == "" {
		err = p.client.Create(ctx, configMap)
	} else {
		err = p.client.Update(ctx, configMap)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errStale
	} else if err != nil {
		return fmt.Errorf("write ConfigMap %s: %w", configMap.Name, err)
	}
	p.revisions.Allow()
	p.account.Spend(reconciling.History, configMap.Size())
	return nil
}
