package format

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

const (
	// maxReceipts is how many writers' receipts are kept, and maxReceiptBytes how much they may take.
	maxReceipts     = 1024
	maxReceiptBytes = 48 << 10
	// receiptLifetime is for how long a receipt is kept, and a key that no committer uses.
	receiptLifetime = 2 * time.Minute
)

// WriterID is drawn at random for each open store. It is a [Stamp] as text.
type WriterID string

// NewWriterID returns an id that no store has had.
func NewWriterID() WriterID { return WriterID(NewStamp().String()) }

// SealKey seals an AppState's proposals. It is zero if there is none.
type SealKey [32]byte

// Result is what became of one change of a proposal.
type Result struct {
	Applied bool
	// Number is what the caller of an applied change must learn, such as a sum.
	Number int64
}

// Receipt says that a proposal has been taken.
type Receipt struct {
	Writer WriterID
	// Number is the proposal's. Sequence and Time are those of the commit that took it.
	Number, Sequence int64
	Time             time.Time
	// Results is empty if the whole proposal was declined.
	Results []Result
}

// Applied counts the proposal's changes that were applied.
func (r Receipt) Applied() (count int) {
	for _, result := range r.Results {
		if result.Applied {
			count++
		}
	}
	return count
}

// Receipts is extensions.receipts. It never changes, and its zero value is an absent member.
// The key and the receipts are one text, so whatever loses the receipts makes all proposals unreadable too.
type Receipts struct {
	Key SealKey
	// Horizon is the highest sequence of a receipt that is no longer kept.
	Horizon int64

	// of is the tag of the AppState's UID, so that a copy of the object does not keep the key.
	of digest
	// used is when a committer last made a commit.
	used time.Time
	// kept has each writer's last receipt, oldest first.
	kept []Receipt
	// text is the stored form. It is out of date between [Receipts.With] and [Envelope.CommitReceipts].
	text string
}

// Exist reports whether there is a key.
func (r Receipts) Exist() bool { return r.Key != SealKey{} }

// SinceUsed returns how long ago a committer last made a commit, or up to a second more.
func (r Receipts) SinceUsed(now time.Time) time.Duration { return now.Sub(r.used) }

// WritersSince returns how many writers have a receipt from that time or later.
func (r Receipts) WritersSince(then time.Time) int {
	old, _ := slices.BinarySearchFunc(r.kept, then, func(kept Receipt, then time.Time) int { return kept.Time.Compare(then) })
	return len(r.kept) - old
}

// LastSequence returns the sequence of the last commit that took a proposal, or an earlier sequence.
func (r Receipts) LastSequence() int64 {
	if len(r.kept) == 0 {
		return r.Horizon
	}
	return r.kept[len(r.kept)-1].Sequence
}

// Of returns a writer's last receipt, or the zero one.
func (r Receipts) Of(writer WriterID) Receipt {
	if i := slices.IndexFunc(r.kept, func(kept Receipt) bool { return kept.Writer == writer }); i >= 0 {
		return r.kept[i]
	}
	return Receipt{}
}

// With returns the receipts with one in place of its writer's last.
func (r Receipts) With(receipt Receipt) Receipts {
	kept := append(make([]Receipt, 0, len(r.kept)+1), r.kept...)
	r.kept = append(slices.DeleteFunc(kept, func(old Receipt) bool { return old.Writer == receipt.Writer }), receipt)
	return r
}

// CommitReceipts makes the receipts those that a commit stores, after [Envelope.AddCommit]. It drops the
// earlier ones that are too old or too many. A committer's commit draws a key if there is none.
func (e *Envelope) CommitReceipts(now time.Time, byCommitter bool, size Size) {
	// The base64 of a full AppState's receipts must leave etcd room for elections and status.
	room := min(max((v1alpha1.MaxObjectBytes-size.Bytes)*3/4, maxReceiptBytes/4), maxReceiptBytes)
	e.Receipts = e.Receipts.committed(e, now, byCommitter, room)
}

func (r Receipts) committed(e *Envelope, now time.Time, byCommitter bool, room int) Receipts {
	if byCommitter {
		if r.used = now; !r.Exist() {
			r.of = tagOf(string(e.Meta.UID))
			_, _ = rand.Read(r.Key[:]) // documented never to fail
		}
	}
	if !r.Exist() {
		return Receipts{}
	}
	encoded, bytes := make([][]byte, len(r.kept)), 0
	for i, receipt := range r.kept {
		encoded[i] = receipt.append(nil)
		bytes += len(encoded[i])
	}
	for len(r.kept) > 0 && r.kept[0].Sequence < e.Ledger.Commits.Sequence &&
		(len(r.kept) > maxReceipts || bytes > room || now.Sub(r.kept[0].Time) > receiptLifetime) {
		r.Horizon, bytes = max(r.Horizon, r.kept[0].Sequence), bytes-len(encoded[0])
		r.kept, encoded = r.kept[1:], encoded[1:]
	}
	if len(r.kept) == 0 && r.SinceUsed(now) > receiptLifetime {
		return Receipts{}
	}
	header := appendNumber(appendNumber(slices.Concat(r.Key[:], r.of[:]), r.Horizon), r.used.Unix())
	r.text = base64.StdEncoding.EncodeToString(append(header, slices.Concat(encoded...)...))
	return r
}

// How a result starts. Only the last is followed by a number.
const (
	declined = iota
	applied
	appliedWithNumber
)

func (r Receipt) append(out []byte) []byte {
	out = appendNumber(appendNumber(append(out, r.Writer...), r.Number), r.Sequence)
	out = appendNumber(appendNumber(out, r.Time.Unix()), len(r.Results))
	for _, result := range r.Results {
		switch {
		case !result.Applied:
			out = append(out, declined)
		case result.Number == 0:
			out = append(out, applied)
		default:
			out = binary.AppendUvarint(append(out, appliedWithNumber), uint64(result.Number))
		}
	}
	return out
}

// parseReceipts takes any text. A malformed one, or another object's, is no receipts and no key, which is safe.
func parseReceipts(text string, uid types.UID) Receipts {
	if text == "" {
		return Receipts{}
	}
	in, r := newReader(text), Receipts{}
	number := func() int64 { return int64(min(in.number(), math.MaxInt64)) }
	copy(r.Key[:], in.bytes(len(r.Key)))
	r.of, r.Horizon, r.used = in.code(), number(), time.Unix(number(), 0)
	for in.more() {
		receipt := Receipt{Writer: WriterID(in.bytes(codeLength)), Number: number(), Sequence: number(), Time: time.Unix(number(), 0)}
		receipt.Results = make([]Result, in.upTo(min(MaxProposedChanges, len(in.rest))))
		for i := range receipt.Results {
			kind := in.upTo(appliedWithNumber)
			if receipt.Results[i].Applied = kind != declined; kind == appliedWithNumber {
				receipt.Results[i].Number = int64(in.number())
			}
		}
		r.kept = append(r.kept, receipt)
	}
	if in.err != nil || !r.Exist() || r.of != tagOf(string(uid)) {
		return Receipts{}
	}
	r.text = strings.Clone(text)
	return r
}
