//go:build robustness

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"github.com/appstate-dev/appstate/test/robustness/cluster"
	"github.com/appstate-dev/appstate/test/robustness/history"
	"github.com/appstate-dev/appstate/test/robustness/traffic"
)

// client is the test's side of one client process.
type client struct {
	traffic.Setup
	*cluster.Process
	actor    actor
	commands *json.Encoder

	// answered counts operations, and done commands.
	answered, done atomic.Int64
	// led and committed are when it last said that it leads, and that it commits for the others.
	led, committed atomic.Int64
	killed         atomic.Bool

	// These may be read once drained is closed.
	drained     chan struct{}
	operations  []history.Operation
	tenures     []history.Tenure
	holdings    []history.Holding
	expiries    []history.Expiry
	checkpoints []history.Checkpoint
	watched     [][]history.Event
	garbled     error
}

// startClient names the client after its role and its number in the round.
func (r *round) startClient(ctx context.Context, a actor, seed uint64) (*client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &client{actor: a, drained: make(chan struct{}), Setup: traffic.Setup{
		Name: fmt.Sprintf("%c%d", a.role[0], len(r.clients)), Role: a.role, Seed: seed,
		Namespace: cluster.Namespace, AppState: r.name, FirstUID: r.firstUID, Blobs: r.blobs,
		Ballast: r.packing != nothing && !r.crowded(), Crowded: r.crowded(), KeysOnly: a.keysOnly,
		Servers: r.servers, CA: r.cluster.CA, Token: r.cluster.Token,
	}}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), a.program)
	commands, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// Unlike StdoutPipe's, this pipe can still be read after the process has ended.
	reports, out, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout, c.commands = out, json.NewEncoder(commands)
	if c.Process, err = cluster.StartProcess(cmd, filepath.Join(r.logs, r.name+"-"+c.Name+".log")); err != nil {
		return nil, errors.Join(err, reports.Close())
	}
	r.clients = append(r.clients, c)
	go func() {
		defer close(c.drained)
		defer reports.Close()
		c.listen(json.NewDecoder(reports), r.coverage)
	}()
	return c, c.commands.Encode(c.Setup)
}

func (c *client) listen(reports *json.Decoder, coverage *coverage) {
	index := map[string]int{}
	for {
		var report traffic.Report
		switch err := reports.Decode(&report); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return
		case err != nil:
			c.garbled = fmt.Errorf("read the reports of %s: %w", c.Name, err)
			return
		}
		switch coverage.note(c.Role, report); {
		case report.Called != nil:
			index[report.Called.ID] = len(c.operations)
			c.operations = append(c.operations, *report.Called)
		case report.Returned != nil:
			op := *report.Returned
			c.operations[index[op.ID]] = op
			if op.Outcome == history.Answered {
				c.answered.Add(1)
			}
		case report.Watched != nil:
			c.watched = append(c.watched, *report.Watched)
		case report.Tenure != nil:
			c.tenures = append(c.tenures, *report.Tenure)
			c.led.Store(int64(report.Tenure.At))
		case report.Holding != nil:
			c.holdings = append(c.holdings, *report.Holding)
		case report.Expired != nil:
			c.expiries = append(c.expiries, *report.Expired)
		case report.Checkpoint != nil:
			c.checkpoints = append(c.checkpoints, *report.Checkpoint)
		case report.Committing != 0:
			c.committed.Store(int64(report.Committing))
		case report.Done:
			c.done.Add(1)
		}
	}
}

// await waits for a condition that a crashed client would never meet. [round.collect] gives the cause of a crash.
func (c *client) await(ctx context.Context, what string, met func() bool) error {
	var crash error
	err := cluster.Await(ctx, c.Name+" to "+what, func(context.Context) error {
		if _, crash = c.Exited(); crash != nil || met() {
			return nil
		}
		return errors.New("it has not")
	})
	if crash != nil {
		return fmt.Errorf("%s ended before it could %s", c.Name, what)
	}
	return err
}

// order sends a command, and waits until it is done.
func (r *round) order(ctx context.Context, c *client, what string, command traffic.Command) error {
	done := c.done.Load()
	r.mu.Lock()
	err := c.commands.Encode(command)
	r.mu.Unlock()
	if err != nil {
		return fmt.Errorf("tell %s to %s: %w", c.Name, what, err)
	}
	return c.await(ctx, what, func() bool { return c.done.Load() > done })
}

// route tells the clients which API servers to use, as a load balancer's health check would.
func (r *round) route(down *cluster.Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers = nil
	for _, server := range r.cluster.APIServers {
		if server != down {
			r.servers = append(r.servers, server.Address)
		}
	}
	for _, c := range r.clients {
		_ = c.commands.Encode(traffic.Command{Servers: r.servers}) // it may have been killed
	}
}
