// Package mutant takes one safeguard at a time out of the client library, so that
// the robustness test can show that it would notice. The checkout is never changed:
// the go command builds from an overlay.
package mutant

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Mutant is one replacement in one source file.
type Mutant struct {
	// Name is what the mutant lacks.
	Name           string
	file, old, new string
}

var (
	// NoFence lets a fenced handle work in any term.
	NoFence = Mutant{
		Name: "the fence", file: "internal/state/fence.go",
		old: "if fence != nil {", new: "if false {",
	}
	// NoGrantCheck lets the fence of a lock work after its grant is over.
	NoGrantCheck = Mutant{
		Name: "the grant check", file: "internal/state/fence.go",
		old: "return o.checkGrant(fence)", new: "return nil // unchecked",
	}
	// NoCollectionRule deletes the segments of an upload that is over, even if they are listed.
	NoCollectionRule = Mutant{
		Name: "the collection rule", file: "internal/engine/pack/collect.go",
		old: "inUse := manifest", new: "inUse := false && manifest",
	}
	// NoCommitID never finds a commit in the ledger, so a lost reply counts as a lost write.
	NoCommitID = Mutant{
		Name: "the commit id", file: "internal/format/commitlog.go",
		old: "case l.find(id) >= 0:", new: "case false:",
	}
	// NoConfirmingRead answers a transaction that wrote nothing from the replica.
	NoConfirmingRead = Mutant{
		Name: "the confirming read", file: "internal/engine/commit/settle.go",
		old: "func(r *Request) bool { return r.readSinceCall }", new: "func(*Request) bool { return true }",
	}
	// NoReceiptCheck takes a proposal again that has its receipt.
	NoReceiptCheck = Mutant{
		Name: "the receipt check", file: "internal/format/proposal.go",
		old: "taken := e.Receipts", new: "taken := false && e.Receipts",
	}
	// NoSocketCheck takes every holder in the same pod for gone.
	NoSocketCheck = Mutant{
		Name: "the look at a holder's socket", file: "internal/presence/presence.go",
		old: " && isUnbound(socketName(name))", new: "",
	}
	// NoReadCheck applies a proposed transaction whatever has become of what it read.
	NoReadCheck = Mutant{
		Name: "the read check", file: "internal/state/replay.go",
		old: "found == nil || !bytes", new: "found == nil || false && !bytes",
	}
)

// NoTrueClock changes Go's own source, so its root is GOROOT. The wall clock is then wrong by up
// to 45 minutes, differently in each process, and jumps every 8.6 s. The monotonic clock stays.
var NoTrueClock = Mutant{
	Name: "the true time", file: "src/time/time.go",
	old: "sec += unixToInternal - minWall", new: "sec += unixToInternal - minWall + ((startNano+mono>>33*3)%7-3)*15*60",
}

// Overlay writes the changed source into dir, and returns the file to give to
// go build -overlay. root is the top of the checkout.
func (m Mutant) Overlay(root, dir string) (string, error) {
	original := filepath.Join(root, m.file)
	source, err := os.ReadFile(original)
	if err != nil {
		return "", fmt.Errorf("take out %s: %w", m.Name, err)
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		return "", fmt.Errorf("take out %s: %s has %q %d times, not once: update test/robustness/mutant", m.Name, m.file, m.old, n)
	}
	changed, overlay := filepath.Join(dir, filepath.Base(m.file)), filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(changed, []byte(strings.Replace(string(source), m.old, m.new, 1)), 0o600); err != nil {
		return "", err
	}
	index, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	if err != nil {
		return "", err
	}
	return overlay, os.WriteFile(overlay, index, 0o600)
}
