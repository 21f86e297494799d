package history

import "k8s.io/apimachinery/pkg/types"

// Recreated is added to every number of an AppState that was created again: its terms
// and checkpoint ids. Its counters start there too, from their defaults. So numbers still rise
// through a round, and tell the two objects apart.
const Recreated = 1_000_000

// Number returns what stands for n in a history, if n is from the AppState with this UID.
func Number(n int64, uid, firstUID types.UID) int64 {
	if uid != firstUID {
		return Recreated + n
	}
	return n
}

// Interval is a span of time.
type Interval struct{ From, Until Time }

// RecreatedDuring reports whether the AppState may have been absent at some time in the interval.
func (h *History) RecreatedDuring(from, until Time) bool {
	return h.Recreation != nil && from <= h.Recreation.Until && until >= h.Recreation.From
}
