package format

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// ClockTolerance is how far the clocks of one cluster's API servers are assumed to be apart at most.
const ClockTolerance = time.Minute

// WriteTime is the API server's own stamp on the last write of a Lease or a heartbeat, to the
// second. It is zero if the object has none.
type WriteTime struct{ time.Time }

func writeTimeOf(meta *metav1.ObjectMeta) WriteTime {
	if !slices.ContainsFunc(meta.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == v1alpha1.FieldManager && e.Time != nil }) {
		return WriteTime{}
	}
	// An object that was restored from a backup may bring its old managedFields.
	latest := meta.CreationTimestamp.Time
	for _, entry := range meta.ManagedFields {
		if entry.Manager == v1alpha1.FieldManager && entry.Time != nil && entry.Time.After(latest) {
			latest = entry.Time.Time
		}
	}
	return WriteTime{latest}
}

// Age is a lower bound on the time from the write to another time of the server's. It is zero if either is unknown.
func (w WriteTime) Age(now time.Time) time.Duration {
	if w.IsZero() || now.IsZero() {
		return 0
	}
	return max(0, now.Sub(w.Time)-time.Second)
}

// LongPast reports whether a lease that was last renewed at w has run out by now, whichever API servers told the two times.
func (w WriteTime) LongPast(lease time.Duration, now time.Time) bool {
	return w.Age(now) >= lease+ClockTolerance
}
