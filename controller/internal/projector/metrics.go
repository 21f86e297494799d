package projector

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/lsm"
)

func newGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"namespace", "name"}, labels...), nil)
}

var (
	readyGauge       = newGauge("appstate_projection_ready", "1 if the ConfigMap holds what the projection selects, else 0.", "projection")
	stalledGauge     = newGauge("appstate_projection_stalled", "1 if the projection needs someone's help, else 0.", "projection")
	sizeGauge        = newGauge("appstate_size_bytes", "Size of the AppState as JSON, without its status.")
	keysGauge        = newGauge("appstate_keys", "Keys that apps have written and that are not packed, which count against the limit.")
	packedBytesGauge = newGauge("appstate_packed_bytes", "Size of the packed keys and their values, before compression.")
	packedKeysGauge  = newGauge("appstate_packed_keys", "Packed keys that have a value.")
	rateGauge        = newGauge("appstate_write_rate_bytes_per_second", "What all writers of the AppState added to etcd, averaged over 30 seconds.")
	budgetGauge      = newGauge("appstate_write_budget_bytes_per_second", "What the AppState may add to etcd. 0 is no limit.")

	hasLeaderGauge  = newGauge("appstate_has_leader", "1 if a live leader holds the term, else 0. Only for AppStates that have had an election.")
	leaderGauge     = newGauge("appstate_leader_info", "1 for the live leader's identity.", "identity")
	termGauge       = newGauge("appstate_term", "The term of the election, which rises with each new leader.")
	sessionsGauge   = newGauge("appstate_sessions", "Open sessions, dead ones included.")
	deadGauge       = newGauge("appstate_dead_sessions", "Open sessions that have not been renewed within their lease.")
	waitersGauge    = newGauge("appstate_lock_waiters", "Requests that wait for a lock or a slot.")
	partitionsGauge = newGauge("appstate_partitions", "Partitions that workers share.")
	unheldGauge     = newGauge("appstate_unheld_partitions", "Partitions that no live worker holds.")

	gauges = &collector{readings: map[types.NamespacedName]*reading{}}
)

func init() {
	metrics.Registry.MustRegister(gauges)
	limits := promauto.With(metrics.Registry)
	limits.NewGauge(prometheus.GaugeOpts{Name: "appstate_size_limit_bytes", Help: "Size to which an AppState may grow."}).
		Set(v1alpha1.MaxObjectBytes)
	limits.NewGauge(prometheus.GaugeOpts{Name: "appstate_keys_limit", Help: "Keys that apps may write to an AppState."}).
		Set(v1alpha1.MaxKeys)
	limits.NewGauge(prometheus.GaugeOpts{Name: "appstate_sessions_limit", Help: "Sessions that may be open in an AppState."}).
		Set(locks.MaxSessions)
	limits.NewGauge(prometheus.GaugeOpts{Name: "appstate_packed_limit_bytes", Help: "Size to which an AppState's packed keys may grow."}).
		Set(v1alpha1.MaxPackedBytes)
	limits.NewGauge(prometheus.GaugeOpts{Name: "appstate_packed_keys_limit", Help: "Packed keys that an AppState may have."}).
		Set(v1alpha1.MaxPackedKeys)
}

// collector makes each AppState's series when they are scraped. That keeps the write rate
// current between passes, and takes far less memory than a GaugeVec.
type collector struct {
	mutex    sync.Mutex
	readings map[types.NamespacedName]*reading
}

// reading is what the last report on an AppState found. It never changes.
type reading struct {
	size        format.Size
	packed      lsm.Totals
	budget      format.Budget
	meter       *rateMeter
	projections []projectionReading
	// term is 0 if there has been no election, and leader is empty if no one leads.
	term     int64
	leader   string
	sessions sessionsReading
}

type sessionsReading struct{ open, dead, waiters, partitions, unheld int }

func readSessions(all locks.Sessions, isDead map[string]bool) sessionsReading {
	r := sessionsReading{open: len(all.Open)}
	for _, session := range all.Open {
		if isDead[session.ID] {
			r.dead++
		}
	}
	for _, lock := range all.Locks {
		if !lock.Partitioned {
			r.waiters += len(lock.Waiters)
			continue
		}
		r.partitions, r.unheld = r.partitions+lock.Slots, r.unheld+lock.Slots
		for _, grant := range lock.Holders {
			if !isDead[grant.Session] && !grant.Broken {
				r.unheld--
			}
		}
	}
	return r
}

type projectionReading struct {
	name           string
	ready, stalled bool
}

func (c *collector) record(name types.NamespacedName, r *reading) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.readings[name] = r
}

func (c *collector) remove(name types.NamespacedName) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.readings, name)
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{
		readyGauge, stalledGauge, sizeGauge, keysGauge, packedBytesGauge, packedKeysGauge, rateGauge, budgetGauge,
		hasLeaderGauge, leaderGauge, termGauge, sessionsGauge, deadGauge, waitersGauge, partitionsGauge, unheldGauge,
	} {
		out <- gauge
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mutex.Lock()
	readings := maps.Clone(c.readings)
	c.mutex.Unlock()
	now := time.Now()
	for name, r := range readings {
		send := func(gauge *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, append([]string{name.Namespace, name.Name}, labels...)...)
		}
		send(sizeGauge, float64(r.size.Bytes))
		send(keysGauge, float64(r.size.Keys))
		send(packedBytesGauge, float64(r.packed.Bytes))
		send(packedKeysGauge, float64(r.packed.Keys))
		send(rateGauge, r.meter.read(now).bytesPerSecond)
		send(budgetGauge, float64(r.budget))
		if r.term > 0 {
			send(hasLeaderGauge, oneIf(r.leader != ""))
			send(termGauge, float64(r.term))
		}
		if r.leader != "" {
			send(leaderGauge, 1, r.leader)
		}
		if s := r.sessions; s.open > 0 {
			send(sessionsGauge, float64(s.open))
			send(deadGauge, float64(s.dead))
			send(waitersGauge, float64(s.waiters))
			send(partitionsGauge, float64(s.partitions))
			send(unheldGauge, float64(s.unheld))
		}
		for _, p := range r.projections {
			send(readyGauge, oneIf(p.ready), p.name)
			send(stalledGauge, oneIf(p.stalled), p.name)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
