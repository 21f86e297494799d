package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/format"
)

// An Operation is a transaction as data, so that it can travel in a proposal.
type Operation interface {
	// Apply makes the edits, and returns what the caller must learn of them. After an error the draft is dropped.
	Apply(d *Draft) (int64, error)
	// verb is the operation's name in a proposal.
	verb() string
}

// operations returns an empty one of each kind.
func operations() []Operation {
	return []Operation{
		new(Put), new(Delete), new(DeletePrefix), new(Increment), new(Expire), new(Replay),
		new(OpenSession), new(EndSession), new(LiftDelay), new(Join), new(Leave), new(Acquire), new(Withdraw), new(Release),
	}
}

// Proposed is one change of a proposal.
type Proposed struct {
	Operation Operation
	Stamp     format.Stamp
	// Fence may be nil.
	Fence  *format.Fence
	Urgent bool
}

type encodedChange struct {
	Verb      string          `json:"verb"`
	Arguments json.RawMessage `json:"arguments"`
	Stamp     string          `json:"stamp"`
	Fence     *format.Fence   `json:"fence,omitempty"`
	Urgent    bool            `json:"urgent,omitempty"`
}

// Propose returns an operation of this draft's transaction as a change of a proposal. It returns nil
// if a committer would do something else with it, or it is too large.
func (d *Draft) Propose(op Operation, fence *format.Fence) json.RawMessage {
	// A store that holds only some keys deletes only those.
	if _, byPrefix := op.(*DeletePrefix); op == nil || byPrefix && d.Keys.Scoped() || d.writtenValues > format.MaxProposedBytes {
		return nil
	}
	arguments, err := json.Marshal(op)
	if err != nil {
		return nil
	}
	change, err := json.Marshal(encodedChange{Verb: op.verb(), Arguments: arguments, Stamp: d.Stamp.String(), Fence: fence, Urgent: d.Urgent})
	if err != nil || len(change) > format.MaxProposedBytes {
		return nil
	}
	return change
}

// DecodeProposed reads the output of [Draft.Propose]. It fails on any field that it does not know,
// since that may be a condition which a later release has added.
func DecodeProposed(change json.RawMessage) (Proposed, error) {
	var encoded encodedChange
	if err := decodeStrictly(change, &encoded); err != nil {
		return Proposed{}, err
	}
	stamp, ok := format.ParseStamp(encoded.Stamp)
	if !ok {
		return Proposed{}, errors.New("the stamp is malformed")
	}
	for _, op := range operations() {
		if op.verb() == encoded.Verb {
			return Proposed{Operation: op, Stamp: stamp, Fence: encoded.Fence, Urgent: encoded.Urgent}, decodeStrictly(encoded.Arguments, op)
		}
	}
	return Proposed{}, fmt.Errorf("the verb %.40q is unknown", encoded.Verb)
}

func decodeStrictly[T any](text []byte, into T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Put is [Draft.Put].
type Put struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
	Condition
	Lifetime

	written *format.Record
	uid     types.UID
}

func (*Put) verb() string { return "put" }

// Apply implements [Operation].
func (p *Put) Apply(d *Draft) (_ int64, err error) {
	p.uid = d.Meta.UID
	p.written, err = d.Put(p.Key, p.Value, p.Condition, p.Lifetime)
	return 0, err
}

// Version returns the key's new version, after Apply has succeeded. It is the same on whichever state, and
// in whichever process, the put is committed.
func (p *Put) Version() string { return p.written.Version(p.uid) }

// Delete is [Draft.Delete].
type Delete struct {
	Key string `json:"key"`
	Condition
}

func (*Delete) verb() string { return "delete" }

// Apply implements [Operation].
func (o *Delete) Apply(d *Draft) (int64, error) { return 0, d.Delete(o.Key, o.Condition) }

// DeletePrefix is [Draft.DeletePrefix].
type DeletePrefix struct {
	// Prefix may end within a character, which a JSON string could not hold.
	Prefix []byte `json:"prefix"`
}

func (*DeletePrefix) verb() string { return "deletePrefix" }

// Apply returns the count.
func (o *DeletePrefix) Apply(d *Draft) (int64, error) {
	return int64(d.DeletePrefix(string(o.Prefix))), nil
}

// Increment is [Draft.Increment].
type Increment struct {
	Key string         `json:"key"`
	By  int64          `json:"by"`
	TTL *time.Duration `json:"ttl,omitempty"`
}

func (*Increment) verb() string { return "increment" }

// Apply returns the sum.
func (o *Increment) Apply(d *Draft) (int64, error) { return d.Increment(o.Key, o.By, o.TTL) }
