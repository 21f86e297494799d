package state_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidwall/gjson"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

// withKey returns an object after a committer's first commit.
func withKey(t testing.TB) *state.Object {
	o, err := state.Decode(`{"metadata":{"uid":"u","resourceVersion":"1"},"extensions":{"packed":["p/"],"revisions":"u 0 0 1 1"}}`)
	require.NoError(t, err)
	return committed(t, o)
}

// committed returns the object as it is read back after a committer's commit.
func committed(t testing.TB, o *state.Object) *state.Object {
	o = o.Commit(format.NewCommitID(), "")
	o.CommitReceipts(noon, true, o.Size())
	stored, err := state.Decode(string(o.Encode()))
	require.NoError(t, err)
	return stored
}

func proposalOn(o *state.Object, changes ...json.RawMessage) *format.Proposal {
	return &format.Proposal{
		Writer: format.NewWriterID(), Number: 1, Base: o.Ledger.Commits.Sequence, Deadline: noon.Add(time.Hour), Changes: changes, Key: o.Receipts.Key, UID: o.Meta.UID,
	}
}

func TestAReplayThatFindsWhatItReadDoesWhatItsFunctionWouldDo(t *testing.T) {
	o, random, held := withKey(t), rand.New(rand.NewPCG(3, 4)), map[bool]int{}
	for round := range 3000 {
		var first, again string
		seed, info := random.Uint64(), state.TxInfoAt(noon)
		draft := o.Edit(info)
		change := state.Attempt(draft, randomFunction(seed, &first))
		encoded := draft.Propose(change.Replay(o), nil)
		if o = disturb(t, random, o); !change.Writes() || encoded == nil {
			continue
		}
		proposed, err := state.DecodeProposed(encoded)
		require.NoError(t, err)
		replayed, redone := o.Edit(info), o.Edit(info)
		_, err = proposed.Operation.Apply(replayed)
		if held[err == nil]++; err == nil {
			state.Attempt(redone, randomFunction(seed, &again))
			require.Equal(t, first, again, "round %d", round)
			require.Equal(t, contentOf(redone), contentOf(replayed), "round %d", round)
		}
	}
	assert.Greater(t, min(held[true], held[false]), 100)
}

func TestAReplayIsStaleOnceAKeyThatItReadHasExpired(t *testing.T) {
	d := withKey(t).Edit(state.TxInfoAt(noon))
	apply(t, d, &state.Put{Key: "lease", Lifetime: state.Lifetime{TTL: new(time.Second)}})
	o := d.Finish()
	renewal := state.Attempt(o.Edit(state.TxInfoAt(noon)), func(tx *state.Tx) error {
		if _, err := tx.Get("lease"); err != nil {
			return err
		}
		return tx.Put("lease", nil, state.Condition{}, state.Lifetime{})
	}).Replay(o)
	apply(t, o.Edit(state.TxInfoAt(noon)), renewal)
	_, err := renewal.Apply(o.Edit(state.TxInfoAt(noon.Add(2 * time.Second))))
	assert.Error(t, err, "although no commit has removed the key")
}

func TestAProposalIsTakenOnceAlthoughMoreWritersComeThanReceiptsAreKept(t *testing.T) {
	o := withKey(t)
	var taken []*format.Proposal
	for range 6 {
		for range 250 {
			p, d := proposalOn(o), o.Edit(state.TxInfoAt(noon))
			require.True(t, p.MayBeTaken(&o.Envelope, noon))
			d.Acknowledge(o, p, []format.Result{{Applied: true, Number: -int64(len(taken))}, {}})
			o, taken = d.Finish(), append(taken, p)
		}
		o = committed(t, o)
	}
	assert.Equal(t, 1024, o.Receipts.WritersSince(time.Time{}))
	assert.Equal(t, []format.Result{{Applied: true, Number: -1499}, {}}, o.Receipts.Of(taken[1499].Writer).Results)
	for _, p := range taken {
		require.False(t, p.MayBeTaken(&o.Envelope, noon))
	}
}

func TestAProposalOpensOnlyUnderItsOwnNameKeyAndUID(t *testing.T) {
	o := withKey(t)
	object := string(proposalOn(o).Seal("shop", "shop.a", ""))
	_, err := format.OpenProposal(object, &o.Envelope)
	require.NoError(t, err)
	_, err = format.OpenProposal(strings.Replace(object, "shop.a", "shop.b", 1), &o.Envelope)
	require.Error(t, err)
	_, err = format.OpenProposal(object, &withKey(t).Envelope)
	require.Error(t, err)
	o.Meta.UID = "another"
	_, err = format.OpenProposal(object, &o.Envelope)
	require.Error(t, err)
}

func FuzzAProposedChangeFailsOrLeavesAnObjectThatCanBeRead(f *testing.F) {
	session, o := sessionID(0), withKey(f)
	d := o.Edit(state.TxInfoAt(noon))
	_, err := (&state.OpenSession{Session: locks.Session{ID: session}}).Apply(d)
	require.NoError(f, err)
	d.Set("p/a", "1", format.Attributes{})
	o, request := committed(f, d.Finish()), locks.Request{Session: session, Number: 1}
	d = o.Edit(state.TxInfoAt(noon))
	d.Set("k", "v", format.Attributes{Holder: session})
	for _, op := range []state.Operation{
		&state.Put{Key: "k", Value: []byte("v"), Lifetime: state.Lifetime{TTL: new(time.Second), Session: &session}}, &state.Delete{Key: "p/a"},
		&state.DeletePrefix{Prefix: []byte("p")}, &state.Increment{Key: "p/a", By: 2}, &state.Expire{By: noon}, d.Replay(state.Reads{Keys: []string{"k"}, Consul: true}),
		&state.OpenSession{Session: locks.Session{ID: sessionID(1), Consul: &locks.ConsulSession{}}}, &state.EndSession{ID: session}, &state.LiftDelay{Session: session},
		&state.Join{Member: locks.Member{Group: "g", Session: session}}, &state.Leave{Group: "g", Session: session},
		&state.Acquire{Lock: "l", Shape: locks.Shape{Slots: 2, Partitioned: true}, Request: request}, &state.Withdraw{Lock: "l", Request: request}, &state.Release{Lock: "l"},
	} {
		encoded := d.Propose(op, nil)
		_, err := state.DecodeProposed(encoded)
		require.NoError(f, err)
		f.Add([]byte(encoded))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		_, err := format.OpenProposal(fmt.Sprintf(`{"sealed":%q}`, encoded), &o.Envelope)
		require.Error(t, err)
		if !json.Valid(encoded) {
			return
		}
		p, err := format.OpenProposal(string(proposalOn(o, encoded).Seal("shop", "shop.a", "")), &o.Envelope)
		if err != nil {
			return // it nests too deeply
		}
		if change, err := state.DecodeProposed(p.Changes[0]); err == nil {
			d := o.Edit(state.TxInfo{Stamp: change.Stamp, Now: noon, TTLFrom: noon})
			if _, err := change.Operation.Apply(d); err == nil {
				committed(t, d.Finish())
			}
		}
	})
}

func FuzzAnyReceiptsCanBeCommitted(f *testing.F) {
	o := withKey(f)
	d := o.Edit(state.TxInfoAt(noon))
	d.Acknowledge(o, proposalOn(o), []format.Result{{}, {Applied: true, Number: 7}})
	f.Add(gjson.GetBytes(committed(f, d.Finish()).Encode(), "extensions.receipts").Str)
	f.Fuzz(func(t *testing.T, receipts string) {
		quoted, err := json.Marshal(receipts)
		require.NoError(t, err)
		o, err := state.Decode(fmt.Sprintf(`{"metadata":{"uid":"u","resourceVersion":"1"},"extensions":{"receipts":%s}}`, quoted))
		require.NoError(t, err)
		committed(t, o)
	})
}
