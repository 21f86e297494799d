package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/jsonpatch"
)

// Fence names one term of one AppState's election. It converts to and from store.Fence.
type Fence struct {
	Namespace, Name string
	UID             types.UID
	Term            int64
	Nonce           string
}

func (f Fence) String() string {
	return fmt.Sprintf("%s/%s/%s/%d/%s", f.Namespace, f.Name, f.UID, f.Term, f.Nonce)
}

// ParseFence reads the output of [Fence.String].
func ParseFence(text string) (Fence, error) {
	if parts := strings.Split(text, "/"); len(parts) == 5 && !slices.Contains(parts, "") {
		if term, err := strconv.ParseInt(parts[3], 10, 64); err == nil && term > 0 {
			return Fence{Namespace: parts[0], Name: parts[1], UID: types.UID(parts[2]), Term: term, Nonce: parts[4]}, nil
		}
	}
	return Fence{}, fmt.Errorf("fence %.200q is not NAMESPACE/NAME/UID/TERM/NONCE", text)
}

// MaxAddresses is how many addresses a leader may publish.
const MaxAddresses = 16

var addressName = regexp.MustCompile(`^[-._a-zA-Z0-9]{1,63}$`)

// CheckAddress says why a leader cannot publish an address under a name.
func CheckAddress(name, address string) error {
	if !addressName.MatchString(name) {
		return fmt.Errorf("the name must match %s", addressName)
	}
	if len(address) > 1024 || !utf8.ValidString(address) {
		return errors.New("the address must be at most 1024 bytes of UTF-8")
	}
	return nil
}

// Claim is one holder's leader record. Its patches test the UID and the term, but not
// the resourceVersion, so writes of data never conflict with them. Each is safe to send twice.
type Claim struct {
	Fence         Fence
	Holder        string
	LeaseDuration time.Duration
	// Presence goes into the Lease: see [Lease.Presence].
	Presence string
	// Patches is leader.patches as last seen. If that is out of date, a patch passes for another program's.
	Patches int64
}

// claimedLeader is a v1alpha1.Leader that keeps its empty addresses, for patches to add to.
type claimedLeader struct {
	Term                int64    `json:"term"`
	Holder              string   `json:"holder"`
	Nonce               string   `json:"nonce"`
	LeaseDurationMillis int64    `json:"leaseDurationMillis"`
	Addresses           struct{} `json:"addresses"`
	Patches             int64    `json:"patches"`
}

// TakePatch starts the fence's term, if the present one is the one before it.
func (c Claim) TakePatch(p Payment) (types.PatchType, []byte) {
	leader := claimedLeader{Term: c.Fence.Term, Holder: c.Holder, Nonce: c.Fence.Nonce, LeaseDurationMillis: ceilMillis(c.LeaseDuration), Patches: c.Patches + 1}
	if c.Fence.Term > 1 {
		// The fields are set one by one, so that those of a newer CRD stay.
		return p.patch(c.Fence.UID, jsonpatch.Test("/leader/term", c.Fence.Term-1), c.count(),
			jsonpatch.Add("/leader/term", leader.Term), jsonpatch.Add("/leader/holder", leader.Holder), jsonpatch.Add("/leader/nonce", leader.Nonce),
			jsonpatch.Add("/leader/leaseDurationMillis", leader.LeaseDurationMillis), jsonpatch.Add("/leader/addresses", leader.Addresses))
	}
	// Before the first term there is no field to test. The CRD's rules refuse a rival's
	// claim of it, and a merge keeps the addresses if a copy of ours arrives late.
	body, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Leader   claimedLeader     `json:"leader"`
	}{metav1.ObjectMeta{UID: c.Fence.UID, Annotations: p.annotations()}, leader})
	must(err)
	return types.MergePatchType, body
}

// ReleasePatch ends the term.
func (c Claim) ReleasePatch() Patch {
	// Removing a field that is absent would fail, so the addresses are added first.
	return c.duringTerm(jsonpatch.Add("/leader/addresses", struct{}{}),
		jsonpatch.Remove("/leader/addresses"), jsonpatch.Remove("/leader/holder"), jsonpatch.Remove("/leader/nonce"))
}

// AddAddressPatch adds an address to those that are there.
func (c Claim) AddAddressPatch(name, address string) Patch {
	return c.duringTerm(jsonpatch.Add("/leader/addresses/"+jsonpatch.Escape(name), address))
}

// OnlyAddressPatch replaces all addresses by one.
func (c Claim) OnlyAddressPatch(name, address string) Patch {
	return c.duringTerm(jsonpatch.Add("/leader/addresses", map[string]string{name: address}))
}

func (c Claim) duringTerm(operations ...jsonpatch.Operation) Patch {
	return func(p Payment) (types.PatchType, []byte) {
		return p.patch(c.Fence.UID, append([]jsonpatch.Operation{
			jsonpatch.Test("/leader/term", c.Fence.Term), jsonpatch.Test("/leader/nonce", c.Fence.Nonce), jsonpatch.Test("/leader/holder", c.Holder),
			c.count(),
		}, operations...)...)
	}
}

func (c Claim) count() jsonpatch.Operation { return jsonpatch.Add("/leader/patches", c.Patches+1) }

func ceilMillis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// HadElection reports whether anyone can have led under a leader record. A stored AppState with
// packed keys may have the term 1 without an election. Unlike a claim, that has no lease duration.
func HadElection(leader v1alpha1.Leader) bool {
	return leader.Term > 1 || leader.Term == 1 && (leader.LeaseDurationMillis != 0 || leader.Holder != "")
}
