package sessions

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/waiting"
)

const (
	// startDelay is how long a session is wanted before it is watched. Most waits for a lock
	// are shorter, and so cost no request.
	startDelay = 200 * time.Millisecond
	// stopDelay is how long a watch may cover more than is wanted.
	stopDelay = 10 * time.Second
	// maxNamed is how many sessions a selector names. For more, the watch covers them all.
	maxNamed = 32
)

// observation is one state of a heartbeat. It never changes.
type observation struct {
	// version is the heartbeat's resourceVersion, or empty if it is missing.
	version string
	// since is when this process first saw this state, which is after it was written.
	since time.Time
	// renewal is true if an earlier version had been seen.
	renewal bool
}

func (o *observation) renewedSince(then time.Time) bool {
	return o != nil && o.renewal && !o.since.Before(then)
}

// monitor follows the heartbeats of a changing set of sessions with one watch. Nothing
// unsafe follows if that goes silent, since a reaper's deletion is conditional.
type monitor struct {
	api *heartbeats
	log logr.Logger

	// These belong to the goroutine that calls follow.
	watched   map[string]bool
	watchAll  bool
	stop      func()
	restartAt time.Time

	mu   sync.Mutex
	seen map[string]*observation
	// change is closed, and replaced, at each new observation.
	change chan struct{}
	// suspect is true if the watch has missed something.
	suspect bool
}

func newMonitor(api *heartbeats, log logr.Logger) *monitor {
	return &monitor{api: api, log: log, stop: func() {}, seen: map[string]*observation{}, change: make(chan struct{})}
}

// latest is nil if nothing is known of a session's heartbeat.
func (m *monitor) latest(id string) *observation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen[id]
}

// changed returns a channel that is closed at the next observation.
func (m *monitor) changed() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.change
}

func (m *monitor) observe(id, version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.seen[id]; id != "" && (last == nil || last.version != version) {
		m.seen[id] = &observation{version: version, since: time.Now(), renewal: last != nil && last.version != "" && version != ""}
		close(m.change)
		m.change = make(chan struct{})
	}
}

// distrust makes the next call of follow replace the watch.
func (m *monitor) distrust() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.suspect = true
}

// follow moves towards watching the wanted sessions, which must be open. It
// returns when to call it again, or zero.
func (m *monitor) follow(ctx context.Context, stored locks.Sessions, wanted map[string]bool) time.Time {
	all := len(wanted) > maxNamed || len(wanted) > 0 && len(wanted) == len(stored.Open)
	m.mu.Lock()
	lacking := m.suspect
	for id := range wanted {
		lacking = lacking || !m.watched[id] && (!m.watchAll || m.seen[id] == nil)
	}
	maps.DeleteFunc(m.seen, func(id string, o *observation) bool { return o.version == "" && stored.Get(id) == nil })
	m.mu.Unlock()

	switch now := time.Now(); {
	case lacking:
		m.restartAt = waiting.Earliest(m.restartAt, now.Add(startDelay))
	case !all && (m.watchAll || len(m.watched) > len(wanted)):
		m.restartAt = waiting.Earliest(m.restartAt, now.Add(stopDelay))
	default:
		m.restartAt = time.Time{}
	}
	if !m.restartAt.IsZero() && !time.Now().Before(m.restartAt) {
		m.restart(ctx, wanted, all)
	}
	return m.restartAt
}

func (m *monitor) restart(ctx context.Context, wanted map[string]bool, all bool) {
	m.stop()
	m.watched, m.watchAll, m.restartAt = wanted, all, time.Time{}
	m.mu.Lock()
	m.suspect = false
	maps.DeleteFunc(m.seen, func(id string, _ *observation) bool { return !wanted[id] })
	m.mu.Unlock()
	if len(wanted) == 0 {
		return
	}

	selector := format.HeartbeatSelector(m.api.engine.Name())
	if !all {
		selector = format.HeartbeatSelector(m.api.engine.Name(), slices.Sorted(maps.Keys(wanted))...)
	}
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	m.stop = func() { cancel(); worker.Wait() }
	worker.Go(func() {
		complained := false
		kube.KeepWatching(ctx, func() error {
			err := m.listAndWatch(ctx, selector, wanted)
			if apierrors.IsForbidden(err) && kube.Refused(err) && !complained {
				complained = true
				m.log.Error(err, "Cannot watch heartbeats, so this process ends no dead session")
			}
			return err
		})
	})
}

// listAndWatch takes a heartbeat that is not listed for deleted if it is known to have
// existed: it has been seen, or its session was.
func (m *monitor) listAndWatch(ctx context.Context, selector string, wanted map[string]bool) error {
	missing := maps.Clone(wanted)
	m.mu.Lock()
	for id := range m.seen {
		missing[id] = true
	}
	m.mu.Unlock()
	list, err := m.api.api.List(ctx, selector)
	if err != nil {
		return err
	}
	for _, object := range list.Objects {
		heartbeat := format.DecodeHeartbeat(m.api.engine.Name(), object)
		delete(missing, heartbeat.Session)
		m.observe(heartbeat.Session, heartbeat.ResourceVersion)
	}
	for id := range missing {
		m.observe(id, "")
	}
	return m.api.api.WatchSelected(ctx, selector, list.ResourceVersion, func(object string, deleted bool) {
		heartbeat := format.DecodeHeartbeat(m.api.engine.Name(), object)
		if deleted {
			heartbeat.ResourceVersion = ""
		}
		m.observe(heartbeat.Session, heartbeat.ResourceVersion)
	})
}
