package projector

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/format"
)

const (
	// rateWindow is the time over which the write rate is averaged.
	rateWindow = 30 * time.Second
	// minBusyWrites is how many writes in the window give an AppState a rate in its status.
	// Clearing that takes one more write of status, which a rare write should not cause.
	minBusyWrites = 3
)

// rateMeter measures what the writers of one AppState add to etcd. It is safe for concurrent use.
type rateMeter struct {
	mutex sync.Mutex
	// samples has an entry for each second of the window in which there were writes.
	samples []sample
	total   int64
}

type sample struct {
	at            time.Time
	writes, bytes int64
}

// writeRate is a reading of a rateMeter.
type writeRate struct {
	bytesPerSecond float64
	// total counts all the writes that the meter has seen.
	total int64
	// quietIn is how long the AppState counts as busy if no one writes again, or zero.
	quietIn time.Duration
}

// writesBetween returns how many writes led from one state to the next that the cache
// saw. Those of status do not count, or reporting a rate would keep it alive.
func writesBetween(old, next *stored.AppState) int64 {
	switch {
	case old.UID != next.UID || old.ResourceVersion == next.ResourceVersion:
		return 0
	case next.Generation > old.Generation:
		return next.Generation - old.Generation
	case next.StatusHash != old.StatusHash:
		return 0
	}
	// A change of metadata raises no generation, and still stores the whole object.
	return 1
}

// segmentBytesBetween returns about how much the segments that next is the first to list have
// added to etcd. The list does not say how well they were compressed.
func segmentBytesBetween(old, next *stored.AppState) (bytes int) {
	if old.SegmentsHash == next.SegmentsHash {
		return 0
	}
	known := map[format.RunID]bool{}
	for _, b := range old.Blocks() {
		known[b.Run] = true
	}
	for _, b := range next.Blocks() {
		if !known[b.Run] {
			bytes += b.Segments * format.SegmentCost(b.Bytes/max(b.Segments, 1))
		}
	}
	return bytes
}

// addSegments counts some bytes with the write that was added last.
func (m *rateMeter) addSegments(bytes int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if n := len(m.samples); n > 0 {
		m.samples[n-1].bytes += int64(bytes)
	}
}

func (m *rateMeter) add(writes int64, size int, now time.Time) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.expire(now)
	if len(m.samples) == 0 || now.Sub(m.samples[len(m.samples)-1].at) >= time.Second {
		m.samples = append(m.samples, sample{at: now})
	}
	last := &m.samples[len(m.samples)-1]
	last.writes += writes
	last.bytes += writes * int64(size)
	m.total += writes
}

func (m *rateMeter) read(now time.Time) writeRate {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.expire(now)
	rate, writes := writeRate{total: m.total}, int64(0)
	for _, s := range slices.Backward(m.samples) {
		rate.bytesPerSecond += float64(s.bytes) / rateWindow.Seconds()
		if writes += s.writes; writes >= minBusyWrites && rate.quietIn == 0 {
			rate.quietIn = s.at.Add(rateWindow).Sub(now)
		}
	}
	return rate
}

func (m *rateMeter) expire(now time.Time) {
	for len(m.samples) > 0 && now.Sub(m.samples[0].at) >= rateWindow {
		m.samples = m.samples[1:]
	}
}

// String returns the rate as status has it. It is empty for a quiet AppState.
func (r writeRate) String() string {
	switch bytes := int(r.bytesPerSecond); {
	case r.quietIn == 0:
		return ""
	case bytes < 1024:
		return strconv.Itoa(bytes)
	default:
		return formatSize(bytes)
	}
}
