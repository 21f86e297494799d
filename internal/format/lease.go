package format

import (
	"encoding/json"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// MaxLeaseDuration is the longest that a Lease may ask others to wait.
const MaxLeaseDuration = 24 * time.Hour

// The annotations of the Lease. They, and not its spec, decide who holds it, so
// that clearing holderIdentity by hand does not start a second leader.
const (
	fenceAnnotation    = "appstate.dev/fence"
	releasedAnnotation = "appstate.dev/released"
	durationAnnotation = "appstate.dev/lease-duration-millis"
	presenceAnnotation = "appstate.dev/presence"
)

// Lease is an election's heartbeat. It has no owner reference: a leader whose AppState
// is deleted and created again must still be waited out. Its methods return changed copies.
type Lease struct{ coordinationv1.Lease }

// LeaseName returns the name of the Lease of an AppState's election.
func LeaseName(appState string) string { return appState + "." + v1alpha1.GroupName }

// NewLease returns an AppState's Lease before it is first stored.
func NewLease(namespace, appState string) *Lease {
	return &Lease{coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: LeaseName(appState), Namespace: namespace}}}
}

// DecodeLease reads the JSON of a stored Lease.
func DecodeLease(object string) (*Lease, error) {
	l := &Lease{}
	return l, json.Unmarshal([]byte(object), &l.Lease)
}

// Encode returns the body of the PUT that stores l.
func (l *Lease) Encode() ([]byte, error) {
	body := l.Lease
	body.APIVersion, body.Kind, body.ManagedFields = coordinationv1.SchemeGroupVersion.String(), "Lease", nil
	return json.Marshal(body)
}

// Nonce is that of the last candidate to take the Lease, or empty.
func (l *Lease) Nonce() string {
	fence, _ := ParseFence(l.Annotations[fenceAnnotation])
	return fence.Nonce
}

// Released reports whether the last holder has said that its work has stopped.
func (l *Lease) Released() bool {
	return l.Nonce() != "" && l.Annotations[releasedAnnotation] == l.Nonce()
}

// Duration is how long the Lease must stand still before it may be taken. It is zero if
// the Lease does not say.
func (l *Lease) Duration() time.Duration {
	millis, _ := strconv.ParseInt(l.Annotations[durationAnnotation], 10, 64)
	return BoundedMillis(millis, MaxLeaseDuration)
}

// WithDuration sets Duration.
func (l *Lease) WithDuration(duration time.Duration) *Lease {
	next := &Lease{*l.DeepCopy()}
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, durationAnnotation, strconv.FormatInt(ceilMillis(duration), 10))
	next.Spec.LeaseDurationSeconds = new(int32((duration + time.Second - 1) / time.Second))
	return next
}

// HeldBy returns the Lease as its holder takes or renews it. The times in it are
// for people: no candidate compares them with its own clock.
func (l *Lease) HeldBy(claim Claim) *Lease {
	next, now := l.WithDuration(claim.LeaseDuration), metav1.NowMicro()
	if l.Nonce() != claim.Fence.Nonce {
		next.Spec.AcquireTime = &now
	}
	next.Annotations[fenceAnnotation] = claim.Fence.String()
	delete(next.Annotations, releasedAnnotation)
	if next.Annotations[presenceAnnotation] = claim.Presence; claim.Presence == "" {
		delete(next.Annotations, presenceAnnotation)
	}
	next.Spec.HolderIdentity, next.Spec.RenewTime = &claim.Holder, &now
	return next
}

// Release returns the Lease as its holder gives it up.
func (l *Lease) Release() *Lease {
	next := &Lease{*l.DeepCopy()}
	next.Annotations[releasedAnnotation] = l.Nonce()
	next.Spec.HolderIdentity = nil
	return next
}

// Written is when the Lease was last taken, renewed or released.
func (l *Lease) Written() WriteTime { return writeTimeOf(&l.ObjectMeta) }

// Presence is the mark by which a later process in the holder's pod can tell that the holder has gone, or empty.
func (l *Lease) Presence() string { return l.Annotations[presenceAnnotation] }
