// Package consumers finds the containers that take an AppState's projections, and says
// which of them run on old values and what to do about that.
package consumers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/projection/consumer"
)

// kubeletDelay is how long a kubelet with its default settings may take to follow a change.
const kubeletDelay = 2 * time.Minute

// Staleness says whether a container runs on old values.
type Staleness string

// The degrees of staleness.
const (
	StaleNo    Staleness = "no"
	StaleMaybe Staleness = "maybe"
	StaleYes   Staleness = "yes"
)

// Consumption is one way in which one container takes a projection.
type Consumption struct {
	ConfigMap string       `json:"configMap"`
	Pod       string       `json:"pod"`
	Container string       `json:"container"`
	Via       consumer.Via `json:"via"`
	// Key is "*" for all keys.
	Key       string    `json:"key"`
	Stale     Staleness `json:"stale"`
	StaleKeys []string  `json:"staleKeys,omitempty"`
	Remedy    string    `json:"remedy,omitempty"`
}

// target is the ConfigMap of one projection.
type target struct {
	configMap *corev1.ConfigMap
	// behind lists the keys in which it differs from the state, and cause says why.
	behind []string
	cause  string
}

// Find lists the consumers of each projection. It calls notef to say why there are none.
func Find(ctx context.Context, o *objects.Client, name string, notef func(format string, args ...any)) ([]Consumption, error) {
	state, err := o.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	found := []Consumption{}
	if len(state.Spec.Projections) == 0 {
		notef("Appstate %s/%s has no projections.", o.Namespace, name)
		return found, nil
	}
	pods, err := o.Core.Pods(o.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return nil, fmt.Errorf("list the pods in %s: %w", o.Namespace, err)
	}
	if leader := state.Leader; leader != nil && leader.Term != 0 && leader.Term == state.Status.ExpiredTerm {
		state = projection.AsIfReleased(state)
	}
	appState, err := kube.New(o.Config, kube.AppStates, o.Namespace, name)
	if err != nil {
		return nil, err
	}
	source, err := projection.Open(state, server{appState, map[format.Block]*format.Entries{}})
	if err != nil {
		return nil, o.Fail("read", name, err)
	}
	renderer := projection.NewRenderer(source, nil, projection.Fields{})
	owners := &workloads{client: o, notef: notef, known: map[string]*workload{}, pods: pods.Items}
	for _, spec := range state.Spec.Projections {
		configMap, err := o.Core.ConfigMaps(o.Namespace).Get(ctx, spec.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: spec.Name}}
		} else if err != nil {
			return nil, fmt.Errorf("read ConfigMap %s/%s: %w", o.Namespace, spec.Name, err)
		}
		t, before := targetOf(ctx, renderer, state, spec, configMap), len(found)
		if len(t.behind) > 0 && isBusy(ctx, o, state) {
			t.behind, t.cause = nil, "the AppState is being written, so the ConfigMap may trail it for a moment"
		}
		for _, pod := range pods.Items {
			for _, use := range consumer.Uses(&pod.Spec) {
				if use.ConfigMap != spec.Name {
					continue
				}
				owner, err := owners.of(ctx, &pod)
				if err != nil {
					return nil, err
				}
				found = append(found, t.assess(&pod, owner, use, time.Now()))
			}
		}
		if len(found) == before {
			notef("No pod uses ConfigMap %s.", spec.Name)
		}
	}
	return found, nil
}

func targetOf(ctx context.Context, renderer *projection.Renderer, state *v1alpha1.AppState, spec v1alpha1.Projection, configMap *corev1.ConfigMap) target {
	t := target{configMap: configMap}
	if content, problem, err := renderer.Render(ctx, spec); err != nil {
		t.cause = "cannot compare the ConfigMap with the state: " + err.Error()
	} else if problem != nil {
		t.cause = "the projection is stalled: " + problem.Message
	} else if t.behind = content.Differences(configMap); len(t.behind) > 0 {
		t.cause = fmt.Sprintf("the ConfigMap itself is behind: `kubectl appstate wait -n %s %s` says why", state.Namespace, state.Name)
	}
	return t
}

// isBusy reports whether an AppState that is Ready has been written since state was read. A
// ConfigMap that was read in between is then not expected to equal state.
func isBusy(ctx context.Context, o *objects.Client, state *v1alpha1.AppState) bool {
	if !meta.IsStatusConditionTrue(state.Status.Conditions, v1alpha1.ConditionReady) {
		return false
	}
	current, err := o.GetUntyped(ctx, state.Name)
	return err == nil && current.GetGeneration() != state.Generation
}

func (t target) assess(pod *corev1.Pod, owner *workload, use consumer.Use, now time.Time) Consumption {
	c := Consumption{ConfigMap: use.ConfigMap, Pod: pod.Name, Container: use.Container, Via: use.Via, Key: cmp.Or(use.Key, "*"), Stale: StaleNo}
	taken := func(keys []string) []string {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !use.Takes(key) })
	}
	if c.StaleKeys = taken(t.behind); len(c.StaleKeys) > 0 {
		c.Stale, c.Remedy = StaleYes, t.cause
		return c
	}

	if use.Via == consumer.Mount && !use.Init && !owner.readsMountsOnce() {
		c.StaleKeys = taken(changedSince(t.configMap, now.Add(-kubeletDelay)))
		if len(c.StaleKeys) > 0 && pod.Status.Phase == corev1.PodRunning && pod.Labels[v1alpha1.LabelRefresh] != "true" {
			c.Stale = StaleMaybe
			c.Remedy = "the kubelet follows within two minutes, or at once in pods labelled " + v1alpha1.LabelRefresh + "=true"
		} else {
			c.StaleKeys = nil
		}
	} else {
		var certain bool
		if c.StaleKeys, certain = consumer.Stale(pod, use, t.configMap); len(c.StaleKeys) > 0 {
			c.Stale, c.Remedy = StaleYes, owner.remedy(pod)
			if onlyLeader(c.StaleKeys, t.configMap) {
				c.Remedy = "a restart may change the leader again: read it from a mounted directory"
			}
		} else if !certain {
			c.Stale, c.Remedy = StaleMaybe, "the ConfigMap does not record every change since the container started"
		}
	}
	if c.Stale == StaleNo && t.cause != "" && t.behind == nil {
		c.Stale, c.Remedy = StaleMaybe, t.cause
	}
	return c
}

func changedSince(configMap *corev1.ConfigMap, since time.Time) (keys []string) {
	changes, _ := projection.ReadChanges(configMap)
	for key, changed := range changes.Keys {
		if changed.After(since) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func onlyLeader(keys []string, configMap *corev1.ConfigMap) bool {
	leaderKeys := projection.LeaderKeys(configMap)
	return !slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(leaderKeys, key) })
}
