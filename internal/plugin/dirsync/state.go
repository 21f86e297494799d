package dirsync

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
)

// stateVersion is the one that is written. Version 1 is the same without a journal.
const stateVersion = 2

// state is what a directory remembers. It is a stored format: see docs/design/sync.md.
type state struct {
	Version int `json:"version"`
	// Journal is the id of the journal that continues this state, if one does.
	Journal string `json:"journal,omitempty"`
	source
	// UID is that of the AppState to which Files and Sent refer.
	UID string `json:"uid"`
	// Synced is true once the directory has been filled.
	Synced bool `json:"synced"`
	// Files has the base of each path: its content when file and key last agreed.
	Files map[string]volume.Digest `json:"files"`
	// Sent has, oldest first, the contents that were pushed to a path's key since its
	// base was set, and that may or may not have been committed.
	Sent  map[string][]volume.Digest `json:"sent,omitempty"`
	Moves []*move                    `json:"moves,omitempty"`

	// versions is saved apart. It is nil until this build has pushed from the directory.
	versions versions
	unsaved  unsaved
}

// source is what a directory is a copy of.
type source struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Prefix    string `json:"prefix"`
}

func (s source) String() string {
	return fmt.Sprintf("appstate %q with the prefix %q", s.Namespace+"/"+s.Name, s.Prefix)
}

// move is the creation, replacement or removal of a file. It is remembered from
// before it is tried until its slot is empty.
type move struct {
	Slot volume.Slot `json:"slot"`
	Path string      `json:"path"`
	// From is the path's base before the move, and To the one after.
	From volume.Digest `json:"from"`
	To   volume.Digest `json:"to"`
	// Done is true if the move has been made, and Files says so.
	Done bool `json:"done"`

	// made is zero for a move that an earlier run completed.
	made time.Time
	// heldUntil is when to look again at a slot that someone may still write to.
	heldUntil time.Time
}

// age is how long ago a move was made. Across runs the slot's name tells, to the second.
func (m *move) age() time.Duration {
	if !m.made.IsZero() {
		return time.Since(m.made)
	}
	stamp, _, _ := strings.Cut(string(m.Slot), "-")
	staged, _ := time.Parse(slotTime, stamp) // A name without a time counts as old.
	return time.Since(staged.Add(time.Second))
}

func newState(source source) *state {
	return &state{Version: stateVersion, source: source, unsaved: unsaved{whole: true},
		Files: map[string]volume.Digest{}, Sent: map[string][]volume.Digest{}}
}

var (
	digestPattern = regexp.MustCompile(`^([0-9a-f]{64})?$`)
	slotPattern   = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)
)

func parseState(content []byte) (*state, error) {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(content, &header); err != nil {
		return nil, err
	}
	if header.Version < 1 || header.Version > stateVersion {
		return nil, fmt.Errorf("it has version %d, and this build reads up to %d", header.Version, stateVersion)
	}
	var read state
	if err := json.Unmarshal(content, &read); err != nil {
		return nil, err
	}

	s := newState(read.source)
	s.Journal, s.UID, s.Synced = read.Journal, read.UID, read.Synced
	if err := s.apply(update{Files: read.Files, Sent: read.Sent, Moves: &read.Moves}); err != nil {
		return nil, err
	}
	s.unsaved = unsaved{}
	return s, nil
}

func checkEntry(path string, digests ...volume.Digest) error {
	if err := volume.CheckPath(path); err != nil {
		return fmt.Errorf("%q: %w", path, err)
	}
	if slices.ContainsFunc(digests, func(d volume.Digest) bool { return !digestPattern.MatchString(string(d)) }) {
		return fmt.Errorf("%q has a malformed digest", path)
	}
	return nil
}

func (s *state) setBase(path string, base volume.Digest) {
	if s.Files[path] == base {
		return
	}
	s.touch(path)
	delete(s.Sent, path)
	if s.Files[path] = base; base == volume.Absent {
		delete(s.Files, path)
	}
}

// reset forgets every base, and binds the state to the AppState with this UID. Without
// a base, a missing file or key is never taken for a deletion.
func (s *state) reset(uid string) {
	s.UID, s.unsaved.whole = uid, true
	clear(s.Files)
	clear(s.Sent)
}

func (s *state) complete(m *move) {
	s.setBase(m.Path, m.To)
	m.Done, m.made, s.unsaved.moves = true, time.Now(), true
}

// drop forgets the moves that match.
func (s *state) drop(match func(*move) bool) {
	before := len(s.Moves)
	s.Moves = slices.DeleteFunc(s.Moves, match)
	s.unsaved.moves = s.unsaved.moves || len(s.Moves) != before
}
