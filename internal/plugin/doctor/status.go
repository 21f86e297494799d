package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/consumers"
	"github.com/appstate-dev/appstate/internal/projection"
)

// statusLag is well above the ten seconds by which status may trail a write.
const statusLag = 30 * time.Second

func (s *subject) checkStatus(context.Context) error {
	spec, status := s.state.Spec, s.state.Status
	if s.state.DeletionTimestamp != nil {
		s.report(Problem, fmt.Sprintf("it is being deleted, and only the finalizers %q hold it", s.state.Finalizers),
			"export it now if you need its state, and then remove them")
		return nil
	}
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if ready != nil && ready.Status == metav1.ConditionTrue {
		s.ready++
	}
	needsController := len(spec.Projections) > 0 || spec.History != nil
	if needsController || ready != nil {
		s.served++
	}
	// The server drops the managedFields of a large object, and the time of its last write with them.
	behind := ready == nil || ready.ObservedGeneration != s.state.Generation && len(s.state.ManagedFields) > 0
	if age := s.clock.now().Sub(s.lastWrite()); needsController && behind && age > statusLag {
		s.report(Problem, fmt.Sprintf("the controller has not reported on the last write, which was %v ago", age.Round(time.Second)),
			"check that appstate-controller runs and watches this namespace, and look for the event WriteBudgetSpent")
	}

	// These messages hold their own remedy.
	describe := fmt.Sprintf("`kubectl describe -n %s appstate %s` has its events", s.namespace, s.name)
	for _, p := range status.Projections {
		if !p.Ready {
			s.report(Problem, fmt.Sprintf("ConfigMap %s does not follow the state (%s): %s", p.Name, p.Reason, p.Message), describe)
		} else if p.Message != "" {
			s.report(Warning, fmt.Sprintf("ConfigMap %s (%s): %s", p.Name, p.Reason, p.Message), describe)
		}
	}
	if ready != nil && ready.Status == metav1.ConditionFalse && !slices.ContainsFunc(status.Projections, func(p v1alpha1.ProjectionStatus) bool { return !p.Ready }) {
		s.report(Problem, fmt.Sprintf("it is not ready (%s): %s", ready.Reason, ready.Message), describe)
	}
	for _, c := range status.Conditions {
		if c.Type != v1alpha1.ConditionReady && c.Status == metav1.ConditionFalse {
			s.report(Warning, fmt.Sprintf("%s is false (%s): %s", c.Type, c.Reason, c.Message), describe)
		}
	}
	return nil
}

// lastWrite returns the last one that the API server has recorded, but for those of status.
func (s *subject) lastWrite() time.Time {
	last := s.state.CreationTimestamp.Time
	for _, entry := range s.state.ManagedFields {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

// checkConsumers reports once for each pod.
func (s *subject) checkConsumers(ctx context.Context) error {
	if len(s.state.Spec.Projections) == 0 {
		return nil
	}
	found, err := consumers.Find(ctx, s.objects, s.name, func(string, ...any) {})
	if errors.Is(err, store.ErrNoAppState) || errors.Is(err, format.ErrUnsupported) || errors.Is(err, format.ErrCorrupt) {
		return nil // It was deleted just now, or else checkPacked or its status says why it cannot be read.
	}
	keys, remedies := map[string][]string{}, map[string]string{}
	for _, c := range found {
		if c.Stale == consumers.StaleYes {
			keys[c.Pod], remedies[c.Pod] = append(keys[c.Pod], c.StaleKeys...), c.Remedy
		}
	}
	for _, pod := range slices.Sorted(maps.Keys(keys)) {
		s.report(Problem, fmt.Sprintf("pod %s runs on an old value of %s", pod, projection.QuoteKeys(keys[pod])), remedies[pod])
	}
	return err
}

func (s *subject) checkLeader(ctx context.Context) error {
	leader := s.state.Leader
	if leader == nil || leader.Holder == "" {
		return nil
	}
	stored, err := s.kube.coordination.Leases(s.namespace).Get(ctx, format.LeaseName(s.name), metav1.GetOptions{})
	symptom := "has no heartbeat"
	if err == nil {
		// A fresh Lease with another nonce is a successor's, which is about to claim its term.
		lease := &format.Lease{Lease: *stored}
		age := lease.Written().Age(s.clock.now())
		if age <= lease.Duration() {
			return nil
		}
		symptom = fmt.Sprintf("has been silent for %v", age.Round(time.Second))
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("read the leader's Lease: %w", err)
	}
	s.report(Problem, fmt.Sprintf("its leader %q of term %d %s, and no one has taken over", leader.Holder, leader.Term, symptom),
		"start a replica, or see in the replicas' logs why they do not campaign; if the app is gone for good, remove leader.holder")
	return nil
}
