// Package ha keeps what a leader's successor needs to carry on: checkpoints, named
// state handles, and a counter for checkpoint ids.
//
//	checkpoints := ha.NewCheckpoints(term, blobs, "wordcount", ha.Keep(3))
//	last, err := checkpoints.Latest(ctx)
//	id, err := ha.NewCounter(term).Next(ctx)
//	saved, err := checkpoints.Add(ctx, id, payload)
//
// A payload of any size streams to [Blobs]. A pointer to it, with its size and
// checksum, is then committed to the AppState. Package cloudblob has Blobs for
// files, S3 and the other drivers of gocloud.dev/blob.
//
// # Guarantees
//
// Everything here is bound to one [election.Term], is safe for concurrent use, and
// fails with [store.ErrNotLeader] once the term is over. As in package store, a
// write that returns nil is committed, [store.ErrOutcomeUnknown] means either, and
// every other error means not committed.
//
// A blob is written whole before its pointer commits, and is deleted only when no
// pointer names it and none can come to. That holds even if the process that
// deletes it has long been deposed. Blobs that another AppState wrote are never deleted.
//
// There is nothing to close, and the end of a term or of a store keeps everything.
// [Collect] deletes what crashes left behind; call it once in each term. [CleanUp]
// and [CleanUpAll] delete a job's state for good.
//
// docs/guides/ha.md gives the assumptions, and docs/design/checkpoints.md specifies what is stored.
package ha
