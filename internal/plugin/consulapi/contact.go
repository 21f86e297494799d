package consulapi

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/waiting"
)

const (
	// contactLimit is how long the API server may stay silent before reads fail. A client that
	// holds a lock watches it with a blocking read, and stops its work when that fails.
	contactLimit = 5 * time.Second
	// contactPoll is how often contact is looked for once it is lost. Looking makes no request.
	contactPoll = 50 * time.Millisecond
)

var errNoContact = refuse(http.StatusInternalServerError, "no contact with the Kubernetes API server for %v", contactLimit)

// contact tells whether the store has heard from the API server within contactLimit.
type contact struct {
	store *engine.Engine
	log   *slog.Logger
	// period is the present or the last time of unbroken contact.
	period atomic.Pointer[period]
}

type period struct {
	context.Context
	end context.CancelFunc
}

func newContact(st *engine.Engine, log *slog.Logger) *contact {
	c := &contact{store: st, log: log}
	c.startPeriod()
	return c
}

func (c *contact) startPeriod() {
	ctx, end := context.WithCancel(context.Background())
	c.period.Store(&period{ctx, end})
}

func (c *contact) lost() bool { return c.store.Staleness() >= contactLimit }

// monitor ends and starts periods until ctx ends.
func (c *contact) monitor(ctx context.Context) {
	for waiting.Sleep(ctx, contactLimit-c.store.Staleness()) {
		if !c.lost() {
			continue
		}
		c.period.Load().end()
		c.log.Warn("No contact with the API server, so only stale reads are answered")
		for c.lost() {
			if !waiting.Sleep(ctx, contactPoll) {
				return
			}
		}
		c.startPeriod()
		c.log.Info("In contact with the API server again")
	}
}

// bound returns a context that also ends, with the cause errNoContact, when contact is lost.
func (c *contact) bound(parent context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	current := c.period.Load()
	if current.Err() != nil || c.lost() {
		cancel(errNoContact)
	}
	stop := context.AfterFunc(current, func() { cancel(errNoContact) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
