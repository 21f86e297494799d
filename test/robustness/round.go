//go:build robustness

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/test/robustness/cluster"
	"github.com/appstate-dev/appstate/test/robustness/history"
	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// round is traffic and faults on a new AppState. A run is cut into rounds because
// Porcupine's memory grows with the square of a history's length.
type round struct {
	scenario
	cluster *cluster.Cluster
	// logs and blobs are directories.
	name, logs, blobs string
	coverage          *coverage

	state    *appState
	firstUID types.UID
	recorder *cluster.Recorder

	// mu also guards the clients' standard input.
	mu      sync.Mutex
	history *history.History
	clients []*client
	servers []string
}

// play fills in the history as far as it gets.
func (r *round) play(ctx context.Context) (err error) {
	if r.recorder, err = r.cluster.NewRecorder(ctx, r.name, r.history); err != nil {
		return err
	}
	if r.state, err = newAppState(r.cluster.Config(), r.name, r.settings); err != nil {
		return err
	}
	if err := r.state.create(ctx); err != nil {
		return err
	}
	r.firstUID = r.state.uid
	if err = r.suffer(ctx); err == nil {
		err = r.settle(ctx)
	}
	return errors.Join(err, r.collect(), r.recorder.Finish(ctx))
}

func (r *round) crowded() bool {
	return slices.ContainsFunc(r.actors, func(a actor) bool { return a.keysOnly })
}

// suffer starts the clients, and returns when all faults are over.
func (r *round) suffer(ctx context.Context) error {
	seeds := rand.New(rand.NewPCG(r.history.Seed, uint64(r.history.Round)))
	r.route(nil)
	for _, a := range r.actors {
		if _, err := r.startClient(ctx, a, seeds.Uint64()); err != nil {
			return err
		}
	}
	group, faulty := errgroup.WithContext(ctx)
	for _, c := range r.clients {
		// The outside writer cannot tell what became of a patch, so only outages hit it.
		if random := rand.New(rand.NewPCG(seeds.Uint64(), 0)); c.Role != traffic.Outsider && !c.KeysOnly {
			group.Go(func() error { return r.plague(faulty, c, random) })
		}
	}
	if r.outages {
		group.Go(func() error { return r.failServers(faulty, seeds) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if r.outages {
		if err := r.plagueCommitters(ctx, seeds); err != nil {
			return err
		}
	}
	if r.shortcuts {
		if err := r.restartLeaders(ctx, seeds); err != nil {
			return err
		} else if err := r.freezeAll(ctx, seeds); err != nil {
			return err
		}
	}
	if r.length > 0 {
		pause(ctx, r.length)
		return nil
	}
	return cluster.Await(ctx, "every kind of write", r.covered)
}

// settle stops the traffic, writes one last key, and gives that time to reach the
// watches and the ConfigMap.
func (r *round) settle(ctx context.Context) error {
	var (
		stopping errgroup.Group
		living   []*client
	)
	for _, c := range r.clients {
		if !c.killed.Load() {
			living = append(living, c)
			stopping.Go(func() error { return r.order(ctx, c, "stop", traffic.Command{Stop: true}) })
		}
	}
	if err := stopping.Wait(); err != nil {
		return err
	}
	if err := r.state.writeLastKey(ctx); err != nil {
		return err
	}

	for _, c := range living {
		if err := c.await(ctx, "see the last write", func() bool { exited, _ := c.Exited(); return exited }); err != nil {
			return err
		}
	}
	return r.state.awaitLastKey(ctx)
}

// errCrashed marks a client that stopped by itself, as it does on a result that cannot be right.
var errCrashed = errors.New("crashed")

// collect ends the clients that are left, and adds all reports to the history.
func (r *round) collect() error {
	var errs []error
	for _, c := range r.clients {
		if !c.killed.Load() {
			if err := c.Kill(); err != nil {
				errs = append(errs, fmt.Errorf("%s %w: %w", c.Name, errCrashed, err))
			}
		}
		<-c.drained
		errs = append(errs, c.garbled)
		h := r.history
		h.Operations, h.Tenures = append(h.Operations, c.operations...), append(h.Tenures, c.tenures...)
		h.Holdings, h.Expiries = append(h.Holdings, c.holdings...), append(h.Expiries, c.expiries...)
		h.Checkpoints = append(h.Checkpoints, c.checkpoints...)
		if c.Role != traffic.Outsider {
			h.Watches = append(h.Watches, history.Watch{Client: c.Name, Steps: c.watched, Killed: c.killed.Load()})
		}
	}
	return errors.Join(errs...)
}
