package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func init() { benchmarks["packed-writes"] = packedWriteRows }

const (
	sizeRounds = 5
	valueBytes = 100
)

func keyName(i int) string { return fmt.Sprintf("key/%06d", i) }

// flatName is for a ConfigMap, which has no folders.
func flatName(i int) string { return fmt.Sprintf("key-%06d", i) }

// randomValue does not compress.
func randomValue(length int) []byte {
	value := make([]byte, length)
	_, _ = rand.Read(value) // documented never to fail
	return value
}

// randomText is for where a value must be text.
func randomText() string { return base64.StdEncoding.EncodeToString(randomValue(valueBytes * 3 / 4)) }

// filled returns a store of a new AppState with some keys, and no write budget.
func (s site) filled(ctx context.Context, name string, packed []string, keys int, value func() []byte) (*store.Store, error) {
	object := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.AppStateSpec{Packed: packed, WriteBudget: &resource.Quantity{}}}
	if _, err := s.cluster.AppStates.AppStates(s.namespace).Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	st, err := store.Open(ctx, s.config(), s.namespace, name)
	if err != nil {
		return nil, err
	}
	const batch = 20000
	for first := 0; first < keys && err == nil; first += batch {
		values := make([][]byte, min(batch, keys-first))
		for i := range values {
			values[i] = value()
		}
		err = st.Update(ctx, func(tx *store.Tx) (err error) {
			for i := 0; i < len(values) && err == nil; i++ {
				err = tx.Put(keyName(first+i), values[i])
			}
			return err
		})
	}
	if err == nil {
		err = st.Compact(ctx)
	}
	if err != nil {
		st.Close()
		return nil, err
	}
	return st, nil
}

func writerOf(write func(context.Context) error) *counter {
	return &counter{increments: []func(context.Context) error{write}, close: func() {}}
}

func (s site) storeWriter(ctx context.Context, name string, packed []string, keys int, value func() []byte) (*counter, error) {
	st, err := s.filled(ctx, name, packed, keys, value)
	if err != nil {
		return nil, err
	}
	c := writerOf(func(ctx context.Context) error {
		_, err := st.Put(ctx, keyName(mathrand.N(keys)), value())
		return err
	})
	c.close = st.Close
	return c, nil
}

func (s site) configMapWriter(ctx context.Context, name string, keys int) (*counter, error) {
	kube, err := s.protobuf()
	if err != nil {
		return nil, err
	}
	api, object := kube.CoreV1().ConfigMaps(s.namespace), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{}}
	for i := range keys {
		object.Data[flatName(i)] = randomText()
	}
	_, err = api.Create(ctx, object, metav1.CreateOptions{})
	return writerOf(func(ctx context.Context) error {
		object, err := api.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			object.Data[flatName(mathrand.N(keys))] = randomText()
			_, err = api.Update(ctx, object, metav1.UpdateOptions{})
		}
		return err
	}), err
}

// series is one way of storing keys, measured at one size.
type series struct {
	way     string
	keys    int
	counter *counter
	tally
	added float64
}

func (s *series) rate() float64 { return scorecard.Median(s.rates) }

// The ways, as the chart names them.
const (
	wayConfigMap = "ConfigMap"
	wayPlain     = "plain keys"
	wayPacked    = "keys in folders"
)

// packedWriteRows has a lone writer put random values to random keys, at each size and in
// each way in turn. Flushes and merges happen as they would, within the rounds.
func packedWriteRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	s := site{cluster: cluster, namespace: namespace}
	var all []*series
	of := map[string]map[int]*series{wayConfigMap: {}, wayPlain: {}, wayPacked: {}}
	for _, keys := range []int{10, 100, 290, 1000, 7000, 100000} {
		for i, way := range []string{wayPacked, wayPlain, wayConfigMap} {
			one, name := &series{way: way, keys: keys}, fmt.Sprintf("state-%d-%d", keys, i)
			switch {
			case way == wayPacked:
				one.counter, err = s.storeWriter(ctx, name, nil, keys, func() []byte { return randomValue(valueBytes) })
			case keys > v1alpha1.MaxKeys:
				continue
			case way == wayPlain:
				one.counter, err = s.storeWriter(ctx, name, []string{}, keys, func() []byte { return []byte(randomText()) })
			default:
				one.counter, err = s.configMapWriter(ctx, name, keys)
			}
			if err != nil {
				return nil, err
			}
			defer one.counter.close()
			all, of[way][keys] = append(all, one), one
		}
	}
	for range sizeRounds {
		for _, one := range all {
			length := 500 * time.Millisecond
			if one.way == wayPacked {
				length = 2 * time.Second
			}
			added, err := addedToEtcd(ctx, cluster, func() error { return one.round(ctx, one.counter, 1, length) })
			if err != nil {
				return nil, err
			}
			one.added += added
		}
	}

	compare := func(work, beside string, ours, theirs *series) scorecard.Row {
		return scorecard.Row{Work: work, Beside: beside, Ours: fmt.Sprintf("%.0f/s", ours.rate()), Theirs: fmt.Sprintf("%.1f/s", theirs.rate())}
	}
	packed, largest := of[wayPacked], of[wayPacked][100000]
	p99, median := scorecard.Quantile(largest.latencies, 0.99), scorecard.Median(largest.latencies)
	rows = append(rows,
		compare("1 writer, 1,000 keys of 100 B in folders", "get and update", packed[1000], of[wayConfigMap][1000]).AtLeast(packed[1000].rate()/of[wayConfigMap][1000].rate(), 3),
		compare("1 writer, 7,000 keys in folders", "get and update", packed[7000], of[wayConfigMap][7000]).AtLeast(packed[7000].rate()/of[wayConfigMap][7000].rate(), 15),
		compare("1 writer, 100,000 keys in folders", "10 keys", largest, packed[10]).AtLeast(largest.rate()/packed[10].rate(), 0.6),
		durations("the same, p99 latency", "its median", p99, median).AtMost(p99.Seconds()/median.Seconds(), 5))

	var mostAdded, mostAddedUnpacked, mostResting float64
	for keys, one := range packed {
		added := one.added / float64(len(one.latencies))
		if keys < 1000 {
			mostAddedUnpacked = max(mostAddedUnpacked, added)
			continue // the object's own metadata outweighs the keys
		}
		mostAdded = max(mostAdded, added)
		resting, err := s.resting(ctx, fmt.Sprintf("state-%d-0", keys))
		if err != nil {
			return nil, err
		}
		mostResting = max(mostResting, float64(resting)/float64(keys*(len(keyName(0))+valueBytes)))
	}
	rows = append(rows,
		scorecard.Row{Work: "added to etcd by such a write, at the worst size from 1,000 keys", Beside: "20 kB", Ours: fmt.Sprintf("%.1f kB", mostAdded/1000), Theirs: "20 kB"}.AtMost(mostAdded/20000, 1),
		scorecard.Row{Work: "the same, just before folders pack themselves", Beside: "20 kB", Ours: fmt.Sprintf("%.1f kB", mostAddedUnpacked/1000), Theirs: "20 kB"}.AtMost(mostAddedUnpacked/20000, 1),
		scorecard.Row{Work: "at rest in etcd, at the worst size from 1,000 keys", Beside: "1 MB of live data", Ours: fmt.Sprintf("%.2f MB", mostResting), Theirs: "1 MB"}.AtMost(mostResting, 3))
	return rows, drawWriteCost(all)
}

// resting returns the size of an AppState and its segments as the API server encodes them, once
// its writer has deleted the retired ones.
func (s site) resting(ctx context.Context, name string) (size int, err error) {
	api := s.cluster.AppStates.RESTClient()
	err = wait.PollUntilContextTimeout(ctx, time.Second, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		text, err := api.Get().Namespace(s.namespace).Resource("appstates").Name(name).DoRaw(ctx)
		if err != nil {
			return false, err
		}
		object, err := state.Decode(string(text))
		if err != nil {
			return false, err
		}
		segments, err := api.Get().Namespace(s.namespace).Resource("appstatesegments").Param("labelSelector", v1alpha1.LabelOwner+"="+name).DoRaw(ctx)
		size = len(text) + len(segments)
		return !slices.ContainsFunc(object.Keys.Packed.Retired, func(run format.RunSegments) bool { return bytes.Contains(segments, []byte(run.ID)) }), err
	})
	return size, err
}
