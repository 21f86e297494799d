package dirsync

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/plugin/input"
)

// directory is a volume and what it remembers.
type directory struct {
	volume *volume.Volume
	state  *state
	// abandoned has the slots of moves that were not made. They are emptied after
	// the next save, since until then an empty slot would say that they were.
	abandoned []volume.Slot
	// journalRoom is how many bytes the journal may take before the state is saved whole.
	journalRoom int
}

func openDirectory(o Options) (*directory, error) {
	v, err := volume.Open(o.Dir, volume.Options{Watch: !o.Once, ReadOnly: o.ReadOnly, Ignore: o.ignores,
		MaxFileBytes: input.MaxValueBytes, MaxPathBytes: v1alpha1.MaxKeyBytes - len(o.Prefix)})
	if err != nil {
		return nil, err
	}
	d := &directory{volume: v}
	if err := d.load(o); err != nil {
		v.Close()
		return nil, fmt.Errorf("open directory %q: %w", o.Dir, err)
	}
	return d, nil
}

func (d *directory) load(o Options) error {
	wanted, file := source{Namespace: o.Namespace, Name: o.Name, Prefix: o.Prefix}, filepath.Join(o.Dir, volume.StateFile)
	content, err := d.volume.LoadState()
	fresh := errors.Is(err, fs.ErrNotExist)
	if err == nil {
		d.state, err = parseState(content)
	}
	if err == nil {
		err = d.loadJournal()
	}
	switch {
	case fresh || err == nil && d.state.UID == "":
		d.state = newState(wanted)
	case err != nil:
		return fmt.Errorf("read its state: %w; remove %q to start afresh, which deletes no file and no key", err, file)
	case d.state.source != wanted:
		return fmt.Errorf("it is a copy of %v; use another directory, or remove %q to merge its files into %v", d.state.source, file, wanted)
	}
	d.loadVersions()
	if err := d.recover(fresh); err != nil {
		return err
	}
	if err := d.save(); fresh {
		return err
	}
	return nil // A full disk must not keep edits from being published.
}

// recover finds out which moves the last run had made when it ended.
func (d *directory) recover(fresh bool) error {
	slots, err := d.volume.Slots()
	if err != nil {
		return err
	}
	for _, m := range d.state.Moves {
		if m.Done {
			continue
		}
		// Until a move is made its slot holds the new content, which for a removal is none.
		if occupant, err := d.volume.Inspect(m.Slot); err != nil || occupant.Digest != m.To {
			d.state.complete(m)
		}
	}
	d.state.drop(func(m *move) bool { return !m.Done })

	for _, slot := range slots {
		if fresh {
			// With the state gone, nothing says that this is not someone's edit.
			if _, err := d.volume.Keep(slot, "unknown"); err != nil {
				return err
			}
		} else if !slices.ContainsFunc(d.state.Moves, func(m *move) bool { return m.Slot == slot }) {
			d.abandoned = append(d.abandoned, slot)
		}
	}
	return nil
}

// save makes the state durable if it has changed.
func (d *directory) save() error {
	changes := d.state.unsaved
	if !changes.whole && !changes.moves && changes.paths == nil {
		return nil
	}
	if changes.whole || !d.saveToJournal() {
		if err := d.saveWhole(len(d.state.Files) >= minJournalFiles); err != nil {
			return fmt.Errorf("save the state: %w", err)
		}
	}
	for _, slot := range d.abandoned {
		d.volume.Discard(slot)
	}
	d.state.unsaved, d.abandoned = unsaved{}, nil
	return nil
}

func (d *directory) saveWhole(withJournal bool) error {
	d.state.Journal, d.journalRoom = "", 0
	if withJournal {
		d.state.Journal = rand.Text()[:8]
	}
	content, err := json.Marshal(d.state)
	if err != nil {
		return err
	}
	if err := d.volume.SaveState(append(content, '\n')); err != nil {
		return err
	}
	if !withJournal {
		d.volume.RemoveJournal()
	} else if d.volume.StartJournal() == nil {
		d.journalRoom = len(content)
	}
	return nil
}

// close leaves a state with no journal, which every release can read.
func (d *directory) close() {
	if d.state.Journal != "" && !d.volume.Wiped() {
		_ = d.saveWhole(false) // The journal stands if this fails.
	}
	d.volume.Close()
}
