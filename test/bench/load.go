package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/internal/waiting"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func init() {
	benchmarks["budget-puts"] = budgetRows
	benchmarks["budget-mixed"] = mixedRows
}

// spent has what some writers did on 100 kB, with the default budget and its burst used up.
func (s site) spent(ctx context.Context, period time.Duration, write func(context.Context, *store.Store, int) error) (done tally, bytesPerSecond float64, err error) {
	s.others, s.valueBytes, s.budget = 100, 1000, int64(format.DefaultBudget)
	name, err := s.appState(ctx)
	if err != nil {
		return done, 0, err
	}
	c, err := s.storesOf(ctx, name, write)
	if err != nil {
		return done, 0, err
	}
	defer c.close()
	usedUp := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, format.BalanceAnnotation, format.Balance{Time: time.Now()})
	if _, err := s.cluster.AppStates.AppStates(s.namespace).Patch(ctx, name, types.MergePatchType, usedUp, metav1.PatchOptions{}); err != nil {
		return done, 0, err
	}
	start := time.Now()
	added, err := addedToEtcd(ctx, s.cluster, func() error { return done.round(ctx, c, 1, period) })
	return done, added / time.Since(start).Seconds(), err
}

// mixedWork gives each of five clients another kind of work. That of all but the last is partly urgent.
func mixedWork(ctx context.Context, st *store.Store, client int) error {
	switch client {
	case 0:
		return session.Run(ctx, st, session.Config{}, func(ctx context.Context, s *session.Session) error {
			lock, err := s.Lock(ctx, "churned")
			if err != nil {
				return err
			}
			return lock.Unlock(ctx)
		})
	case 1:
		return election.Try(ctx, st, election.Config{}, func(context.Context, *election.Term) error { return nil })
	case 2:
		return st.Update(ctx, func(tx *store.Tx) (err error) {
			for i := 1; i <= 8 && err == nil; i++ {
				err = tx.Put(folder+rand.Text(), nil, store.TTL(time.Duration(i)*250*time.Millisecond))
			}
			return err
		})
	case 3:
		waiting.Sleep(ctx, 50*time.Millisecond)
		_, err := st.Get(ctx, "count")
		return err
	}
	return putOwnKey(ctx, st, client)
}

// budgetRows measures what writers that are never idle get done, and add to etcd, once the burst is used up.
func budgetRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	for _, layout := range layouts {
		s := site{cluster: cluster, namespace: namespace, clients: 1, packed: layout.packed}
		one, byOne, err := s.spent(ctx, 20*time.Second, putOwnKey)
		if err != nil {
			return nil, err
		}
		s.clients = 100
		crowd, byCrowd, err := s.spent(ctx, 20*time.Second, putOwnKey)
		if err != nil {
			return nil, err
		}
		row, ratio := rates("100 clients put their own "+layout.name+" keys", "one client", crowd, one)
		rows = append(rows, row.AtLeast(ratio, 20), addedRow("the one", byOne), addedRow("the hundred", byCrowd))
	}
	return rows, nil
}

// mixedRows counts for a minute, since urgent work adds the overdraft once.
func mixedRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	for _, layout := range layouts {
		_, rate, err := site{cluster: cluster, namespace: namespace, clients: 5, packed: layout.packed}.spent(ctx, time.Minute, mixedWork)
		if err != nil {
			return nil, err
		}
		rows = append(rows, addedRow("locks, elections, expiry and puts of "+layout.name+" keys together", rate))
	}
	return rows, nil
}

func addedRow(by string, rate float64) scorecard.Row {
	row := scorecard.Row{Work: "added to etcd by " + by, Beside: "the budget", Ours: fmt.Sprintf("%.0f KiB/s", rate/1024), Theirs: "256 KiB/s"}
	return row.AtMost(rate/float64(format.DefaultBudget), 1.2)
}

// addedToEtcd returns the bytes of all keys and values that etcd stored during some work.
func addedToEtcd(ctx context.Context, cluster *testenv.Cluster, work func() error) (float64, error) {
	before, err := etcdPutBytes(ctx, cluster)
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	after, err := etcdPutBytes(ctx, cluster)
	return after - before, err
}

var putBytesMetric = regexp.MustCompile(`(?m)^etcd_\w*mvcc_total_put_size_in_bytes (\S+)$`)

func etcdPutBytes(ctx context.Context, cluster *testenv.Cluster) (float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, cluster.EtcdURL().JoinPath("metrics").String(), nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	match := putBytesMetric.FindSubmatch(metrics)
	if match == nil {
		return 0, fmt.Errorf("etcd has no metric that matches %s", putBytesMetric)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}
