package format

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// LabelledAnnotation says which runs' segments have the AppState's labels, so that a backup
// by label takes them along. It is "HASH RUN RUN ...", with the hash of those labels.
const LabelledAnnotation = "appstate.dev/labelled"

// Labels is the JSON of an AppState's metadata.labels, or empty.
type Labels string

func (l Labels) decode() map[string]string {
	labels := map[string]string{}
	if l != "" {
		must(json.Unmarshal([]byte(l), &labels)) // the API server has checked them
	}
	return labels
}

func (l Labels) hash() string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(l))) }

// labelledWith returns the short ids of the runs that the note gives these labels.
func (n *Notes) labelledWith(labels Labels) []string {
	if runs, same := strings.CutPrefix(n.labelled, labels.hash()); same {
		return strings.Fields(runs)
	}
	return nil
}

// Unadopted returns the listed runs whose segments lack the AppState as their owner, or may
// have other labels than it has.
func (o *Object) Unadopted() (runs []Names) {
	m := &o.Keys.Packed.Manifest
	if m.Owner == o.Meta.UID && o.Meta.Labels == "" && o.Meta.labelled == "" {
		return nil
	}
	labelled := o.Meta.labelledWith(o.Meta.Labels)
	for _, run := range m.Runs {
		if m.Owner != o.Meta.UID || !slices.Contains(labelled, run.ID.short()) {
			runs = append(runs, Names{ID: run.ID, Segments: run.Segments()})
		}
	}
	return runs
}

// Adopt notes that what [Object.Unadopted] returned has the AppState as its owner, and these labels.
func (d *Draft) Adopt(labels Labels, runs []Names) {
	if d.Keys.Packed.Owner != d.Meta.UID {
		d.editManifest(func(m *Manifest) { m.Owner = d.Meta.UID })
	}
	d.noteLabelled(labels, runs...)
}

// noteLabelled adds runs to the note, and drops those that are no longer listed.
func (d *Draft) noteLabelled(labels Labels, runs ...Names) {
	if labels == "" && d.Meta.labelled == "" {
		return
	}
	earlier, note := d.Meta.labelledWith(labels), []string{labels.hash()}
	for _, run := range d.Keys.Packed.Runs {
		if slices.Contains(earlier, run.ID.short()) || slices.ContainsFunc(runs, func(names Names) bool { return names.ID == run.ID }) {
			note = append(note, run.ID.short())
		}
	}
	if labels == "" && len(note) > len(d.Keys.Packed.Runs) {
		note = nil // no segment has a label left
	}
	if text := strings.Join(note, " "); text != d.Meta.labelled {
		d.Meta.labelled, d.changed = text, true
	}
}
