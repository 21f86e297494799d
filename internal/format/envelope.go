// Package format knows the bytes that AppState stores: how an AppState, its segments, its Lease, its
// heartbeats and its proposals are decoded and encoded, and how large they are. It makes no request and no
// decision. docs/design/format.md is the specification.
//
// [Split] cuts the server's JSON into a [Document]. That decodes into an [Envelope] and a [Record]
// for each plain key, and [Envelope.Encode] puts them together again.
package format

import (
	"cmp"
	"strconv"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Envelope is all of a stored AppState but its keys and sessions. It includes the fields that this
// build does not know, since a commit must send them back.
type Envelope struct {
	Meta     Metadata
	Spec     v1alpha1.AppStateSpec
	Leader   v1alpha1.Leader
	Ledger   Ledger
	Indexes  Indexes
	Receipts Receipts
	// Tokens is the last token that a lock was granted with.
	Tokens int64
	// Unwritable says why this build may read the object, but must not write it.
	Unwritable error

	// passThrough is the JSON of the top-level members that a commit sends back
	// unchanged. A comma follows each. statusBytes is the part of it that is status.
	passThrough string
	statusBytes int
	// leaderText is the JSON of the leader record, if there is one.
	leaderText string
	// extensionsPassThrough is like passThrough, for the unknown members of extensions.
	extensionsPassThrough string
	hadExtensions         bool
	// overhead is the size of the object without its keys, its sessions and its status.
	overhead int
	// contentHash is that of the document that was decoded. It is zero for the result
	// of our own commit, whose id identifies the content.
	contentHash uint64
}

// Ledger is the library's bookkeeping in an object.
type Ledger struct {
	Commits CommitLog
	// Pause is how long one writer has asked the others to wait.
	Pause time.Duration

	// unlistedStamp is the stamp of every key that ledger.stamps does not list.
	unlistedStamp Stamp
	// passThrough is the JSON of the members that this build does not know.
	passThrough string
}

// MaxPause bounds Ledger.Pause.
const MaxPause = 5 * time.Second

// SetMetadata replaces the metadata of an object with this content.
func (e *Envelope) SetMetadata(meta Metadata, content Usage) {
	e.Meta = meta
	e.overhead = e.measureOverhead(content)
}

// WritersKnowFolders reports whether every commit so far was made by a program that can read packed folders.
func (e *Envelope) WritersKnowFolders() bool {
	return cmp.Or(e.Meta.KnowsFolders, "0") == strconv.FormatInt(e.Ledger.Commits.Sequence, 10)
}

// AddCommit enters a commit in the ledger. previous is the same writer's last commit, if any.
func (e *Envelope) AddCommit(id, previous CommitID, content Usage) {
	// A new stamp for unlisted keys keeps a deleted key's version from coming back
	// when another writer recreates it. But then every key must be listed, for
	// which an object that others have filled past the limit may have no room.
	if e.Size(content).Bytes <= v1alpha1.MaxObjectBytes {
		e.Ledger.unlistedStamp = NewStamp()
	}
	knew := e.WritersKnowFolders()
	e.Ledger.Commits, e.Ledger.Pause, e.Meta.KnowsFolders = e.Ledger.Commits.add(id, previous), 0, ""
	if knew {
		e.Meta.KnowsFolders = strconv.FormatInt(e.Ledger.Commits.Sequence, 10)
	}
	e.contentHash, e.hadExtensions, e.overhead = 0, e.HasExtensions(content), e.measureOverhead(content)
}
