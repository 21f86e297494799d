//go:build robustness

package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/waiting"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

const (
	// workersPerJournal is how many of a writer's callers add their receipts to one key, which keeps the AppState small.
	workersPerJournal = 6

	requestTimeout = 2 * time.Second
	resync         = 2 * time.Second
)

type client struct {
	Setup
	network *network
	store   *store.Store
	// term is the last that this client led, over or not.
	term  atomic.Pointer[election.Term]
	calls atomic.Int64

	mu      sync.Mutex
	reports *json.Encoder
}

// Run is the life of a client process.
func Run(in io.Reader, out io.Writer) error {
	c, commands := &client{reports: json.NewEncoder(out)}, json.NewDecoder(in)
	if err := commands.Decode(&c.Setup); err != nil {
		return fmt.Errorf("read the setup: %w", err)
	}
	log.SetFlags(log.Lmicroseconds)
	ctx := logr.NewContext(context.Background(), funcr.New(c.log, funcr.Options{Verbosity: 1}))
	c.network = newNetwork(c.Setup)

	group, ctx := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(ctx)
	defer stop()
	go c.obey(commands, stop)

	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	config := c.network.config()
	if c.Role != Outsider {
		c.open(ctx, config)
		defer c.store.Close()
		group.Go(func() error {
			defer stopServing()
			return c.watch(ctx)
		})
	}
	work := c.useLibrary
	var tasks []func(context.Context) error
	switch c.Role {
	case Writer:
		if c.KeysOnly {
			break
		}
		if tasks = append(tasks, c.campaign, c.contend, c.share, c.expire); c.Ballast {
			tasks = append(tasks, c.addBallast)
		}
	case Consul:
		s, err := newSidecar(c)
		if err != nil {
			return err
		}
		group.Go(func() error { return s.serve(serving) })
		work, tasks = s.useConsul, append(tasks, s.contend)
	case Outsider:
		outside, err := newOutsider(c, config)
		if err != nil {
			return err
		}
		work = outside.work
	}

	group.Go(func() error {
		var workers errgroup.Group
		for i := range c.Workers() {
			w := &worker{client: c, random: rand.New(rand.NewPCG(c.Seed, uint64(i))), receiptKey: fmt.Sprint(history.ReceiptPrefix, c.Name, ".", i)}
			if c.Role == Writer {
				w.receiptKey = fmt.Sprint(history.ReceiptPrefix, c.Name, ".", i/workersPerJournal)
			}
			workers.Go(func() error {
				for running.Err() == nil {
					work(ctx, w)
				}
				return nil
			})
		}
		if c.Role != Outsider {
			tasks = append(tasks, c.reportSharing)
		}
		for _, task := range tasks {
			workers.Go(func() error {
				defer stop()
				return task(running)
			})
		}
		if err := workers.Wait(); err != nil {
			return err
		}
		c.report(Report{Done: true})
		return nil
	})
	return group.Wait()
}

func (c *client) log(_, line string) {
	log.Print(line)
	for _, shortcut := range slices.Concat(Shortcuts.Restart, Shortcuts.LongAgo) {
		if strings.Contains(line, shortcut) {
			c.report(Report{Shortcut: shortcut})
		}
	}
}

func (c *client) reportSharing(running context.Context) error {
	proposed := sync.OnceFunc(func() { c.report(Report{Proposed: true}) })
	for waiting.Sleep(running, 20*time.Millisecond) {
		if engine.Of(c.store).IsCommitter() {
			c.report(Report{Committing: Now()})
		}
		if receipts := engine.Of(c.store).Snapshot().Object().Receipts; receipts.Of(engine.Of(c.store).ID()).Applied() > 0 {
			proposed()
		}
	}
	return nil
}

// obey ends the process if the test has gone away.
func (c *client) obey(commands *json.Decoder, stop func()) {
	for {
		var command Command
		switch err := commands.Decode(&command); {
		case err != nil:
			log.Fatalf("read a command: %v", err)
		case command.Servers != nil:
			c.network.servers.Store(&command.Servers)
		case command.Stop:
			stop()
		default:
			go func() {
				c.network.suffer(command.Fault)
				c.report(Report{Done: true})
			}()
		}
	}
}

func (c *client) report(r Report) {
	c.mu.Lock()
	err := c.reports.Encode(r)
	c.mu.Unlock()
	if err != nil {
		log.Fatalf("write a report: %v", err)
	}
}

// open retries, since Open gives up early on a server that is down.
func (c *client) open(ctx context.Context, config *rest.Config) {
	var options []store.Option
	if !c.KeysOnly {
		options = append(options, store.WithResync(resync))
	}
	for {
		var err error
		if c.store, err = store.Open(ctx, config, c.Namespace, c.AppState, options...); err == nil {
			return
		}
		log.Print(err)
		time.Sleep(100 * time.Millisecond)
	}
}

func (c *client) watch(ctx context.Context) error {
	for changes, err := range c.store.Watch(ctx, history.KeyPrefix) {
		if err != nil {
			return err
		}
		events := make([]history.Event, len(changes.Events))
		for i, e := range changes.Events {
			events[i] = history.Event{Key: e.Key, Old: string(e.Old.Value), New: string(e.New.Value), Version: string(e.New.Version)}
		}
		c.report(Report{Watched: &events})
		if _, err := changes.Snapshot.Get(history.EndKey); err == nil {
			break
		}
	}
	return nil
}

// campaign leads for a second or so at a time, so that there are many terms. That is
// seldom enough for a checkpoint, so some terms last until they have added one.
func (c *client) campaign(running context.Context) error {
	random := rand.New(rand.NewPCG(c.Seed, uint64(c.Workers())))
	err := election.Run(running, c.store, election.Config{Identity: identity, LeaseDuration: c.Lease()},
		func(ctx context.Context, term *election.Term) error {
			c.term.Store(term)
			length, added := between(random, c.Lease()/8, c.Lease()/2), func() {}
			if random.IntN(3) == 0 {
				length, added = 5*c.Lease(), term.Resign
			}
			defer time.AfterFunc(length, term.Resign).Stop()
			var work errgroup.Group
			work.Go(func() error { return c.checkpoint(ctx, term, added) })
			for waited := true; waited; waited = waiting.Sleep(ctx, 20*time.Millisecond) {
				// The clock is read first: a freeze in between must not make the claim later.
				if at := Now(); term.Err() == nil {
					c.report(Report{Tenure: &history.Tenure{Client: c.Name, Term: c.number(term.Number(), term.Fence()), At: at}})
				}
			}
			if err := work.Wait(); err != nil {
				log.Fatal(err) // Run would only log it
			}
			return nil
		})
	if running.Err() != nil {
		return nil
	}
	return fmt.Errorf("the campaign ended by itself: %w", err)
}

// number returns what stands for n in the history, if n is from the fence's AppState.
func (c *client) number(n int64, fence store.Fence) int64 {
	return history.Number(n, fence.UID, c.FirstUID)
}

// exists reports whether the fence's AppState is still there, as far as the store knows.
func (c *client) exists(fence store.Fence) bool { return c.store.Snapshot().UID() == fence.UID }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
