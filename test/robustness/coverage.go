//go:build robustness

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/appstate-dev/appstate/test/robustness/history"
	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// coverage keeps a round going until its traffic has put every check to the test.
type coverage struct {
	mu sync.Mutex
	// newest is the first report of the highest term.
	newest                                history.Tenure
	leaderWrote, stale, expired, restored bool
	wrote, wroteUnlocked, proposed        map[traffic.Role]bool
	// held has the names of grants, and shortcuts those that have been taken.
	held, shortcuts map[string]bool
}

func newCoverage() *coverage {
	return &coverage{
		wrote: map[traffic.Role]bool{}, wroteUnlocked: map[traffic.Role]bool{}, proposed: map[traffic.Role]bool{},
		held: map[string]bool{}, shortcuts: map[string]bool{},
	}
}

func (c *coverage) note(role traffic.Role, report traffic.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch op := report.Returned; {
	case op != nil && op.Signed:
		c.wrote[role] = c.wrote[role] || op.Succeeded()
		c.leaderWrote = c.leaderWrote || op.Term != 0 && op.Succeeded()
		c.stale = c.stale || op.BareFence && op.Term < c.newest.Term && op.Call > c.newest.At
	case report.Tenure != nil && report.Tenure.Term > c.newest.Term:
		c.newest = *report.Tenure
	case report.Expired != nil:
		c.expired = true
	case report.Checkpoint != nil:
		c.restored = c.restored || !report.Checkpoint.Added && report.Checkpoint.ID%history.Recreated != 0
	case report.Holding != nil:
		c.held[report.Holding.Name] = true
	case report.Shortcut != "":
		c.shortcuts[report.Shortcut] = true
	case report.Proposed:
		c.proposed[role] = true
	case report.WroteUnlocked:
		c.wroteUnlocked[role] = true
	}
}

func (r *round) covered(ctx context.Context) error {
	if err := r.state.hasPacked(ctx); err != nil {
		return err
	}
	c := r.coverage
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range r.actors {
		if a.role != traffic.Reader && !c.wrote[a.role] {
			return fmt.Errorf("no %s has written", a.role)
		}
		if (a.role == traffic.Writer || a.role == traffic.Consul) && !c.wroteUnlocked[a.role] {
			return fmt.Errorf("no %s has tried to write under a released lock", a.role)
		}
		if (a.role == traffic.Writer || a.role == traffic.Consul) && !c.proposed[a.role] {
			return fmt.Errorf("no proposal of a %s has been applied", a.role)
		}
	}
	switch {
	case !c.leaderWrote:
		return errors.New("no leader has written")
	case !c.stale:
		return errors.New("no deposed leader has tried to write")
	case len(c.held) < 2+history.Partitions:
		return errors.New("the lock, the semaphore or a partition has had no holder")
	case !c.expired:
		return errors.New("no key has expired")
	case !c.restored:
		return errors.New("no leader has restored a checkpoint")
	}
	return nil
}
