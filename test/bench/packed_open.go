package main

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func init() { benchmarks["packed-open"] = packedOpenRows }

// packedOpenRows measures what it takes to start on an AppState that is full of packed keys.
func packedOpenRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	const keys, length = 99999, 661
	s := site{cluster: cluster, namespace: namespace}
	var manifest format.Manifest
	for name, keys := range map[string]int{"empty": 0, "full": keys} {
		st, err := s.filled(ctx, name, []string{""}, keys, func() []byte { return randomValue(length) })
		if err != nil {
			return nil, err
		}
		if st.Close(); keys > 0 {
			manifest = engine.Of(st).Snapshot().Object().Keys.Packed.Manifest
		}
	}

	var heap uint64
	open, bare, err := inTurn(3, func() error {
		st, err := store.Open(ctx, s.config(), namespace, "full")
		if err == nil {
			st.Close()
		}
		return err
	}, func() error {
		var group errgroup.Group
		group.SetLimit(4) // as many as the store has in flight
		for b := range manifest.Blocks() {
			group.Go(func() error {
				_, err := cluster.AppStates.RESTClient().Get().Namespace(namespace).Resource("appstatesegments").Name("full." + b.Run.Suffix(b.First)).DoRaw(ctx)
				return err
			})
		}
		return group.Wait()
	})
	if err == nil {
		heap, err = heapOfOpenStore(ctx, s, "full")
	}
	if err != nil {
		return nil, err
	}
	const data = keys * (length + len("key-000000"))
	rows := []scorecard.Row{
		durations("opening 64 MiB of packed keys", "bare GETs of its segments", open, bare).AtMost(open.Seconds()/bare.Seconds(), 1.5),
		scorecard.Row{Work: "the same, heap", Beside: "the data", Ours: fmt.Sprintf("%d MiB", heap>>20), Theirs: "64 MiB"}.AtMost(float64(heap)/float64(data), 3),
	}

	program, err := pluginPath()
	if err != nil {
		return nil, err
	}
	for _, args := range [][]string{{"set", keyName(500) + "=small"}, {"get", keyName(500)}} {
		command := func(name string) func() error {
			return func() error {
				plugin := exec.CommandContext(ctx, program, args[0], name, args[1], "-n", namespace, "--kubeconfig", cluster.Kubeconfig)
				if out, err := plugin.CombinedOutput(); err != nil {
					return fmt.Errorf("%w: %s", err, out)
				}
				return nil
			}
		}
		full, empty, err := inTurn(9, command("full"), command("empty"))
		if err != nil {
			return nil, err
		}
		rows = append(rows, durations("a one-shot "+args[0]+" there", "an empty AppState", full, empty).AtMost(full.Seconds()/empty.Seconds(), 3))
	}
	return rows, nil
}

// inTurn returns the median times of two pieces of work.
func inTurn(rounds int, ours, theirs func() error) (time.Duration, time.Duration, error) {
	var times [2][]time.Duration
	for range rounds {
		for i, work := range []func() error{ours, theirs} {
			start := time.Now()
			if err := work(); err != nil {
				return 0, 0, err
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	return scorecard.Median(times[0]), scorecard.Median(times[1]), nil
}

func heapOfOpenStore(ctx context.Context, s site, name string) (uint64, error) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	st, err := store.Open(ctx, s.config(), s.namespace, name)
	if err != nil {
		return 0, err
	}
	defer st.Close()
	runtime.GC()
	runtime.ReadMemStats(&after)
	return after.HeapAlloc - before.HeapAlloc, nil
}
