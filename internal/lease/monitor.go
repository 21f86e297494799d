package lease

import (
	"context"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// Observation is one state of a Lease, as a [Monitor] saw it.
type Observation struct {
	// Lease is nil if there is none.
	Lease *format.Lease
	// FirstSeen is when this process first saw this state, which is after it was written.
	// Candidates time the Lease from it.
	FirstSeen time.Time
	// Renewed is when observers take the last heartbeat to have been. It is before FirstSeen
	// if the server's clock says so, or if this state is an edit and no renewal.
	Renewed time.Time
	// DeletedDuration is the duration of a Lease that was deleted while it was held.
	DeletedDuration time.Duration
}

func (o *Observation) shows(l *format.Lease) bool {
	if o == nil || o.Lease == nil || l == nil {
		return o != nil && o.Lease == l
	}
	return o.Lease.UID == l.UID && o.Lease.ResourceVersion == l.ResourceVersion
}

// carryOver keeps what only the observation before this one knew.
func (o *Observation) carryOver(before *Observation) {
	switch {
	case before == nil || before.Lease == nil || before.Lease.Released():
	case o.Lease == nil:
		o.DeletedDuration = before.Lease.Duration()
	case o.Lease.Nonce() == before.Lease.Nonce() && o.Lease.Spec.RenewTime.Equal(before.Lease.Spec.RenewTime):
		o.Renewed = before.Renewed
	}
}

// Monitor watches a Lease for a standby or an observer.
type Monitor struct {
	// Changed is notified after each new observation.
	Changed waiting.Signal

	server Server
	stop   func()

	mu   sync.Mutex
	last *Observation
}

// NewMonitor returns a monitor that has not started. The caller stops it.
func NewMonitor(server Server) *Monitor {
	return &Monitor{server: server, Changed: waiting.NewSignal(), stop: func() {}}
}

// Stop ends the watch, and waits for it.
func (m *Monitor) Stop() { m.stop() }

// Latest is nil until a Restart has worked.
func (m *Monitor) Latest() *Observation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last
}

// Restart reads the Lease afresh, and watches from there until ctx ends, in place of a
// watch that may have gone silent. The channel gets the result of the read. After a
// failure the monitor goes on trying in the background.
func (m *Monitor) Restart(ctx context.Context) <-chan error {
	m.stop()
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	m.stop = func() { cancel(); worker.Wait() }

	first := make(chan error, 1)
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	worker.Go(func() {
		kube.KeepWatching(ctx, func() error {
			err := m.server.Follow(ctx, "", func() {}, func(event kube.Event) { report(m.observe(event)) })
			report(err)
			return err
		})
	})
	return first
}

func (m *Monitor) observe(event kube.Event) (err error) {
	next := &Observation{FirstSeen: time.Now()}
	if event.Object != "" {
		if next.Lease, err = format.DecodeLease(event.Object); err != nil {
			return err
		}
		next.Renewed = next.FirstSeen.Add(-next.Lease.Written().Age(event.Date))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.last.shows(next.Lease) {
		next.carryOver(m.last)
		m.last = next
		m.Changed.Notify()
	}
	return nil
}
