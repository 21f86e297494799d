package sessions

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/liveness"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/presence"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// This file ends the dead sessions that no reaper is timing.

const (
	// endsAtOnce is how many sessions one process ends at a time. They share commits.
	endsAtOnce = 32
	// refusedPause is how long a store leaves the dead alone when it may not end them.
	refusedPause = time.Minute
	// A newcomer who finds no room looks for a renewal every roomPoll, and waits out leases of up to maxRoomWait.
	roomPoll, maxRoomWait = 500 * time.Millisecond, time.Minute
)

// clearer ends the sessions that its census finds dead.
type clearer struct {
	api    *heartbeats
	census *liveness.Census
	log    logr.Logger
}

func newClearer(api *heartbeats, log logr.Logger) *clearer {
	return &clearer{api: api, census: liveness.New(api.appState, liveness.Prompt), log: log}
}

func (c *clearer) sessions() locks.Sessions { return c.api.engine.Snapshot().Object().Sessions }

// Watch makes an engine that has all keys end dead sessions, whenever no reaper of its own does.
func Watch(e *engine.Engine, log logr.Logger) {
	e.Go(newClearer(heartbeatsOf(e), log).run)
}

func (c *clearer) run(ctx context.Context) {
	// A store that is closed again at once could delete a heartbeat, and leave its session.
	c.census.Skip()
	var (
		last string
		due  <-chan time.Time
	)
	for {
		snapshot := c.api.engine.Snapshot()
		all := snapshot.Object().Sessions
		if due == nil || all.String() != last {
			last, due = all.String(), c.census.Due(all)
		}
		select {
		case <-snapshot.Outdated():
		case <-ctx.Done():
			return
		case <-due:
			if due = nil; c.api.engine.Reapers.Load() > 0 {
				c.census.Skip()
			} else if err := c.census.Look(ctx, all); err != nil {
				c.log.V(1).Info("Could not read the heartbeats", "err", err)
			} else if err := c.endExpired(ctx); err != nil {
				c.log.V(1).Info("Could not end the dead sessions", "err", err)
				if apierrors.IsForbidden(err) {
					waiting.Sleep(ctx, refusedPause)
				}
			}
		}
	}
}

// endExpired takes them in a random order, so that stores which find them at the same time share the work.
func (c *clearer) endExpired(ctx context.Context) error {
	versions := c.census.Expired(c.sessions(), func(id string) time.Time {
		reply, err := c.api.of(id).DryRun().Patch(ctx, types.MergePatchType, format.RenewalPatch(true))
		if err != nil {
			return time.Time{}
		}
		c.log.V(1).Info("Sessions stopped renewing long ago")
		return format.DecodeHeartbeat(c.api.engine.Name(), reply.Body).Written.Time
	})
	ids := slices.Collect(maps.Keys(versions))
	rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	var (
		group  errgroup.Group
		failed atomic.Bool
	)
	group.SetLimit(endsAtOnce)
	for _, id := range ids {
		group.Go(func() error {
			if failed.Load() || c.sessions().Get(id) == nil {
				return nil
			}
			if _, err := c.api.expire(ctx, id, versions[id]); err != nil && !errors.Is(err, errMoved) {
				failed.Store(true)
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// welcome ends the sessions that a newcomer need not wait out: those that have left its own pod,
// and those that stopped renewing long ago. What it fails to end is timed as usual.
func (c *clearer) welcome(ctx context.Context, identity string) {
	for _, s := range c.sessions().Open {
		if s.Consul == nil && s.Identity == identity && presence.Gone(s.ID, identity, s.Presence) {
			c.log.V(1).Info("Ending a session that has gone from this pod", "id", s.ID)
			if Free(ctx, c.api.engine, &state.EndSession{ID: s.ID}) == nil {
				c.api.remove(ctx, s.ID)
			}
		}
	}
	if c.api.engine.Reapers.Load() == 0 && c.census.LookOnce(ctx, c.sessions()) == nil {
		_ = c.endExpired(ctx)
	}
}

// awaitRoom is for a newcomer who has found these sessions at their limit. It reports true once
// some have ended, and false as soon as one is seen to live, since that one ends the dead.
func (c *clearer) awaitRoom(ctx context.Context, full locks.Sessions) bool {
	witness := liveness.Witness(full)
	if len(c.sessions().Open) < len(full.Open) {
		return true
	} else if witness == nil || witness.Duration() > maxRoomWait {
		return false
	}
	for end := time.Now().Add(2 * witness.Duration()); time.Now().Before(end) && waiting.Sleep(ctx, min(roomPoll, c.census.Interval(full))); {
		if c.census.Look(ctx, c.sessions()) != nil || c.endExpired(ctx) != nil {
			return false
		} else if room := len(c.sessions().Open) < len(full.Open); room || c.census.SawRenewal() {
			return room
		}
	}
	return false
}
