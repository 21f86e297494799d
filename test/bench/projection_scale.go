package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func init() {
	benchmarks["projection-scale"] = projectionScaleRows
	benchmarks["projection-clutter"] = projectionClutterRows
	benchmarks["projection-memory"] = projectionMemoryRows
}

// fleet is the content of a namespace when a controller starts on it.
type fleet struct {
	appStates int
	// large makes each AppState hold 500 kB, instead of ten small keys.
	large bool
	// clutter is the number of unrelated ConfigMaps, of 50 kB each.
	clutter int
	// rest is how long to count writes once all is projected.
	rest time.Duration
	// restart makes the peak cover a second controller too, which finds every ConfigMap in place.
	restart bool
}

type fleetCost struct {
	// each is the time from the first ready AppState to the last, per AppState.
	each         time.Duration
	peakMiB      float64
	writesAtRest float64
}

func projectionScaleRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	const limitMiB = 150
	// The first run warms the server up. A rest of 15 s outlasts every timer of the projector.
	costs, err := runFleets(ctx, cluster, namespace, fleet{appStates: 100}, fleet{appStates: 100}, fleet{appStates: 1000, rest: 15 * time.Second})
	if err != nil {
		return nil, err
	}
	small, large := costs[1], costs[2]
	return []scorecard.Row{
		mebibytes("Controller's peak memory, 1,000 AppStates", "the limit", large.peakMiB, limitMiB).AtMost(large.peakMiB/limitMiB, 1),
		scorecard.Row{Work: "Writes in 15 s at rest, 1,000 AppStates", Beside: "none", Ours: fmt.Sprint(large.writesAtRest), Theirs: "0"}.
			AtMost(large.writesAtRest, 0),
		durations("Projecting one of 1,000 AppStates", "one of 100", large.each, small.each).AtMost(float64(large.each)/float64(small.each), 1.25),
	}, nil
}

func projectionClutterRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	costs, err := runFleets(ctx, cluster, namespace, fleet{appStates: 10}, fleet{appStates: 10, clutter: 5000})
	if err != nil {
		return nil, err
	}
	without, with := costs[0].peakMiB, costs[1].peakMiB
	return []scorecard.Row{
		mebibytes("Controller's peak memory beside 5,000 unrelated ConfigMaps of 50 kB", "without them", with, without).AtMost(with/without, 1.1),
	}, nil
}

func projectionMemoryRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	const smallLimitMiB = 300
	limit, err := memoryLimit()
	if err != nil {
		return nil, err
	}
	costs, err := runFleets(ctx, cluster, namespace, fleet{appStates: 300, large: true, restart: true}, fleet{appStates: 10_000, restart: true})
	if err != nil {
		return nil, err
	}
	large, small, limitMiB := costs[0].peakMiB, costs[1].peakMiB, float64(limit>>20)
	return []scorecard.Row{
		mebibytes("Controller's peak memory, 300 AppStates of 500 kB", "its manifest's limit", large, limitMiB).AtMost(large/limitMiB, 1),
		mebibytes("Controller's peak memory, 10,000 AppStates", "the limit", small, smallLimitMiB).AtMost(small/smallLimitMiB, 1),
	}, nil
}

func mebibytes(work, beside string, ours, theirs float64) scorecard.Row {
	return scorecard.Row{Work: work, Beside: beside, Ours: fmt.Sprintf("%.0f MiB", ours), Theirs: fmt.Sprintf("%.0f MiB", theirs)}
}

// runFleets gives each fleet a namespace, and empties it afterwards so as not to
// slow the benchmarks that follow.
func runFleets(ctx context.Context, cluster *testenv.Cluster, prefix string, fleets ...fleet) (costs []fleetCost, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	for i, f := range fleets {
		namespace := fmt.Sprint(prefix, "-", i)
		if err := f.create(ctx, cluster, namespace); err != nil {
			return nil, err
		}
		cost, err := f.measure(ctx, cluster, namespace)
		if err != nil {
			return nil, err
		}
		if f.restart {
			peak, err := peakAfterRestart(ctx, cluster, namespace, f.appStates)
			if err != nil {
				return nil, err
			}
			cost.peakMiB = max(cost.peakMiB, peak)
		}
		costs = append(costs, cost)
		// The server has no namespace controller, but lets a terminating namespace be emptied.
		if err := cluster.Kube.CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{}); err != nil {
			return nil, err
		}
		if err := errors.Join(
			retry.OnError(retry.DefaultBackoff, apierrors.IsForbidden, func() error {
				return cluster.AppStates.AppStates(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
			}),
			cluster.Kube.CoreV1().ConfigMaps(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: v1alpha1.LabelOwner}),
			inParallel(f.clutter, func(i int) error {
				return cluster.Kube.CoreV1().ConfigMaps(namespace).Delete(ctx, fmt.Sprint("clutter-", i), metav1.DeleteOptions{})
			}),
		); err != nil {
			return nil, err
		}
	}
	return costs, nil
}

func inParallel(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (f fleet) create(ctx context.Context, cluster *testenv.Cluster, namespace string) error {
	filler := map[string]string{"filler": strings.Repeat("x", 50_000)}
	keys, valueBytes := 10, 50
	if f.large {
		keys, valueBytes = 500, 1000
	}
	return errors.Join(
		createNamespace(ctx, cluster, namespace),
		inParallel(f.appStates, func(i int) error {
			return createProjectedOf(ctx, cluster, namespace, fmt.Sprint("state-", i), keys, valueBytes)
		}),
		inParallel(f.clutter, func(i int) error {
			_, err := cluster.Kube.CoreV1().ConfigMaps(namespace).Create(ctx,
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("clutter-", i)}, Data: filler}, metav1.CreateOptions{})
			return err
		}))
}

func (f fleet) measure(ctx context.Context, cluster *testenv.Cluster, namespace string) (cost fleetCost, err error) {
	events, err := cluster.AppStates.AppStates(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return cost, err
	}
	defer events.Stop()
	process, stop, err := startController(cluster, namespace)
	if err != nil {
		return cost, err
	}
	defer stop()

	var first time.Time
	ready := map[string]bool{}
	if err := watchUntil(events, func(state *v1alpha1.AppState) bool {
		if meta.IsStatusConditionTrue(state.Status.Conditions, v1alpha1.ConditionReady) {
			if ready[state.Name] = true; first.IsZero() {
				first = time.Now()
			}
		}
		return len(ready) == f.appStates
	}); err != nil {
		return cost, err
	}
	cost.each = time.Since(first) / time.Duration(f.appStates-1)

	if err := awaitHistories(ctx, cluster, namespace, f.appStates); err != nil {
		return cost, err
	}
	// Events trail the status that they tell of.
	time.Sleep(2 * time.Second)
	before, errBefore := serverWrites(ctx, cluster)
	time.Sleep(f.rest)
	after, errAfter := serverWrites(ctx, cluster)
	cost.writesAtRest = after - before
	cost.peakMiB, err = peakMiB(ctx, process)
	return cost, errors.Join(errBefore, errAfter, err)
}

// awaitHistories waits until each AppState has its history, beside its projection.
func awaitHistories(ctx context.Context, cluster *testenv.Cluster, namespace string, appStates int) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		list, err := cluster.Kube.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil && list.RemainingItemCount != nil && int(*list.RemainingItemCount)+1 >= 2*appStates, err
	})
}

// peakAfterRestart runs a controller on a fleet that is projected already, until it has been through all of it.
func peakAfterRestart(ctx context.Context, cluster *testenv.Cluster, namespace string, appStates int) (float64, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	address := listener.Addr().String()
	listener.Close()
	process, stop, err := startController(cluster, namespace, "--metrics-bind-address", address, "--metrics-secure=false")
	if err != nil {
		return 0, err
	}
	defer stop()
	// An AppState has metrics once a pass has reported on it. Scrapes take memory too.
	if err := wait.PollUntilContextCancel(ctx, 3*time.Second, false, func(context.Context) (bool, error) {
		reply, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return false, err
		}
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		return bytes.Count(text, []byte("\nappstate_keys{")) == appStates && !historyQueued.Match(text), err
	}); err != nil {
		return 0, fmt.Errorf("scrape the restarted controller: %w", err)
	}
	return peakMiB(ctx, process)
}

var historyQueued = regexp.MustCompile(`(?m)^workqueue_depth\{controller="history".*\} [1-9]`)

var writeCounter = regexp.MustCompile(
	`(?m)^apiserver_request_total\{.*resource="(?:appstates|configmaps|events)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// serverWrites returns the server's count of attempts to write what the projector writes.
func serverWrites(ctx context.Context, cluster *testenv.Cluster) (total float64, err error) {
	text, err := cluster.Kube.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	for _, match := range writeCounter.FindAllSubmatch(text, -1) {
		count, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			return 0, err
		}
		total += count
	}
	if total == 0 {
		return 0, errors.New("the server's metrics count no writes at all")
	}
	return total, nil
}

// peakMiB returns the most memory that a process has held. Without /proc it
// returns what the process holds now.
func peakMiB(ctx context.Context, process *os.Process) (float64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	_, kibibytes, found := strings.Cut(string(text), "VmHWM:")
	if err != nil || !found {
		if text, err = exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(process.Pid)).Output(); err != nil {
			return 0, fmt.Errorf("read the controller's memory: %w", err)
		}
		kibibytes = string(text)
	}
	var n float64
	_, err = fmt.Sscan(kibibytes, &n)
	return n / 1024, err
}
