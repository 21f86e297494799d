package format

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"
)

// commitLogLength is how many writers' last commits the ledger keeps.
const commitLogLength = 64

// CommitID is drawn at random for each commit.
type CommitID string

// NewCommitID returns an id that no commit has had.
func NewCommitID() CommitID { return CommitID(rand.Text()[:13]) }

type pastCommit struct {
	sequence int64
	id       CommitID
}

// CommitLog is ledger.sequence and ledger.commits. From it a writer whose reply was
// lost can tell whether its commit landed.
type CommitLog struct {
	// Sequence counts the commits.
	Sequence int64

	// commits lists every commit whose sequence is above horizon, except those whose
	// writers have committed again since.
	commits []pastCommit
	horizon int64
	// text is ledger.commits as it is stored.
	text string
}

// parseCommitLog takes any text. A malformed one lists no commit, and proves nothing.
func parseCommitLog(sequence int64, text string) CommitLog {
	blank := CommitLog{Sequence: sequence, horizon: sequence, text: text}
	fields := strings.Split(text, " ")
	if len(fields) < 2 {
		return blank
	}
	l := CommitLog{Sequence: sequence, text: text}
	l.horizon, _ = strconv.ParseInt(fields[0], 10, 64)
	for _, field := range fields[1 : len(fields)-1] {
		number, id, _ := strings.Cut(field, ":")
		past := pastCommit{id: CommitID(id)}
		past.sequence, _ = strconv.ParseInt(number, 10, 64)
		l.commits = append(l.commits, past)
	}
	// This checks both the syntax and the checksum.
	if l.format() != text {
		return blank
	}
	return l
}

// Equal reports whether there has been no commit between two logs.
func (l CommitLog) Equal(other CommitLog) bool {
	return l.Sequence == other.Sequence && l.text == other.text
}

func (l CommitLog) format() string {
	out := strconv.AppendInt(nil, l.horizon, 10)
	for _, past := range l.commits {
		out = append(strconv.AppendInt(append(out, ' '), past.sequence, 10), ':')
		out = append(out, past.id...)
	}
	sum := crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s", l.Sequence, out))
	return fmt.Sprintf("%s %08x", out, sum)
}

func (l CommitLog) find(id CommitID) int {
	return slices.IndexFunc(l.commits, func(past pastCommit) bool { return past.id == id })
}

// add returns the log after one more commit. It drops the same writer's
// previous one, so that a busy writer does not push out the others.
func (l CommitLog) add(id, previous CommitID) CommitLog {
	if l.Sequence < math.MaxInt64 {
		l.Sequence++
	}
	l.commits = slices.DeleteFunc(slices.Clone(l.commits), func(past pastCommit) bool { return past.id == previous })
	l.commits = append(l.commits, pastCommit{sequence: l.Sequence, id: id})
	for len(l.commits) > commitLogLength {
		l.horizon, l.commits = max(l.horizon, l.commits[0].sequence), l.commits[1:]
	}
	l.text = l.format()
	return l
}

// Outcome is what became of a commit.
type Outcome int

const (
	// Unknown means that it may or may not have been applied.
	Unknown Outcome = iota
	// Committed means that it was applied.
	Committed
	// NotCommitted means that it was not applied, and never will be.
	NotCommitted
)

// OutcomeOf looks up a commit that was made when the log was base. l must be of the same
// object, at a later resourceVersion, so that the commit can no longer land.
func (l CommitLog) OutcomeOf(id CommitID, base CommitLog) Outcome {
	switch {
	case l.find(id) >= 0:
		return Committed
	case l.Equal(base), l.Sequence > base.Sequence && l.horizon <= base.Sequence:
		// The log is complete since base, and the commit is not in it.
		return NotCommitted
	}
	return Unknown
}
