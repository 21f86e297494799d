//go:build robustness

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/test/robustness/cluster"
	"github.com/appstate-dev/appstate/test/robustness/history"
	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// maxRestarts is how many leaders are killed at most until a successor has taken the shortcut.
const maxRestarts = 20

func (r *round) living(role traffic.Role) []*client {
	return slices.DeleteFunc(slices.Clone(r.clients), func(c *client) bool { return c.killed.Load() || c.Role != role })
}

func (r *round) awaitLeader(ctx context.Context, among []*client) (leader *client, _ error) {
	err := cluster.Await(ctx, "a leader", func(context.Context) error {
		i := slices.IndexFunc(among, func(c *client) bool { return isRecent(&c.led, 50*time.Millisecond) })
		if i < 0 {
			return errors.New("there is none")
		}
		leader = among[i]
		return nil
	})
	return leader, err
}

// restartLeaders kills and replaces leaders until a term and a session have been ended without a wait.
func (r *round) restartLeaders(ctx context.Context, random *rand.Rand) error {
	for restarts := 0; r.coverage.lacks(traffic.Shortcuts.Restart) != nil && restarts < maxRestarts; restarts++ {
		leader, err := r.awaitLeader(ctx, r.living(traffic.Writer))
		if err == nil {
			_, err = r.inflict(ctx, leader, killed, "killed leader", random)
		}
		if err != nil {
			return err
		}
	}
	return r.coverage.lacks(traffic.Shortcuts.Restart)
}

// freezeAll stops every store until its leases are long past, starts a newcomer, and then wakes the others.
func (r *round) freezeAll(ctx context.Context, random *rand.Rand) error {
	writers := r.living(traffic.Writer)
	last, all := writers[0], slices.Concat(writers, r.living(traffic.Reader))
	record := history.Fault{Name: "all frozen for over a minute", From: traffic.Now()}
	signal := func(clients []*client, signal syscall.Signal) (err error) {
		for _, c := range clients {
			err = errors.Join(err, c.Signal(signal))
		}
		return err
	}
	if err := signal(all[1:], syscall.SIGSTOP); err != nil {
		return err
	}
	// The last one may resign just before it stops.
	if err := cluster.Await(ctx, "a frozen leader", func(ctx context.Context) error {
		if _, err := r.awaitLeader(ctx, all[:1]); err != nil {
			return err
		}
		err := last.Signal(syscall.SIGSTOP)
		pause(ctx, traffic.Lease/4)
		if err = errors.Join(err, r.state.isLed(ctx)); err != nil {
			return errors.Join(err, last.Signal(syscall.SIGCONT))
		}
		return nil
	}); err != nil {
		return err
	}
	pause(ctx, traffic.Lease+format.ClockTolerance+2*time.Second)
	newcomer, err := r.startClient(ctx, last.actor, random.Uint64())
	if err == nil {
		_, err = r.awaitLeader(ctx, []*client{newcomer})
	}
	if err = errors.Join(err, signal(all, syscall.SIGCONT)); err != nil {
		return err
	}
	r.note(record)
	for _, c := range all {
		if err := c.recover(ctx, record.Name); err != nil {
			return err
		}
	}
	return r.coverage.lacks(traffic.Shortcuts.LongAgo)
}

// lacks names the first of some shortcuts that no client has taken.
func (c *coverage) lacks(shortcuts []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, shortcut := range shortcuts {
		if !c.shortcuts[shortcut] {
			return fmt.Errorf("no client has said: %s", shortcut)
		}
	}
	return nil
}
