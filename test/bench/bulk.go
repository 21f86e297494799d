package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/metrics"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/internal/waiting"
	"github.com/appstate-dev/appstate/test/consul/peer"
)

func init() {
	benchmarks["bulk-import"], benchmarks["bulk-expiry"] = importRows, massExpiryRows
	benchmarks["bulk-serve"], benchmarks["bulk-export"] = largeReadRows, exportRows
}

func (s site) plugin(ctx context.Context, args ...string) (*exec.Cmd, error) {
	plugin, err := pluginPath()
	return exec.CommandContext(ctx, plugin, append(args, "--kubeconfig", s.cluster.Kubeconfig, "-n", s.namespace)...), err
}

func runWith(cmd *exec.Cmd, input []byte) error {
	cmd.Stdin = bytes.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %.500s", cmd, err, out)
	}
	return nil
}

// importRows gives the plugin and Consul's own command the same export. Both wait for the disk, but for etcd here.
func importRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	program, err := peer.Install(ctx, "consul")
	if errors.Is(err, peer.ErrUnavailable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "consul-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	consul, err := peer.StartConsul(ctx, program, "bench", dir)
	if err != nil {
		return nil, err
	}
	defer consul.Stop()
	type entry struct {
		Key   string `json:"key"`
		Value []byte `json:"value"`
	}
	round := 0
	export := func() []byte {
		entries := make([]entry, 5000)
		for i := range entries {
			entries[i] = entry{keyName(i), []byte(randomText())}
		}
		text, _ := json.Marshal(entries) // these always encode
		return text
	}
	ours, theirs, err := inTurn(3, func() error {
		round++
		cmd, err := site{cluster: cluster, namespace: namespace}.plugin(ctx, "import", fmt.Sprint("shop-", round), "--from-consul", "-")
		return errors.Join(err, runWith(cmd, export()))
	}, func() error {
		return runWith(exec.CommandContext(ctx, program, "kv", "import", "-http-addr", consul.Address, "-"), export())
	})
	return []scorecard.Row{durations("importing 5,000 keys of 100 B", "consul kv import", ours, theirs).AtMost(ours.Seconds()/theirs.Seconds(), 1)}, err
}

// heapInUse returns the bytes of the heap's objects, dead ones too.
func heapInUse() float64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64())
}

// massExpiryRows reads one key in a loop, before 100,000 others expire and until they are gone.
func massExpiryRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	s := site{cluster: cluster, namespace: namespace}
	writer, err := store.Open(ctx, s.config(), namespace, "shop", store.CreateIfMissing())
	if err != nil {
		return nil, err
	}
	err = writer.Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < v1alpha1.MaxPackedKeys && err == nil; i++ {
			err = tx.Put(keyName(i), randomValue(valueBytes), store.TTL(45*time.Second))
		}
		return errors.Join(err, tx.Put("other", nil))
	})
	if writer.Close(); err != nil {
		return nil, err
	}
	st, err := store.Open(ctx, s.config(), namespace, "shop")
	if err != nil {
		return nil, err
	}
	defer st.Close()
	first, err := st.Get(ctx, keyName(0))
	if err != nil {
		return nil, err
	}
	// An earlier benchmark's closed connections keep their buffers until their next ping is due, for up to 30 s.
	waiting.Sleep(ctx, time.Until(first.Expires)-10*time.Second)
	liveHeap() // so that the collector paces itself by this store alone
	readWhile := func(going func() bool) (mean time.Duration, peak float64, err error) {
		start, reads := time.Now(), 0
		for ; err == nil && (reads == 0 || going()); reads++ {
			_, err = st.Get(ctx, "other")
			peak = max(peak, heapInUse())
		}
		return time.Since(start) / time.Duration(reads), peak, err
	}
	usual, usualPeak, err := readWhile(func() bool { return time.Until(first.Expires) > 0 })
	if err != nil {
		return nil, err
	}
	during, peak, err := readWhile(func() bool { return engine.Of(st).Snapshot().Object().Keys.Count() > 1 })
	return []scorecard.Row{
		durations("a Get while 100,000 other keys expire", "before", during, usual).AtMost(during.Seconds()/usual.Seconds(), 3),
		memoryRow("the same, peak heap", "before", peak/(1<<20), usualPeak/(1<<20)).AtMost(peak/usualPeak, 2),
	}, err
}

func memoryRow(work, beside string, ours, theirs float64) scorecard.Row {
	return scorecard.Row{Work: work, Beside: beside, Ours: fmt.Sprintf("%.0f MiB", ours), Theirs: fmt.Sprintf("%.0f MiB", theirs)}
}

// largeReadRows wakes fifty blocking reads of one large prefix at once.
func largeReadRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	s := site{cluster: cluster, namespace: namespace}
	st, err := s.filled(ctx, "shop", nil, 10000, func() []byte { return randomValue(1000) })
	if err != nil {
		return nil, err
	}
	defer st.Close()
	sidecar, err := startSidecar(ctx, s, "shop")
	if err != nil {
		return nil, err
	}
	defer sidecar.Stop()
	before, err := sidecar.Call(ctx, http.DefaultClient, http.MethodGet, "/v1/kv/key/?keys", "")
	if err != nil {
		return nil, err
	}
	var readers errgroup.Group
	for range 50 {
		readers.Go(func() error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+sidecar.Address+"/v1/kv/key/?recurse&index="+before.Header.Get("X-Consul-Index"), nil)
			if err != nil {
				return err
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if n, err := io.Copy(io.Discard, response.Body); err != nil || n < 10e6 {
				return errors.Join(err, fmt.Errorf("a blocking read got %d bytes", n))
			}
			return nil
		})
	}
	waiting.Sleep(ctx, time.Second) // for the server to take the reads in
	if _, err := st.Put(ctx, keyName(0), nil); err != nil {
		return nil, err
	} else if err := readers.Wait(); err != nil {
		return nil, err
	}
	peak, err := peakMiB(ctx, sidecar.Process)
	return []scorecard.Row{memoryRow("peak of serve with 50 blocking reads of 10 MB", "the budget", peak, 200).AtMost(peak/200, 1)}, err
}

// exportRows saves and restores a full AppState.
func exportRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	s := site{cluster: cluster, namespace: namespace}
	st, err := s.filled(ctx, "shop", nil, 99999, func() []byte { return randomValue(661) })
	if err != nil {
		return nil, err
	}
	st.Close()
	dir, err := os.MkdirTemp("", "export-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file, err := os.Create(filepath.Join(dir, "shop.json"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for _, args := range [][]string{{"export", "shop"}, {"import", "copy", "--from-export", file.Name()}} {
		cmd, err := s.plugin(ctx, args...)
		if err != nil {
			return nil, err
		}
		cmd.Stdout = file
		peak, err := peakOfRun(ctx, cmd)
		if err != nil {
			return nil, err
		}
		rows = append(rows, memoryRow("peak of "+args[0]+" with 100,000 keys", "the data", peak, 64).AtMost(peak/64, 3))
	}
	return rows, nil
}

// peakOfRun returns the last peak that it saw while a program ran. The one that the kernel
// reports at the end would include that of this process.
func peakOfRun(ctx context.Context, cmd *exec.Cmd) (peak float64, _ error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for len(done) == 0 && waiting.Sleep(ctx, testenv.Poll) {
		if now, err := peakMiB(ctx, cmd.Process); err == nil {
			peak = max(peak, now)
		}
	}
	return peak, <-done
}
