package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/state"
)

// Percentages of a limit. The first is also that of the shipped alerts.
const (
	nearLimit = 80
	atLimit   = 95
)

// reportUse says nothing of what is not near its limit.
func (s *subject) reportUse(used, limit int, what, remedy string) {
	if percent := 100 * used / limit; percent >= atLimit {
		s.report(Problem, fmt.Sprintf("it is at %d%% of %s", percent, what), remedy)
	} else if percent >= nearLimit {
		s.report(Warning, fmt.Sprintf("it is at %d%% of %s", percent, what), remedy)
	}
}

func (s *subject) checkSize(context.Context) error {
	const remedy = "delete keys, or have them packed: give them names with a /, or list their prefixes in spec.packed"
	text, err := json.Marshal(s.state)
	if err != nil {
		return err
	}
	size, err := format.Measure(string(text))
	if err != nil {
		return nil // checkPacked reports what cannot be read
	}
	s.reportUse(size.Bytes, v1alpha1.MaxObjectBytes, "its 1.4 MiB"+s.heaviest(), remedy)
	s.reportUse(size.Keys, v1alpha1.MaxKeys, fmt.Sprintf("its %d keys", v1alpha1.MaxKeys), remedy)
	return nil
}

// heaviest names the keys that add most to the object, as the end of a sentence.
func (s *subject) heaviest() string {
	weights := map[string]int{}
	for _, key := range state.PlainNames(s.state) {
		weights[key] = len(key) + len(s.state.Data[key]) + len(s.state.BinaryData[key])*4/3 + len(s.state.Spec.Defaults[key])
	}
	return nameHeaviest(weights)
}

func nameHeaviest(weights map[string]int) string {
	const few = 3
	keys := slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	var named []string
	for _, key := range keys[:min(few, len(keys))] {
		named = append(named, fmt.Sprintf("%.100q (%d bytes)", key, weights[key]))
	}
	if named == nil {
		return ""
	}
	return ", and its heaviest keys are " + strings.Join(named, ", ")
}

func (s *subject) checkWriteRate(context.Context) error {
	const remedy = "each commit stores the whole object, so write less often, pack its keys, or raise spec.writeBudget"
	budget := format.BudgetOf(&s.state.Spec)
	quantity, _ := resource.ParseQuantity(s.state.Status.WriteRate) // it is absent while the AppState is quiet
	rate := quantity.Value()
	adds := fmt.Sprintf("its writers add %s a second to etcd", s.state.Status.WriteRate)
	switch {
	case budget == 0:
		if rate > int64(format.DefaultBudget) {
			s.report(Warning, adds+", and it has no write budget"+s.heaviest(), "set spec.writeBudget to what etcd can take for ten minutes")
		}
	case format.BalanceOf(s.state.Annotations).At(s.clock.now(), budget).Wait(budget) > 0:
		s.report(Problem, fmt.Sprintf("its writers wait, since its write budget of %v a second is spent%s", budget, s.heaviest()), remedy)
	case 100*rate/int64(budget) >= nearLimit:
		s.report(Warning, fmt.Sprintf("%s, against a write budget of %v%s", adds, budget, s.heaviest()), remedy)
	}
	return nil
}

// checkQuotas looks for a ResourceQuota that keeps writers from creating the objects that go with an AppState.
func (s *subject) checkQuotas(ctx context.Context) error {
	if s.state.Extensions == nil && !s.usesPacking() {
		return nil
	}
	quotas, err := s.kube.core.ResourceQuotas(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the ResourceQuotas: %w", err)
	}
	for _, quota := range quotas.Items {
		for _, part := range []struct {
			resource schema.GroupVersionResource
			level    Level
			effect   string
		}{
			{kube.Segments, Problem, "writes of packed keys fail once the journal is full"},
			{kube.Heartbeats, Problem, "no session can be opened"},
			{kube.Proposals, Warning, "further replicas write slowly"},
		} {
			name := corev1.ResourceName("count/" + part.resource.GroupResource().String())
			if hard, limited := quota.Status.Hard[name]; limited && hard.Cmp(quota.Status.Used[name]) <= 0 {
				s.report(part.level, fmt.Sprintf("the ResourceQuota %s allows no more %s, so %s", quota.Name, part.resource.Resource, part.effect), fmt.Sprintf("raise its %s", name))
			}
		}
	}
	return nil
}
