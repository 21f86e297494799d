//go:build robustness

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/appstate-dev/appstate/test/robustness/cluster"
	"github.com/appstate-dev/appstate/test/robustness/history"
	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// The faults that the test itself inflicts on a client.
const (
	frozen traffic.Fault = "frozen"
	killed traffic.Fault = "killed"
)

// After each fault a client must get this many answers for each of its workers, up to a most.
const recovery, mostRecovery = 8, 256

var clientFaults = append(slices.Clone(traffic.Faults), frozen, killed)

// plague inflicts each fault on one client, in random order.
func (r *round) plague(ctx context.Context, c *client, random *rand.Rand) (err error) {
	if err := c.recover(ctx, "its start"); err != nil {
		return err
	}
	for _, i := range random.Perm(len(r.faults)) {
		fault := r.faults[i]
		name := string(fault)
		if fault == frozen || fault == killed {
			name += " " + c.standing(ctx)
		}
		if c, err = r.inflict(ctx, c, fault, name, random); err != nil {
			return err
		}
	}
	return nil
}

// plagueCommitters freezes and kills whichever client commits for the others, twice each.
func (r *round) plagueCommitters(ctx context.Context, random *rand.Rand) error {
	for _, fault := range []traffic.Fault{frozen, killed, frozen, killed} {
		var victim *client
		err := cluster.Await(ctx, "a committer", func(context.Context) error {
			i := slices.IndexFunc(r.clients, func(c *client) bool { return !c.killed.Load() && isRecent(&c.committed, 500*time.Millisecond) })
			if i < 0 {
				return errors.New("there is none")
			}
			victim = r.clients[i]
			return nil
		})
		if err == nil {
			_, err = r.inflict(ctx, victim, fault, string(fault)+" committer", random)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inflict returns the client, or the one that has replaced it, once that has recovered from a fault.
func (r *round) inflict(ctx context.Context, c *client, fault traffic.Fault, name string, random *rand.Rand) (_ *client, err error) {
	record := history.Fault{Name: name, Victim: c.Name, From: traffic.Now()}
	switch fault {
	case frozen:
		err = c.freeze(ctx)
	case killed:
		c.killed.Store(true)
		if err = c.Kill(); err == nil {
			c, err = r.startClient(ctx, c.actor, random.Uint64())
		}
	default:
		err = r.order(ctx, c, "suffer: "+string(fault), traffic.Command{Fault: fault})
	}
	if err != nil {
		return nil, err
	}
	r.note(record)
	return c, c.recover(ctx, name)
}

// isRecent reports whether what a client has said at this time most likely still holds.
func isRecent(said *atomic.Int64, within time.Duration) bool {
	return traffic.Now()-history.Time(said.Load()) < within
}

func (c *client) recover(ctx context.Context, after string) error {
	enough := c.answered.Load() + int64(min(recovery*c.Workers(), mostRecovery))
	return c.await(ctx, "get answers after: "+after, func() bool { return c.answered.Load() >= enough })
}

// standing gives a candidate a while to become the leader, who makes the better victim.
func (c *client) standing(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, c.Lease())
	defer cancel()
	leads := func() bool { return isRecent(&c.led, 50*time.Millisecond) }
	if c.Role == traffic.Writer && c.await(ctx, "lead", leads) == nil {
		return "leader"
	}
	return "client"
}

// freeze lasts long enough for another candidate to take over.
func (c *client) freeze(ctx context.Context) error {
	if err := c.Signal(syscall.SIGSTOP); err != nil {
		return fmt.Errorf("freeze %s: %w", c.Name, err)
	}
	pause(ctx, c.Lease()*3/2)
	return c.Signal(syscall.SIGCONT)
}

// note records a fault that has just ended.
func (r *round) note(fault history.Fault) {
	fault.Until = traffic.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Faults = append(r.history.Faults, fault)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
