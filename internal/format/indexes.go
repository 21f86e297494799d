package format

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// MaxBatch is the most transactions that one commit may hold.
	MaxBatch = 1024
	// MaxRestoredIndex leaves a restored AppState room to count on.
	MaxRestoredIndex = maxIndex / 2

	// indexesPerGeneration leaves an index for each transaction of a commit, and one
	// above them for whatever another program wrote.
	indexesPerGeneration = 2 * MaxBatch
	// maxIndex is the highest integer that JavaScript holds exactly.
	maxIndex = 1<<53 - 1
)

// Indexes is extensions.revisions, which numbers the transactions for Consul's clients. Despite
// its stored name it has nothing to do with a history. The server raises an object's generation with
// every change, whoever makes it. So an index is made of the generation and the transaction's
// place in its commit.
type Indexes struct {
	// Base is added to every index. It keeps them rising when a restore resets the generation.
	Base uint64
	// Since is the index of the keys that have not been written since indexes were first kept.
	// It is zero while they are not kept.
	Since uint64
	// Deleted is the index of the last deletion, or a later one.
	Deleted uint64
}

// Kept reports whether commits store the index of each key that they write.
func (x Indexes) Kept() bool { return x.Since != 0 }

// Highest returns the highest index of a generation.
func (x Indexes) Highest(generation int64) uint64 {
	return x.Base + uint64(generation+1)*indexesPerGeneration - 1
}

// parseIndexes reads extensions.revisions. It also returns how often other programs have changed the
// object since the commit that wrote the text.
func parseIndexes(text string, meta Metadata, ownPatches int64) (x Indexes, changes int64, err error) {
	if text == "" {
		return x, 0, nil
	}
	var (
		uid        types.UID
		generation int64
	)
	_, err = fmt.Sscanf(text, "%s %d %d %d %d", &uid, &generation, &x.Base, &x.Since, &x.Deleted)
	if err != nil || generation < 0 || generation > maxIndex/indexesPerGeneration || max(x.Base, x.Since, x.Deleted) > maxIndex {
		return x, 0, fmt.Errorf("extensions.revisions is malformed: %q", text)
	}
	if changes = meta.Generation - generation; uid != meta.UID || changes < 0 {
		x.Base, changes = x.Highest(generation)+1, max(meta.Generation, 1)
	} else if fields := strings.Fields(text); len(fields) > 5 {
		if before, err := strconv.ParseInt(fields[5], 10, 64); err == nil && ownPatches > before && ownPatches-before <= changes {
			changes -= ownPatches - before
		}
	}
	if changes > 0 {
		// A key may have been created and deleted again, which leaves no trace.
		x.Deleted = x.Highest(meta.Generation)
	}
	return x, changes, nil
}

// ownPatches counts the library's own patches, which raise the generation but change no key, so that
// they are not taken for another program's changes. It rises by at most one with each patch.
func (e *Envelope) ownPatches() int64 {
	if e.Ledger.Pause > 0 {
		return e.Leader.Patches + 1
	}
	return e.Leader.Patches
}

// text returns extensions.revisions for the commit that replaces the object with this metadata.
func (x Indexes) text(meta Metadata, ownPatches int64) string {
	if !x.Kept() {
		return ""
	}
	return fmt.Sprintf("%s %d %d %d %d %d", meta.UID, meta.Generation+1, x.Base, x.Since, x.Deleted, ownPatches)
}
