package state

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

// This file has the edits that list, reserve and retire runs. Each keeps the notes on retention
// and labels in step with the manifest.

// EditManifest makes an edit of the packed keys that changes no key.
func (d *Draft) EditManifest(edit func(*lsm.Packed) error) error {
	p := &d.Keys.Packed
	before := p.Manifest
	err := edit(p)
	if p.Text() != before.Text() {
		d.Meta.Retained, d.changed = lsm.RetainedNote(&before, &p.Manifest, d.Meta.Retained, d.Now), true
	}
	return err
}

// Garbage returns the retired runs whose segments should be deleted now.
func (o *Object) Garbage(now time.Time) []format.RunSegments {
	return lsm.Garbage(&o.Keys.Packed.Manifest, o.Meta.Retained, now)
}

// Unadopted is [lsm.Unadopted].
func (o *Object) Unadopted() []format.RunSegments {
	return lsm.Unadopted(&o.Keys.Packed.Manifest, &o.Meta)
}

// Adopt notes that runs have the AppState as their owner, and these labels.
func (d *Draft) Adopt(labels format.Labels, runs []format.RunSegments) error {
	d.noteLabelled(labels, runs...)
	return d.EditManifest(func(p *lsm.Packed) error { p.Adopt(d.Meta.UID); return nil })
}

func (d *Draft) noteLabelled(labels format.Labels, runs ...format.RunSegments) {
	if note := lsm.LabelledNote(&d.Keys.Packed.Manifest, d.Meta.Labelled, labels, runs...); note != d.Meta.Labelled {
		d.Meta.Labelled, d.changed = note, true
	}
}

// list is EditManifest for an edit that lists an upload.
func (d *Draft) list(u *format.UploadedRun, edit func(*lsm.Packed) error) error {
	err := d.EditManifest(edit)
	if err == nil {
		d.noteLabelled(u.Labels, format.RunSegments{ID: u.Run.ID})
	}
	return err
}

// Install is [lsm.Packed.Install].
func (d *Draft) Install(m *lsm.Merge, u *format.UploadedRun) error {
	return d.list(u, func(p *lsm.Packed) error { return p.Install(m, u) })
}

// Attach is [lsm.Packed.Attach] for an upload of [Draft.Written] from an earlier draft of the same transaction.
func (d *Draft) Attach(u *format.UploadedRun) bool {
	return d.list(u, func(p *lsm.Packed) error {
		if !p.Attach(u, &d.Base.Keys.Packed, d.written, d.Stamp, d.storedIndex()) {
			return lsm.ErrCancelled
		}
		return nil
	}) == nil
}

// WrotePacked reports whether the draft has written or deleted a packed key.
func (d *Draft) WrotePacked() bool { return len(d.written) > 0 }

// OnlyDeletesPacked reports whether the draft has given no packed key a value.
func (d *Draft) OnlyDeletesPacked() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(d.written)), (*format.Record).IsLive)
}

// Overflows reports whether the draft's writes to packed keys are too much for the journal.
func (d *Draft) Overflows() bool {
	return d.written.Bytes() > lsm.MaxJournalWriteBytes || d.WrotePacked() && d.Size().Bytes > v1alpha1.MaxObjectBytes+leewayBytes
}

// Written returns the draft's writes to packed keys, for [format.BuildRun], and their size. They
// lack the draft's stamp and index, so they are the same on whichever state the transaction commits.
func (d *Draft) Written() (records iter.Seq2[*format.Record, error], bytes int) {
	return func(yield func(*format.Record, error) bool) {
		for _, key := range slices.Sorted(maps.Keys(d.written)) {
			r := *d.written[key]
			if r.Stamp == d.Stamp {
				if r.Stamp, r.Modified = (format.Stamp{}), 0; r.Created == d.Index() {
					r.Created = 0
				}
			}
			if !yield(&r, nil) {
				return
			}
		}
	}, d.written.Bytes()
}
