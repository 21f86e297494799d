package sessions

import (
	"context"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
)

// strayAge is how old a heartbeat without a session must be to be deleted, and how often
// such heartbeats are looked for. A younger one may belong to a session that is being opened.
const strayAge = 10 * time.Minute

// sweep deletes the heartbeats that were left by processes which died while they opened or
// closed a session.
func (h *heartbeats) sweep(ctx context.Context) error {
	list, err := h.api.List(ctx, format.HeartbeatSelector(h.engine.Name()))
	if err != nil {
		return err
	}
	for _, object := range list.Objects {
		heartbeat := format.DecodeHeartbeat(h.engine.Name(), object)
		if heartbeat.Session == "" || list.Date.Sub(heartbeat.Created) < strayAge || h.engine.Snapshot().Object().Sessions.Get(heartbeat.Session) != nil {
			continue
		}
		snapshot, err := h.engine.Confirm(ctx)
		if err != nil {
			return err
		}
		if snapshot.Object().Sessions.Get(heartbeat.Session) == nil {
			h.remove(ctx, heartbeat.Session)
		}
	}
	return nil
}

// delays times lock delays on this process's clock, from when it first saw each.
type delays struct {
	mu    sync.Mutex
	known map[string]time.Time
}

// end returns when a delay is over.
func (d *delays) end(delay locks.LockDelay) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.known == nil {
		d.known = map[string]time.Time{}
	}
	if d.known[delay.Session].IsZero() {
		d.known[delay.Session] = time.Now().Add(delay.Duration())
	}
	return d.known[delay.Session]
}

// ends returns when each delay is over, by the session that left it, and forgets all others.
func (d *delays) ends(all locks.Sessions) map[string]time.Time {
	ends := make(map[string]time.Time, len(all.Delays))
	for _, delay := range all.Delays {
		ends[delay.Session] = d.end(delay)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for id := range d.known {
		if ends[id].IsZero() {
			delete(d.known, id)
		}
	}
	return ends
}
