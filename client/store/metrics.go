package store

import (
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/appstate-dev/appstate/internal/engine"
)

// metrics is one collector, so that it registers whole or not at all.
type metrics struct {
	commits, conflicts, unknown prometheus.Counter
	proposals, turns, declined  prometheus.Counter
	budgetWait                  prometheus.Counter
	batchSize, latency          prometheus.Histogram
	all                         []prometheus.Collector

	// engine is set before the collector is registered.
	engine     *engine.Engine
	unregister func()
}

func newMetrics(namespace, name string) *metrics {
	labels := prometheus.Labels{"appstate_namespace": namespace, "appstate": name}
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "appstate_store_" + name, Help: help, ConstLabels: labels}
	}
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts(opts(name, help)))
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		o := opts(name, help)
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels, Buckets: buckets})
	}
	gauge := func(name, help string, value func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts(opts(name, help)), value)
	}
	m := &metrics{
		commits:    counter("commits_total", "Commits that landed."),
		conflicts:  counter("conflicts_total", "Commits that lost to another writer and were worked out again."),
		unknown:    counter("unknown_outcomes_total", "Commits whose outcome stayed unknown."),
		proposals:  counter("proposals_total", "Proposals that handed transactions to another process's commit."),
		turns:      counter("turns_total", "Times that this store asked the committer to let it commit by itself."),
		declined:   counter("declined_total", "Proposed transactions that were declined and worked out again."),
		budgetWait: counter("budget_wait_seconds_total", "Time for which commits have waited for the write budget."),
		batchSize:  histogram("batch_size", "Writing transactions in each commit.", prometheus.ExponentialBuckets(1, 2, 11)),
		latency:    histogram("commit_duration_seconds", "Time from encoding a commit to knowing that it landed.", prometheus.DefBuckets),
		unregister: func() {},
	}
	m.all = []prometheus.Collector{
		m.commits, m.conflicts, m.unknown, m.proposals, m.turns, m.declined, m.budgetWait, m.batchSize, m.latency,
		prometheus.NewCounterFunc(prometheus.CounterOpts(opts("refused_fences_total", "Calls that failed because their term or lock was over.")),
			func() float64 { return float64(m.engine.RefusedFences.Load()) }),
		gauge("committer", "1 while this store commits for other processes too.", func() float64 {
			if m.engine.IsCommitter() {
				return 1
			}
			return 0
		}),
		gauge("size_bytes", "Size of the AppState, as it counts against the limit.",
			func() float64 { return float64(m.engine.Snapshot().Object().Size().Bytes) }),
		gauge("staleness_seconds", "Upper bound on how far snapshots trail the server.",
			func() float64 { return m.engine.Staleness().Seconds() }),
	}
	return m
}

func (m *metrics) register(registerer prometheus.Registerer, e *engine.Engine) error {
	if m.engine = e; registerer == nil {
		return nil
	}
	if err := registerer.Register(m); err != nil {
		return fmt.Errorf("register metrics: %w", err)
	}
	m.unregister = sync.OnceFunc(func() { registerer.Unregister(m) })
	return nil
}

func (m *metrics) Conflicted()     { m.conflicts.Inc() }
func (m *metrics) OutcomeUnknown() { m.unknown.Inc() }

func (m *metrics) WaitedForBudget(d time.Duration) { m.budgetWait.Add(d.Seconds()) }

func (m *metrics) Declined(transactions int) { m.declined.Add(float64(transactions)) }

func (m *metrics) Proposed(transactions int) {
	if transactions == 0 {
		m.turns.Inc()
	} else {
		m.proposals.Inc()
	}
}

func (m *metrics) Committed(transactions int, latency time.Duration) {
	m.commits.Inc()
	m.batchSize.Observe(float64(transactions))
	m.latency.Observe(latency.Seconds())
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, c := range m.all {
		c.Describe(out)
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.all {
		c.Collect(out)
	}
}
