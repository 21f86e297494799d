// Package dirsync keeps a directory and the keys under a prefix equal, both ways.
//
// The work is done in passes. A pass scans the directory, takes a snapshot of the
// AppState, and compares each path's two sides with its base: the content on which
// they last agreed, which is saved in the directory. A pass looks at the paths that
// have had an event, or whose keys differ between snapshots, and now and then at all.
//
// Three rules keep data safe:
//
//   - A key is written only if it still has the content that the decision saw.
//   - A file is never overwritten or removed. It is moved to a slot, which is a file
//     in a work directory, and deleted only once it proves to hold nothing but the base.
//   - Each write and each move is noted in the saved state beforehand, so that after
//     a crash neither is taken for someone's edit.
//
// pass.go has the steps of a pass, decide.go the three-way merge, debounce.go the delays
// before a local change counts, status.go what is remembered of a path that must wait,
// batch.go the order of pushes, and sent.go the pushes whose outcome is unknown.
// docs/design/sync.md specifies the behaviour and the stored formats.
package dirsync
