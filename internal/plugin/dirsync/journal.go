package dirsync

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
)

// The state is saved before and after each edit, and grows with the directory. So the
// state of a large directory is written whole only now and then. In between, each save
// appends a line to a journal. The state and the lines share a random id, so that a crash
// cannot pair the state with an earlier journal.

// minJournalFiles is the size of a directory from which a journal is quicker.
const minJournalFiles = 256

// update is one line of the journal. It is a stored format: see docs/design/sync.md.
type update struct {
	Journal string `json:"journal"`
	// Files has the base of each path that has changed, and Sent all of its pushes.
	Files map[string]volume.Digest   `json:"files"`
	Sent  map[string][]volume.Digest `json:"sent,omitempty"`
	// Moves, unless nil, replaces all moves.
	Moves *[]*move `json:"moves,omitempty"`
}

// unsaved is what has changed in a state since it was saved.
type unsaved struct {
	paths map[string]bool
	moves bool
	// whole is true if a journal cannot hold the change.
	whole bool
}

func (s *state) touch(path string) {
	if s.unsaved.paths == nil {
		s.unsaved.paths = map[string]bool{}
	}
	s.unsaved.paths[path] = true
}

func (s *state) update() update {
	u := update{Journal: s.Journal, Files: map[string]volume.Digest{}, Sent: map[string][]volume.Digest{}}
	for path := range s.unsaved.paths {
		if u.Files[path] = s.Files[path]; s.Sent[path] != nil {
			u.Sent[path] = s.Sent[path]
		}
	}
	if s.unsaved.moves {
		u.Moves = new(append([]*move{}, s.Moves...))
	}
	return u
}

// apply checks what was read from disk, and takes it in.
func (s *state) apply(u update) (err error) {
	for path, base := range u.Files {
		err = errors.Join(err, checkEntry(path, base))
		s.setBase(path, base)
		delete(s.Sent, path)
	}
	for path, sent := range u.Sent {
		err = errors.Join(err, checkEntry(path, sent...))
		for _, digest := range sent {
			s.noteSent(path, digest)
		}
	}
	if u.Moves == nil {
		return err
	}
	s.Moves = *u.Moves
	for _, m := range s.Moves {
		if m == nil || !slotPattern.MatchString(string(m.Slot)) {
			return errors.New("a move has no valid slot")
		}
		err = errors.Join(err, checkEntry(m.Path, m.From, m.To))
	}
	return err
}

// replay applies a journal. A crash may have damaged its last line, on which nothing was built.
func (s *state) replay(journal []byte) error {
	for line := range bytes.Lines(journal) {
		journal = journal[len(line):]
		var u update
		err := json.Unmarshal(line, &u)
		switch {
		case err != nil && len(journal) == 0:
			return nil
		case err == nil && u.Journal == s.Journal:
			err = s.apply(u)
		}
		if err != nil {
			return fmt.Errorf("its journal: %w", err)
		}
	}
	return nil
}

// loadJournal completes a state that a run left behind when it was killed.
func (d *directory) loadJournal() error {
	if d.state.Journal == "" {
		return nil
	}
	journal, err := d.volume.LoadJournal()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d.state.unsaved.whole = true
	return d.state.replay(journal)
}

// saveToJournal reports whether there is a journal, and it took the changes.
func (d *directory) saveToJournal() bool {
	if d.journalRoom <= 0 {
		return false
	}
	line, err := json.Marshal(d.state.update())
	d.journalRoom -= len(line)
	return err == nil && d.journalRoom > 0 && d.volume.AppendToJournal(append(line, '\n')) == nil
}
