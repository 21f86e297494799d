package projector

import (
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/stored"
)

const (
	statusQuiet = time.Second
	// statusMaxLag leaves time for the write within the ten seconds that are promised.
	statusMaxLag = 9500 * time.Millisecond
)

// reports decides when the status of one AppState is written. Such a write makes the
// next conditional write of every app fail, so it must be rare on a busy object.
type reports struct {
	// specHash is that of the last generation reported, or nil.
	specHash   *uint64
	generation int64
	writes     reconciling.Debounce

	written           v1alpha1.AppStateStatus
	writtenVersion    string
	writtenGeneration int64
	writtenAt         time.Time
	// rateTotal is the total of the last write rate that was written.
	rateTotal int64
}

// status returns the object's status, or the one last written if that is newer.
func (r *reports) status(state *v1alpha1.AppState) v1alpha1.AppStateStatus {
	if order, err := resourceversion.CompareResourceVersion(state.ResourceVersion, r.writtenVersion); err == nil && order < 0 {
		return r.written
	}
	return state.Status
}

// delay returns how long status should wait, or zero.
func (r *reports) delay(state *stored.AppState, urgent bool, now time.Time) time.Duration {
	if state.Generation != r.generation {
		r.generation = state.Generation
		r.writes.Touch(now)
	}
	if urgent || r.specHash == nil || *r.specHash != state.SpecHash {
		return 0
	}
	return r.writes.Remaining(now, statusQuiet, statusMaxLag)
}

// rateToReport returns the writeRate for status, and how soon to ask again, or zero. shown is
// what status has now. If status is not being written anyway, the rate causes a write only
// when there were writes since the last one, or to say that the AppState is quiet. So a rate
// that merely decays writes nothing, and neither does one that an older CRD prunes.
func (r *reports) rateToReport(shown string, rate writeRate, writing bool, now time.Time) (string, time.Duration) {
	text := rate.String()
	if !writing {
		if text == shown || text != "" && rate.total == r.rateTotal {
			return shown, rate.quietIn
		}
		if wait := statusMaxLag - now.Sub(r.writtenAt); wait > 0 {
			return shown, wait
		}
	}
	return text, rate.quietIn
}

func (r *reports) wrote(state *v1alpha1.AppState, status v1alpha1.AppStateStatus, version string, now time.Time) {
	r.written, r.writtenVersion, r.writtenGeneration, r.writtenAt = status, version, state.Generation, now
}

// justWrote reports whether status was written for this generation within statusMaxLag.
func (r *reports) justWrote(state *v1alpha1.AppState, now time.Time) bool {
	return r.writtenGeneration == state.Generation && now.Sub(r.writtenAt) < statusMaxLag
}

// reported notes that status now describes this generation.
func (r *reports) reported(state *stored.AppState) {
	r.specHash, r.writes = new(state.SpecHash), reconciling.Debounce{}
}
