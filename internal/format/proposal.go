package format

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

const (
	// MaxProposedChanges is how many changes one proposal may have.
	MaxProposedChanges = 256
	// MaxProposedBytes is the most that they may take together.
	MaxProposedBytes = 64 << 10
)

// Proposal is the changes that one writer hands to the committer. docs/design/proposals.md has the protocol.
type Proposal struct {
	Writer WriterID `json:"writer"`
	// Number rises with each proposal of the writer, from 1.
	Number int64 `json:"number"`
	// Name is what the history calls the writer.
	Name string `json:"name"`
	// Base is ledger.sequence of the state that it was made on.
	Base int64 `json:"base"`
	// Deadline is on the API server's clock.
	Deadline time.Time `json:"deadline"`
	// Urgent is whether it may use the budget's overdraft.
	Urgent bool `json:"urgent,omitempty"`
	// Changes are decoded one by one, so that one which cannot be fails alone. A proposal
	// without any asks for a turn.
	Changes []json.RawMessage `json:"changes,omitempty"`

	// Key and UID are those of the AppState. They are not sent, but the seal rests on them.
	Key SealKey   `json:"-"`
	UID types.UID `json:"-"`
	// StoredBytes is what it has added to etcd, once it has been sent or opened.
	StoredBytes int `json:"-"`
}

// AsksForTurn reports whether the writer wants to make a commit of its own.
func (p *Proposal) AsksForTurn() bool { return len(p.Changes) == 0 }

// IsFor reports whether a state is of the object, and has the key, that the proposal was made for.
func (p *Proposal) IsFor(e *Envelope) bool {
	return e.Meta.UID == p.UID && e.Receipts.Key == p.Key && e.Ledger.Commits.Sequence >= p.Base
}

// MayBeTaken reports whether the commit that replaces a state may take the proposal. No two commits
// may: the first leaves a receipt with a sequence above Base, which is either kept or under the horizon.
func (p *Proposal) MayBeTaken(e *Envelope, now time.Time) bool {
	taken := e.Receipts.Of(p.Writer).Number >= p.Number || e.Receipts.Horizon > p.Base
	return p.IsFor(e) && !taken && !now.After(p.Deadline)
}

// ProposalName returns a new name for a proposal to an AppState.
func ProposalName(appState string) string {
	return appState + "." + strings.ToLower(string(NewCommitID()))
}

// IsProposalName reports whether a name is that of a proposal to an AppState. Admission checks
// the name, whereas any app can give our label to its own objects.
func IsProposalName(appState, name string) bool {
	suffix, ok := strings.CutPrefix(name, appState+".")
	return ok && !strings.Contains(suffix, ".")
}

// ProposalSelector returns the label selector for the proposals to an AppState.
func ProposalSelector(appState string) string { return partOfLabel + "=" + appState }

// Seal returns the body of the request that stores the proposal. resourceVersion is empty for a new object.
func (p *Proposal) Seal(appState, name, resourceVersion string) []byte {
	plain, err := json.Marshal(p)
	must(err)
	meta := partMetadata(appState, p.UID, name)
	// One empty entry clears managedFields, which would be a third of a small proposal.
	meta.ResourceVersion, meta.ManagedFields = resourceVersion, []metav1.ManagedFieldsEntry{{}}
	body, err := json.Marshal(v1alpha1.AppStateProposal{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "AppStateProposal"},
		ObjectMeta: meta,
		Sealed:     base64.StdEncoding.EncodeToString(p.Key.cipher().Seal(nil, nil, plain, sealedWith(p.UID, name))),
	})
	must(err)
	return body
}

// OpenProposal reads a stored proposal with the key of a state of its AppState.
func OpenProposal(object string, e *Envelope) (*Proposal, error) {
	if !e.Receipts.Exist() {
		return nil, errors.New("the AppState has no key for proposals")
	}
	sealed, err := base64.StdEncoding.DecodeString(gjson.Get(object, "sealed").Str)
	if err != nil {
		return nil, err
	}
	plain, err := e.Receipts.Key.cipher().Open(nil, nil, sealed, sealedWith(e.Meta.UID, NameOf(object)))
	if err != nil {
		return nil, err
	}
	p := &Proposal{Key: e.Receipts.Key, UID: e.Meta.UID, StoredBytes: len(object)}
	if err := json.Unmarshal(plain, p); err != nil {
		return nil, err
	}
	if _, ok := ParseStamp(string(p.Writer)); !ok || len(p.Changes) > MaxProposedChanges {
		return nil, fmt.Errorf("the writer %.20q is malformed, or it has more than %d changes", p.Writer, MaxProposedChanges)
	}
	return p, nil
}

// NameOf returns the name of any stored object.
func NameOf(object string) string { return strings.Clone(gjson.Get(object, "metadata.name").Str) }

func sealedWith(uid types.UID, name string) []byte { return []byte(string(uid) + "/" + name) }

func (k SealKey) cipher() cipher.AEAD {
	block, err := aes.NewCipher(k[:])
	must(err)
	aead, err := cipher.NewGCMWithRandomNonce(block)
	must(err)
	return aead
}
