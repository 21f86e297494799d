package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/segment"
	"github.com/appstate-dev/appstate/internal/state"
)

func (s *subject) usesPacking() bool {
	return len(s.state.Spec.Packed) > 0 || s.state.Extensions != nil && len(s.state.Extensions.Packed) > 0
}

// checkPacked covers the segments, the limits of packed keys, and keys that are yet to move.
func (s *subject) checkPacked(ctx context.Context) error {
	packed, err := lsm.Decode(s.state.Extensions)
	if errors.Is(err, format.ErrUnsupported) {
		s.report(Unchecked, err.Error(), "upgrade the plugin")
		return nil
	} else if err != nil {
		s.report(Problem, "its packed keys cannot be read: "+err.Error(), "restore it from an export")
		return nil
	}
	text, err := json.Marshal(s.state)
	if err != nil {
		return err
	}
	object, err := state.Decode(string(text))
	if err != nil {
		s.report(Problem, err.Error(), "correct that, or restore it from an export")
		return nil
	}
	if s.checkFolders(object); !s.usesPacking() {
		return nil
	}
	// The controller says this in status, where there is one.
	if len(s.state.Status.Conditions) == 0 && !slices.Equal(packed.Packing.Wanted(s.state.Spec.Packed), packed.Packing) {
		s.report(Warning, fmt.Sprintf("spec.packed has %q, but the keys under %q are packed", s.state.Spec.Packed, packed.Packing),
			fmt.Sprintf("`kubectl appstate compact -n %s %s` moves them", s.namespace, s.name))
	}
	client, err := kube.New(s.config, kube.AppStates, s.namespace, s.name)
	if err != nil {
		return err
	}

	s.checkSegmentLabels(object)

	const remedy = "delete keys, or split the state"
	s.reportUse(packed.Totals.Keys, v1alpha1.MaxPackedKeys, fmt.Sprintf("its %d packed keys", v1alpha1.MaxPackedKeys), remedy)
	if 100*packed.Totals.Bytes/v1alpha1.MaxPackedBytes >= nearLimit {
		s.reportUse(packed.Totals.Bytes, v1alpha1.MaxPackedBytes, "its 64 MiB of packed keys"+heaviestPacked(ctx, client, packed), remedy)
	}
	return s.checkSegments(ctx, client, packed)
}

// checkFolders says why the keys in folders have not packed themselves, although they are large enough.
func (s *subject) checkFolders(object *state.Object) {
	if !object.FoldersAreLarge() {
		return
	}
	const finding = "its keys that have a / pass 32 KiB and slow every write, but are not packed, since "
	switch obstacle := object.CheckFolders(); {
	case obstacle != nil:
		s.report(Warning, finding+obstacle.Error(), "list the prefixes that no one patches in spec.packed, or set it to []")
	case !object.WritersKnowFolders():
		s.report(Warning, finding+"an earlier release has written it, whose programs could not read them",
			"once every reader is upgraded and may get segments, list their prefixes in spec.packed; or set it to []")
	default:
		s.report(Warning, finding+"no writer that may create segments has written it since they grew",
			fmt.Sprintf("give its apps the Role that `kubectl appstate rbac` prints, or run `kubectl appstate compact -n %s %s`", s.namespace, s.name))
	}
}

// checkSegmentLabels finds what only a writer can mend, on an AppState that has had none lately.
func (s *subject) checkSegmentLabels(object *state.Object) {
	if object.Unadopted() != nil {
		s.report(Warning, "its segments do not have its labels or its ownership yet, so a backup by label may lack them",
			fmt.Sprintf("`kubectl appstate compact -n %s %s` passes them on", s.namespace, s.name))
	}
}

// heaviestPacked names no key if a segment cannot be read, which checkSegments reports.
func heaviestPacked(ctx context.Context, client *kube.Client, packed *lsm.Packed) string {
	weights := map[string]int{}
	for record, err := range packed.List("", func(b format.Block) (*format.Entries, error) { return segment.New(client).Fetch(ctx, b) }) {
		if err != nil {
			return ""
		}
		weights[record.Key] = len(record.Key) + len(record.Value)
	}
	return nameHeaviest(weights)
}

// checkSegments reports all damaged segments in one finding.
func (s *subject) checkSegments(ctx context.Context, client *kube.Client, packed *lsm.Packed) error {
	// An AppState that was named is verified. Of all others, which may hold gigabytes together,
	// it is only asked whether the segments exist.
	segments := segment.New(client)
	probe := segments.Probe
	if s.Name != "" {
		probe = func(ctx context.Context, block format.Block) error {
			_, err := segments.Fetch(ctx, block)
			return err
		}
	}
	var names []string
	for block := range packed.Blocks() {
		if err := probe(ctx, block); errors.Is(err, format.ErrCorrupt) {
			names = append(names, s.name+"."+block.Run.Suffix(block.First))
		} else if err != nil && !errors.Is(err, segment.ErrReplaced) {
			return fmt.Errorf("read the segments: %w", err)
		}
	}
	if names != nil {
		s.report(Problem, "packed keys cannot be read, since these segments are missing or altered: "+projection.QuoteKeys(names),
			fmt.Sprintf("restore them, or give their keys up with `kubectl appstate compact -n %s %s --drop-missing`", s.namespace, s.name))
	}
	return nil
}
