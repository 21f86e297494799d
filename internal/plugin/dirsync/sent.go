package dirsync

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
)

// A push whose reply is lost, or that a crash interrupts, may have been committed or not.
// If it was, it must not look like someone else's change. So two things are recorded
// before it is sent: its content, in the state, and the version that it would give the key.
//
// The version tells our write from another pod's of equal content. It is known only inside
// the transaction, which must be quick or it would lose every race with other writers. So
// versions have a small file of their own, which is not flushed. Losing one can cause a
// needless conflict, but loses no content.

// The most contents, and the most versions, that are remembered for one path.
const (
	maxSent     = 8
	maxVersions = 32
)

// noteSent records a push before it is sent. It reports false if it was recorded already.
func (s *state) noteSent(path string, digest volume.Digest) bool {
	sent := s.Sent[path]
	if slices.Contains(sent, digest) {
		return false
	}
	s.Sent[path] = append(sent[max(0, len(sent)+1-maxSent):], digest)
	s.touch(path)
	return true
}

// forgetSent forgets writes that are known not to have been committed.
func (s *state) forgetSent(path string, digests ...volume.Digest) {
	if len(digests) == 0 {
		return
	}
	s.touch(path)
	s.Sent[path] = slices.DeleteFunc(slices.Clone(s.Sent[path]), func(d volume.Digest) bool { return slices.Contains(digests, d) })
	if len(s.Sent[path]) == 0 {
		delete(s.Sent, path)
	}
}

// confirmSent makes a key's content the base if the key holds a push of this directory.
func (s *state) confirmSent(path string, remote volume.Digest, version store.Version) {
	sent := s.Sent[path]
	i := slices.Index(sent, remote)
	// A deleted key has no version, and a state of version 1 may have recorded none. Content must do for those.
	byContent := remote == volume.Absent || s.versions == nil
	if i < 0 || !byContent && !slices.Contains(s.versions[path], version) {
		return
	}
	s.setBase(path, remote)
	delete(s.Sent, path)
	s.touch(path)
	for _, later := range sent[i+1:] {
		s.noteSent(path, later)
	}
}

// versions has for each path, oldest first, the versions that its pushes may have given its key.
type versions map[string][]store.Version

// add keeps the oldest version when it must drop one, since the first write of an outage
// is the likeliest to have arrived.
func (v versions) add(path string, version store.Version) {
	if len(v[path]) >= maxVersions {
		v[path] = slices.Delete(v[path], 1, 2)
	}
	v[path] = append(v[path], version)
}

func (v versions) remove(path string, version store.Version) {
	if v[path] = slices.DeleteFunc(v[path], func(other store.Version) bool { return other == version }); len(v[path]) == 0 {
		delete(v, path)
	}
}

// loadVersions takes a file that cannot be read for an empty one.
func (d *directory) loadVersions() {
	content, err := d.volume.LoadVersions()
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err != nil || json.Unmarshal(content, &d.state.versions) != nil || d.state.versions == nil {
		d.state.versions = versions{}
	}
}

// prepareVersions drops the versions of the paths whose pushes are all accounted for. It
// creates the file before a directory's first push, so that a crash cannot leave a state
// that looks as if it were from before versions were recorded.
func (d *directory) prepareVersions() {
	if d.state.versions == nil {
		d.state.versions = versions{}
		d.saveVersions()
	}
	maps.DeleteFunc(d.state.versions, func(path string, _ []store.Version) bool { return d.state.Sent[path] == nil })
}

// saveVersions ignores a failure, since a full disk must not hold edits back.
func (d *directory) saveVersions() {
	if content, err := json.Marshal(d.state.versions); err == nil {
		_ = d.volume.SaveVersions(append(content, '\n'))
	}
}
