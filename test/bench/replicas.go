package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/test/consul/peer"
)

// Each client of this file's benchmarks has a connection of its own, as a replica would.
func init() {
	benchmarks["replicas-puts"] = ownKeyRows
	benchmarks["replicas-counter"] = hotCounterRows
	benchmarks["replicas-update"] = updateRows
	benchmarks["replicas-start"] = startRows
}

const (
	replicaRounds = 3
	// folder has the keys that are packed where a row says so.
	folder = "own/"
)

// layouts names the two ways of storing the keys in folder.
var layouts = []struct {
	name   string
	packed bool
}{{"plain", false}, {"packed", true}}

// stores opens the site's clients on a new AppState, and gives each a write.
func (s site) stores(ctx context.Context, write func(ctx context.Context, st *store.Store, client int) error) (*counter, error) {
	name, err := s.appState(ctx)
	if err != nil {
		return nil, err
	}
	return s.storesOf(ctx, name, write)
}

func (s site) storesOf(ctx context.Context, name string, write func(ctx context.Context, st *store.Store, client int) error) (*counter, error) {
	var stores []*store.Store
	c := &counter{close: func() {
		var closing errgroup.Group
		for _, st := range stores {
			closing.Go(func() error { st.Close(); return nil })
		}
		_ = closing.Wait()
	}}
	for i := range s.clients {
		st, err := store.Open(ctx, s.config(), s.namespace, name)
		if err != nil {
			c.close()
			return nil, err
		}
		stores = append(stores, st)
		c.increments = append(c.increments, func(ctx context.Context) error { return write(ctx, st, i) })
	}
	c.stored = func(ctx context.Context) (string, error) {
		entry, err := stores[0].Get(ctx, folder+"count")
		return string(entry.Value), err
	}
	return c, nil
}

func putOwnKey(ctx context.Context, st *store.Store, client int) error {
	_, err := st.Put(ctx, folder+keyName(client), []byte(randomText()))
	return err
}

func incrementOne(ctx context.Context, st *store.Store, _ int) error {
	_, err := st.Increment(ctx, folder+"count", 1)
	return err
}

// patchers gives each client a key in one ConfigMap.
func (s site) patchers(ctx context.Context) (*counter, error) {
	c, name := &counter{close: func() {}}, ""
	for i := range s.clients {
		kube, err := s.protobuf()
		if err != nil {
			return nil, err
		}
		api := kube.CoreV1().ConfigMaps(s.namespace)
		if i == 0 {
			created, err := api.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "patched-"}}, metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			name = created.Name
		}
		c.increments = append(c.increments, func(ctx context.Context) error {
			_, err := api.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"data":{%q:%q}}`, flatName(i), randomText()), metav1.PatchOptions{})
			return err
		})
	}
	return c, nil
}

// consulClients returns nil if this system has no Consul.
func (s site) consulClients(ctx context.Context) (*counter, error) {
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
	consul, err := peer.StartConsul(ctx, program, "bench", dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c := &counter{close: func() { consul.Stop(); _ = os.RemoveAll(dir) }}
	for i := range s.clients {
		client := &http.Client{Transport: &http.Transport{}}
		c.increments = append(c.increments, func(ctx context.Context) error {
			answer, err := consul.Call(ctx, client, http.MethodPut, "/v1/kv/"+keyName(i), randomText())
			if err == nil && answer.Body != "true" {
				return fmt.Errorf("a put was answered with %d: %s", answer.Status, answer.Body)
			}
			return err
		})
	}
	return c, nil
}

// alternate gives each counter some rounds, one after the other, and closes them.
func alternate(ctx context.Context, length time.Duration, makers ...func() (*counter, error)) ([]tally, error) {
	counters, tallies := make([]*counter, len(makers)), make([]tally, len(makers))
	for i, create := range makers {
		var err error
		if counters[i], err = create(); err != nil {
			return nil, err
		} else if counters[i] != nil {
			defer counters[i].close()
		}
	}
	for range replicaRounds {
		for i, c := range counters {
			if c == nil {
				continue
			} else if err := tallies[i].round(ctx, c, 1, length); err != nil {
				return nil, err
			}
		}
	}
	for i, c := range counters {
		if c != nil && c.counts {
			if stored, err := c.stored(ctx); err != nil || stored != strconv.Itoa(len(tallies[i].latencies)) {
				return nil, fmt.Errorf("a counter ended at %s after %d increments: %w", stored, len(tallies[i].latencies), err)
			}
		}
	}
	return tallies, nil
}

// counting marks a counter whose stored count must equal its calls.
func counting(c *counter, err error) (*counter, error) {
	if err == nil {
		c.counts = true
	}
	return c, err
}

// rates starts a row that compares two tallies, and returns their ratio.
func rates(work, beside string, ours, theirs tally) (scorecard.Row, float64) {
	a, b := scorecard.Median(ours.rates), scorecard.Median(theirs.rates)
	return scorecard.Row{Work: work, Beside: beside, Ours: fmt.Sprintf("%.1f/s", a), Theirs: fmt.Sprintf("%.1f/s", b)}, a / b
}

func p99Row(beside string, ours, theirs tally, mark float64) scorecard.Row {
	a, b := scorecard.Quantile(ours.latencies, 0.99), scorecard.Quantile(theirs.latencies, 0.99)
	return durations("the same, p99 latency", beside, a, b).AtMost(a.Seconds()/b.Seconds(), mark)
}

// ownKeyRows has each client put a key of its own, and draws the rates against the number of clients.
func ownKeyRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	const patched = "merge patches of one ConfigMap"
	marks := map[int]float64{8: 0.8, 100: 10}
	c := chart{
		file: "replicas.svg", title: "Writes a second, when each replica puts a key of its own", x: axis{1, 100, "replicas"}, y: axis{1, 10000, "/s"},
		lines: []line{{name: "AppState", color: ourColor}, {name: "one ConfigMap", color: configMapColor}, {name: "Consul", color: otherColor}},
	}
	for _, clients := range []int{1, 3, 8, 32, 100} {
		s := site{cluster: cluster, namespace: namespace, clients: clients}
		t, err := alternate(ctx, max(2*time.Second, time.Duration(clients)*100*time.Millisecond),
			func() (*counter, error) { return s.stores(ctx, putOwnKey) },
			func() (*counter, error) { return s.patchers(ctx) },
			func() (*counter, error) { return s.consulClients(ctx) })
		if err != nil {
			return nil, err
		}
		for i := range c.lines {
			if t[i].rates != nil {
				c.lines[i].points = append(c.lines[i].points, [2]float64{float64(clients), scorecard.Median(t[i].rates)})
			}
		}
		if marks[clients] == 0 {
			continue
		}
		row, ratio := rates(fmt.Sprintf("%d clients put their own keys", clients), patched, t[0], t[1])
		if rows = append(rows, row.AtLeast(ratio, marks[clients])); clients == 100 {
			rows = append(rows, p99Row(patched, t[0], t[1], 0.125))
		}
		if t[2].rates != nil {
			row, ratio = rates("the same", "Consul", t[0], t[2])
			rows = append(rows, row.Unmarked(ratio))
		}
	}
	return rows, c.draw()
}

func (s site) with(packed bool) site {
	s.packed = packed
	return s
}

func hotCounterRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	for _, layout := range layouts {
		one := site{cluster: cluster, namespace: namespace, clients: 1, others: 100, valueBytes: 1000, packed: layout.packed}
		crowd := one
		crowd.clients = 100
		t, err := alternate(ctx, 6*time.Second,
			func() (*counter, error) { return counting(crowd.stores(ctx, incrementOne)) },
			func() (*counter, error) { return counting(one.stores(ctx, incrementOne)) })
		if err != nil {
			return nil, err
		}
		row, ratio := rates("100 clients increment one "+layout.name+" key beside 100 kB", "one client", t[0], t[1])
		rows = append(rows, row.AtLeast(ratio, 1))
	}
	return rows, nil
}

func updateRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	const retried = "get and update, retried"
	update := func(ctx context.Context, st *store.Store, _ int) error {
		return st.Update(ctx, func(tx *store.Tx) error {
			_, err := tx.Increment(folder+"count", 1)
			return err
		})
	}
	s := site{cluster: cluster, namespace: namespace, clients: 8}
	t, err := alternate(ctx, 3*time.Second,
		func() (*counter, error) { return counting(s.stores(ctx, update)) },
		func() (*counter, error) { return counting(s.with(true).stores(ctx, update)) },
		func() (*counter, error) { return counting(s.configMap(ctx, getAndUpdate)) })
	if err != nil {
		return nil, err
	}
	for i, layout := range layouts {
		row, ratio := rates("8 clients run `Update` on one "+layout.name+" key", retried, t[i], t[2])
		rows = append(rows, row.AtLeast(ratio, 1), p99Row(retried, t[i], t[2], 1))
	}
	return rows, nil
}

// start times 200 replicas that each open a store and a session, join a group and put a key, so many at a time.
func (s site) start(ctx context.Context, atOnce int) (time.Duration, error) {
	const replicas = 200
	name, err := s.appState(ctx)
	if err != nil {
		return 0, err
	}
	var starting, closing errgroup.Group
	stores, sessions := make([]*store.Store, replicas), make([]*session.Session, replicas)
	starting.SetLimit(atOnce)
	began := time.Now()
	for i := range replicas {
		starting.Go(func() (err error) {
			if stores[i], err = store.Open(ctx, s.config(), s.namespace, name); err != nil {
				return err
			} else if sessions[i], err = session.Open(ctx, stores[i], session.Config{}); err != nil {
				return err
			}
			return errors.Join(sessions[i].Join(ctx, "all", nil), putOwnKey(ctx, stores[i], i))
		})
	}
	err = starting.Wait()
	took := time.Since(began)
	for i := range replicas {
		if sessions[i] != nil {
			err = cmp.Or(err, sessions[i].Err())
		}
	}
	for i := range replicas {
		closing.Go(func() error {
			if sessions[i] != nil {
				sessions[i].Close()
			}
			if stores[i] != nil {
				stores[i].Close()
			}
			return nil
		})
	}
	return took, errors.Join(err, closing.Wait())
}

func startRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	for _, layout := range layouts {
		s := site{cluster: cluster, namespace: namespace, packed: layout.packed}
		together, err := s.start(ctx, -1)
		if err != nil {
			return nil, err
		}
		inOrder, err := s.start(ctx, 1)
		if err != nil {
			return nil, err
		}
		work := "200 start together: a session, a group and a " + layout.name + " key each"
		rows = append(rows, durations(work, "one after the other", together, inOrder).AtMost(together.Seconds()/inOrder.Seconds(), 0.333))
	}
	return rows, nil
}
