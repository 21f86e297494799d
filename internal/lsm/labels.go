package lsm

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/internal/format"
)

// Segments carry their AppState's labels, so that a backup by label takes them along. The note in
// [format.LabelledAnnotation] says which runs have them already.

func hashOf(labels format.Labels) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(labels))) }

// labelledWith returns the short ids of the runs that a note gives these labels.
func labelledWith(note string, labels format.Labels) []string {
	if runs, same := strings.CutPrefix(note, hashOf(labels)); same {
		return strings.Fields(runs)
	}
	return nil
}

// Unadopted returns the listed runs whose segments lack the AppState as their owner, or may
// have other labels than the AppState.
func Unadopted(m *format.Manifest, meta *format.Metadata) (runs []format.RunSegments) {
	if m.Owner == meta.UID && meta.Labels == "" && meta.Labelled == "" {
		return nil
	}
	labelled := labelledWith(meta.Labelled, meta.Labels)
	for _, run := range m.Runs {
		if m.Owner != meta.UID || !slices.Contains(labelled, short(run.ID)) {
			runs = append(runs, format.RunSegments{ID: run.ID, Segments: run.Segments()})
		}
	}
	return runs
}

// LabelledNote adds runs that have these labels to a note, and drops those that are no longer listed.
func LabelledNote(m *format.Manifest, note string, labels format.Labels, runs ...format.RunSegments) string {
	if labels == "" && note == "" {
		return ""
	}
	earlier, fields := labelledWith(note, labels), []string{hashOf(labels)}
	for _, run := range m.Runs {
		if slices.Contains(earlier, short(run.ID)) || slices.ContainsFunc(runs, func(names format.RunSegments) bool { return names.ID == run.ID }) {
			fields = append(fields, short(run.ID))
		}
	}
	if labels == "" && len(fields) > len(m.Runs) {
		return "" // no segment has a label left
	}
	return strings.Join(fields, " ")
}
