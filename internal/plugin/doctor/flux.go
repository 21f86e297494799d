package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/projection"
)

const (
	fluxManager = "kustomize-controller"
	fluxPrefix  = "kustomize.toolkit.fluxcd.io/"
)

// checkFlux looks for stored keys that Flux's next apply would remove.
func (s *subject) checkFlux(context.Context) error {
	entries := s.state.ManagedFields
	if s.state.Labels[fluxPrefix+"name"] == "" && !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == fluxManager }) {
		return nil
	}
	var takenOver, declared []string
	for _, entry := range entries {
		switch keys, _ := format.ManagedKeys(entry); {
		case entry.Manager == fluxManager:
			declared = append(declared, keys...)
		case entry.Manager == "before-first-apply" || strings.HasPrefix(entry.Manager, "kubectl"):
			takenOver = append(takenOver, keys...)
		}
	}
	if len(entries) == 0 {
		// The server has dropped them, and gives every key to before-first-apply at the next apply.
		takenOver = slices.AppendSeq(slices.Collect(maps.Keys(s.state.Data)), maps.Keys(s.state.BinaryData))
	}

	if ssa := strings.ToLower(s.state.Annotations[fluxPrefix+"ssa"]); len(takenOver) > 0 && !slices.Contains([]string{"merge", "ifnotpresent", "ignore"}, ssa) {
		s.report(Problem, fmt.Sprintf("Flux would take over %s from kubectl or before-first-apply, and remove what Git lacks, or fail where admission refuses that",
			projection.QuoteKeys(takenOver)), "give it the annotation "+fluxPrefix+"ssa: merge in Git")
	}
	if len(declared) > 0 {
		s.report(Warning, fmt.Sprintf("Flux applies %s as data, so it undoes what apps write there", projection.QuoteKeys(declared)),
			"move them to spec.defaults in Git")
	}
	return nil
}
