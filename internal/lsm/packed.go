// Package lsm holds packed keys as a log-structured merge tree. It makes no request.
//
// A write goes to the journal, which is stored in the AppState. A flush moves the journal's entries
// into a run, which is a sorted file in segments, and a merge replaces several runs by one. The
// manifest lists the runs. A run is reserved there before its segments are created, listed
// when they are complete, and retired before they are deleted.
package lsm

import (
	"encoding/base64"
	"fmt"
	"iter"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
)

// Totals counts the packed keys that have a value.
type Totals struct {
	Keys int
	// Bytes is the length of the keys and their values, and EntryBytes that of their entries.
	Bytes, EntryBytes int
}

func (t *Totals) add(r *format.Record, sign int) {
	if r != nil && r.IsLive() {
		t.Keys += sign
		t.Bytes += sign * (len(r.Key) + len(r.Value))
		t.EntryBytes += sign * format.EntryLength(r)
	}
}

func (t *Totals) addUpload(u *format.UploadedRun) {
	for _, e := range u.Entries {
		for r := range e.Records(&u.Run) {
			t.add(r, 1)
		}
	}
}

// Packed is an AppState's packed keys. A key's entry is the one in the journal, or else in the
// newest run that has one. After [Packed.Finish], a copy can be edited without a change to the original.
type Packed struct {
	Packing Packing
	Totals  Totals
	format.Manifest
	// JournalBytes is the length of the journal's entries.
	JournalBytes int

	journal Tree
	// loaded has the content of those listed blocks that are in memory.
	loaded map[format.Block]*loadedBlock
}

// Decode reads the packed keys of a typed object, whose extensions may be nil.
func Decode(x *v1alpha1.Extensions) (*Packed, error) {
	p := &Packed{}
	if x == nil {
		return p, nil
	}
	if err := format.CheckFeatures(x.Readers); err != nil {
		return nil, err
	}
	return p, p.Update(x)
}

// Update replaces p by what is stored, and keeps the blocks that are still listed. Its error matches [format.ErrCorrupt].
func (p *Packed) Update(x *v1alpha1.Extensions) (err error) {
	*p = Packed{Packing: PackingOf(x.Packed), Manifest: p.Manifest, loaded: p.loaded}
	if x.Segments != p.Text() {
		if p.Manifest, err = format.ParseManifest(strings.Clone(x.Segments)); err != nil {
			return format.Corrupt(err)
		}
		p.Load(nil)
	}
	if _, err := fmt.Sscanf(x.Totals, "%d %d %d", &p.Totals.Keys, &p.Totals.Bytes, &p.Totals.EntryBytes); err != nil && x.Totals != "" {
		return format.Corrupt(fmt.Errorf("read extensions.totals: %w", err))
	}
	entries, err := format.ParseJournal(x.Journal)
	if err != nil {
		return format.Corrupt(err)
	}
	for r := range entries.Records(&format.Run{}) {
		p.addToJournal(r)
	}
	p.Finish()
	return nil
}

// Restored returns the packed keys of an AppState that is to be created with one uploaded run, which has these records.
func Restored(packing Packing, run format.Run, records iter.Seq[*format.Record]) Packed {
	p := Packed{Packing: packing}
	if run.Stamp = format.NewStamp(); run.Blocks != nil {
		for r := range records {
			p.Totals.add(r, 1)
		}
		p.edit(func(m *format.Manifest) { m.Runs = []format.Run{run} })
	}
	return p
}

// Extensions returns the members of that field which store the packed keys.
func (p *Packed) Extensions() v1alpha1.Extensions {
	x := v1alpha1.Extensions{Packed: p.Packing, Journal: format.EncodeJournal(p.journal.All), Segments: p.Text()}
	if p.Totals != (Totals{}) {
		x.Totals = fmt.Sprintf("%d %d %d", p.Totals.Keys, p.Totals.Bytes, p.Totals.EntryBytes)
	}
	return x
}

// ExtensionBytes returns the packed keys' part of [format.Usage.ExtensionBytes].
func (p *Packed) ExtensionBytes() int {
	return len(p.Packing) + base64.StdEncoding.EncodedLen(p.JournalBytes) + len(p.Text())
}

// Put writes an entry, which may be a tombstone, to the journal. old is the key's last entry, or nil.
func (p *Packed) Put(old, r *format.Record) {
	p.Totals.add(old, -1)
	p.Totals.add(r, 1)
	p.addToJournal(r)
}

// Finish ends the edits, if there were any.
func (p *Packed) Finish() { p.journal.Finish() }

// addToJournal puts an entry in the journal.
func (p *Packed) addToJournal(r *format.Record) {
	if old := p.journal.Get(r.Key); old != nil {
		p.JournalBytes -= format.EntryLength(old)
	}
	p.journal.Put(r)
	p.JournalBytes += format.EntryLength(r)
}

// removeFromJournal takes an entry out of the journal, once a run has it.
func (p *Packed) removeFromJournal(r *format.Record) {
	p.journal.Remove(r)
	p.JournalBytes -= format.EntryLength(r)
}
