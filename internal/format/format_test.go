package format

import (
	"os"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The file is what users have stored, and never changes.
func TestAStoredLedgerKeepsItsCommits(t *testing.T) {
	object, err := os.ReadFile("../../client/store/testdata/format-1/appstate.json")
	require.NoError(t, err)
	d, err := Split(string(object))
	require.NoError(t, err)
	assert.Len(t, d.ledger.Commits.commits, 2)
	assert.Zero(t, d.ledger.Commits.horizon)
}

func TestTheRecordOfCommitsProvesOnlyWhatItReaches(t *testing.T) {
	base := parseCommitLog(0, "").add("first", "")
	landed, lost := base.add("ours", ""), base.add("theirs", "")
	assert.Equal(t, NotCommitted, base.OutcomeOf("ours", base), "a patch moved the object on")

	previous := CommitID("")
	for range 10 * commitLogLength {
		id := NewCommitID()
		landed, lost, previous = landed.add(id, previous), lost.add(id, previous), id
	}
	assert.Equal(t, Committed, landed.OutcomeOf("ours", base), "one busy writer pushes no other out")
	assert.Equal(t, NotCommitted, lost.OutcomeOf("ours", base))
	assert.Equal(t, Unknown, parseCommitLog(landed.Sequence, lost.text[1:]).OutcomeOf("ours", base))
	assert.Equal(t, Unknown, parseCommitLog(lost.Sequence+1, lost.text).OutcomeOf("ours", base))

	for range commitLogLength {
		landed = landed.add(NewCommitID(), "")
	}
	assert.Equal(t, Unknown, landed.OutcomeOf("ours", base))
}

func FuzzQuotedLength(f *testing.F) {
	for c := range rune(128) {
		f.Add(string(c))
	}
	f.Add("€\u2027\u2028\u2029\u202a\ufffd")
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) {
			require.Equal(t, len(appendQuoted(nil, text)), QuotedLength(text))
		}
	})
}
