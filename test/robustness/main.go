//go:build robustness

// Command robustness runs clients against a real control plane under faults, and
// checks what they saw. docs/design/reliability.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/test/robustness/check"
	"github.com/appstate-dev/appstate/test/robustness/cluster"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// test is one run.
type test struct {
	seed               uint64
	operations, faults int
	// first is the place of the scenario to start with.
	first int

	start time.Time
	// output is kept after a failure, and scratch never.
	root, output, scratch string
	cluster               *cluster.Cluster
	rounds                int
}

func main() {
	t := &test{start: time.Now()}
	flag.Uint64Var(&t.seed, "seed", 1, "the seed of the traffic and the faults")
	flag.IntVar(&t.operations, "operations", 0, "play rounds until this many operations have been answered")
	flag.IntVar(&t.faults, "faults", 0, "play rounds until there have been this many faults")
	flag.IntVar(&t.first, "first", 0, "start with this kind of round, counted from 0")
	saved := flag.String("check", "", "only check the history saved in this `file`")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	switch {
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case *saved != "":
		err = recheck(*saved)
	default:
		err = t.run(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
	t.printf("PASS")
}

func recheck(path string) error {
	h, err := history.Load(path)
	if err != nil {
		return err
	}
	return check.All(h)
}

func (t *test) run(ctx context.Context) (err error) {
	if t.root, err = testenv.Root(); err != nil {
		return err
	}
	if t.scratch, err = os.MkdirTemp("", "appstate-robustness-"); err != nil {
		return err
	}
	defer os.RemoveAll(t.scratch)
	outputs := filepath.Join(t.root, ".run", "robustness")
	if err := os.MkdirAll(outputs, 0o750); err != nil {
		return err
	}
	if t.output, err = os.MkdirTemp(outputs, fmt.Sprintf("seed-%d-", t.seed)); err != nil {
		return err
	}

	t.printf("seed %d: starting three etcd members, two API servers and the controller", t.seed)
	if err := t.playOnNewCluster(ctx); err != nil {
		return fmt.Errorf("%w\nThe seed was %d. The logs and any history are in %s", err, t.seed, t.output)
	}
	return os.RemoveAll(t.output)
}

func (t *test) playOnNewCluster(ctx context.Context) (err error) {
	if t.cluster, err = cluster.Start(ctx, t.root, t.scratch, t.output); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.cluster.Stop()) }()

	scenarios, err := t.scenarios(ctx)
	if err != nil {
		return err
	}
	var total tally
	for turn := 0; t.rounds < minRounds || total.operations < t.operations || total.faults < t.faults; turn++ {
		s := scenarios[(t.first+turn)%len(scenarios)]
		if s.once && turn >= len(scenarios) {
			continue
		}
		h, err := t.play(ctx, s)
		played := time.Now()
		if err == nil {
			err = check.All(h)
		}
		if err != nil {
			return t.save(h, err)
		}
		total.add(h)
		t.printf("round %d, in which %s: %d operations and %d faults, checked in %.1f s",
			h.Round, s.name, len(h.Operations), len(h.Faults), time.Since(played).Seconds())
	}
	t.printf("no violation in %d answered operations and %d faults", total.operations, total.faults)
	total.print(os.Stdout)

	for _, trial := range trials {
		if err := t.catch(ctx, trial); err != nil {
			return err
		}
	}
	return nil
}

// play plays the next round. It returns a history even after an error.
func (t *test) play(ctx context.Context, s scenario) (*history.History, error) {
	t.rounds++
	r := &round{
		scenario: s, cluster: t.cluster, name: fmt.Sprint("round-", t.rounds), logs: t.output, blobs: filepath.Join(t.scratch, "blobs"),
		coverage: newCoverage(), history: &history.History{Seed: t.seed, Round: t.rounds},
	}
	return r.history, r.play(ctx)
}

// save keeps the history of a round that failed, and returns the failure.
func (t *test) save(h *history.History, failure error) error {
	errs := []error{fmt.Errorf("round %d: %w", h.Round, failure), h.Save(filepath.Join(t.output, "history.json.gz"))}
	if errors.Is(failure, check.ErrNotLinearizable) {
		errs = append(errs, check.Draw(h, filepath.Join(t.output, "history.html")))
	}
	return errors.Join(errs...)
}

func (t *test) printf(format string, args ...any) {
	fmt.Printf("%4.0fs %s\n", time.Since(t.start).Seconds(), fmt.Sprintf(format, args...))
}
