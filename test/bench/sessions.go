package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"golang.org/x/sync/errgroup"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/internal/waiting"
)

func init() {
	benchmarks["locks"] = lockRows
	benchmarks["idle-sessions"] = idleSessionRows
}

// A locker waits for the one lock, on a connection of its own.
type locker func(ctx context.Context) (unlock func() error, err error)

// openSession opens a session with a store and a connection of its own. Both close when ctx ends.
func (s site) openSession(ctx context.Context, closing *sync.WaitGroup, name string, wrap func(http.RoundTripper) http.RoundTripper) (*session.Session, error) {
	config := s.config()
	config.Wrap(wrap)
	st, err := store.Open(ctx, config, s.namespace, name)
	if err != nil {
		return nil, err
	}
	opened, err := session.Open(ctx, st, session.Config{})
	closing.Go(func() {
		defer st.Close()
		if err == nil {
			<-ctx.Done()
			opened.Close()
		}
	})
	return opened, err
}

func (s site) ourLocker(ctx context.Context, closing *sync.WaitGroup, name string) (locker, error) {
	opened, err := s.openSession(ctx, closing, name, nil)
	return func(ctx context.Context) (func() error, error) {
		lock, err := opened.Lock(ctx, "bench")
		return func() error { return lock.Unlock(ctx) }, err
	}, err
}

func (s site) etcdLocker(ctx context.Context, closing *sync.WaitGroup, name string) (locker, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{s.cluster.EtcdURL().String()}})
	if err != nil {
		return nil, err
	}
	opened, err := concurrency.NewSession(client)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	closing.Go(func() {
		<-ctx.Done()
		_, _ = opened.Close(), client.Close()
	})
	mutex := concurrency.NewMutex(opened, "/bench/"+name)
	return func(ctx context.Context) (func() error, error) {
		return func() error { return mutex.Unlock(ctx) }, mutex.Lock(ctx)
	}, nil
}

// handOver returns the median time from the call of unlock to the next holder's start. Each
// holder keeps the lock for long enough that the one before it has queued again.
func (s site) handOver(ctx context.Context, waiters int, newLocker func(context.Context, *sync.WaitGroup, string) (locker, error)) (time.Duration, error) {
	const rounds, hold = 60, 100 * time.Millisecond
	var closing sync.WaitGroup
	defer closing.Wait()
	ctx, cancel := context.WithTimeout(ctx, 2*testenv.Patience)
	defer cancel()
	name, err := s.appState(ctx)
	if err != nil {
		return 0, err
	}
	lockers := make([]locker, waiters+1)
	for i := range lockers {
		if lockers[i], err = newLocker(ctx, &closing, name); err != nil {
			return 0, err
		}
	}

	var (
		group    errgroup.Group
		holders  atomic.Int32
		mu       sync.Mutex
		released time.Time
		times    []time.Duration
	)
	for _, lock := range lockers {
		group.Go(func() error {
			for done := false; !done; {
				unlock, err := lock(ctx)
				if err != nil {
					return err
				} else if holders.Add(1) > 1 {
					return errors.New("two hold the lock")
				}
				mu.Lock()
				if done = len(times) >= len(lockers)+rounds; !done {
					times = append(times, time.Since(released))
					time.Sleep(hold)
				}
				released = time.Now()
				mu.Unlock()
				holders.Add(-1)
				if err := unlock(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	// The queue is still forming during the first turn of each.
	return scorecard.Median(times[len(lockers):]), nil
}

// crashTakeover returns the time from a holder's crash, just after a renewal, to the next holder's start.
func (s site) crashTakeover(ctx context.Context) (time.Duration, error) {
	var closing sync.WaitGroup
	defer closing.Wait()
	ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
	defer cancel()
	name, err := s.appState(ctx)
	if err != nil {
		return 0, err
	}
	var crashed atomic.Pointer[time.Time]
	doom := time.Now().Add(renewInterval + rand.N(2*renewInterval))
	holder, err := s.openSession(ctx, &closing, name, func(next http.RoundTripper) http.RoundTripper {
		return faults.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if crashed.Load() != nil {
				return nil, faults.ErrCut
			}
			response, err := next.RoundTrip(r)
			if r.Method == http.MethodPatch && time.Now().After(doom) {
				crashed.Store(new(time.Now()))
			}
			return response, err
		})
	})
	if err == nil {
		_, err = holder.Lock(ctx, "bench")
	}
	if err != nil {
		return 0, err
	}
	lock, err := s.ourLocker(ctx, &closing, name)
	if err == nil {
		_, err = lock(ctx)
	}
	if err != nil {
		return 0, err
	} else if holder.Err() == nil || crashed.Load() == nil {
		return 0, errors.New("the lock was taken from a live holder")
	}
	return time.Since(*crashed.Load()), nil
}

func lockRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, err error) {
	s := site{cluster: cluster, namespace: namespace, others: 9}
	st, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	defer st.Close()
	for _, waiters := range []int{1, 20} {
		write, err := medianTimes(timed{10, func() error {
			_, err := st.Increment(ctx, "count", 1)
			return err
		}})
		if err != nil {
			return nil, err
		}
		ours, err := s.handOver(ctx, waiters, s.ourLocker)
		if err != nil {
			return nil, err
		}
		theirs, err := s.handOver(ctx, waiters, s.etcdLocker)
		if err != nil {
			return nil, err
		}
		work := fmt.Sprintf("from an unlock to the next holder, %d waiting", waiters)
		rows = append(rows,
			durations(work, "one write", ours, write[0]).AtMost(ours.Seconds()/write[0].Seconds(), 4),
			durations(work, "etcd's own Mutex, straight on etcd", ours, theirs).Unmarked(ours.Seconds()/theirs.Seconds()))
	}

	var (
		group errgroup.Group
		times [7]time.Duration
	)
	for trial := range times {
		group.Go(func() (err error) {
			times[trial], err = s.crashTakeover(ctx)
			return err
		})
	}
	err = group.Wait()
	slowest, bound := scorecard.Quantile(times[:], 1), leaseDuration+time.Second
	return append(rows, durations("slowest from a holder's crash to the next", "its session plus 1 s", slowest, bound).AtMost(slowest.Seconds()/bound.Seconds(), 1)), err
}

// lineCounter counts the events of a watch, each of which is a line.
type lineCounter struct {
	io.ReadCloser
	lines *atomic.Int64
}

func (c lineCounter) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.lines.Add(int64(strings.Count(string(p[:n]), "\n")))
	return n, err
}

// idleLoad is what some sessions cost in each second.
type idleLoad struct{ messages, commits, etcdBytes float64 }

// idleSessions opens n sessions, and beside them a store for each of the options.
func (s site) idleSessions(ctx context.Context, n int, stores ...store.Option) (idleLoad, error) {
	const window = 20 * time.Second
	var closing sync.WaitGroup
	defer closing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	name, err := s.appState(ctx)
	if err != nil {
		return idleLoad{}, err
	}
	var messages, commits atomic.Int64
	count := func(next http.RoundTripper) http.RoundTripper {
		return faults.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if messages.Add(1); r.Method != http.MethodGet && faults.Calls("", "appstates")(r) {
				commits.Add(1)
			}
			response, err := next.RoundTrip(r)
			if err == nil && faults.Watches(r) {
				response.Body = lineCounter{response.Body, &messages}
			}
			return response, err
		})
	}
	all := make([]*session.Session, n)
	for i := range all {
		if all[i], err = s.openSession(ctx, &closing, name, count); err != nil {
			return idleLoad{}, err
		}
	}
	for _, option := range stores {
		config := s.config()
		config.Wrap(count)
		st, err := store.Open(ctx, config, s.namespace, name, option)
		if err != nil {
			return idleLoad{}, err
		}
		closing.Go(func() { <-ctx.Done(); st.Close() })
	}
	waiting.Sleep(ctx, 2*renewInterval)

	messages.Store(0)
	commits.Store(0)
	added, err := addedToEtcd(ctx, s.cluster, func() error {
		waiting.Sleep(ctx, window)
		return ctx.Err()
	})
	for _, opened := range all {
		err = errors.Join(err, opened.Err())
	}
	return idleLoad{float64(messages.Load()) / window.Seconds(), float64(commits.Load()) / window.Seconds(), added / window.Seconds()}, err
}

func idleSessionRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	s := site{cluster: cluster, namespace: namespace, others: 9}
	ten, err := s.idleSessions(ctx, 10)
	if err != nil {
		return nil, err
	}
	// A store for only some keys looks after no session.
	hundred, err := s.idleSessions(ctx, 100)
	blind, blindErr := s.idleSessions(ctx, 100, slices.Repeat([]store.Option{store.OnlyKeys()}, 100)...)
	watching, watchingErr := s.idleSessions(ctx, 100, slices.Repeat([]store.Option{store.WithLogger(logr.Discard())}, 100)...)
	rate := func(perSecond float64) string { return fmt.Sprintf("%.1f/s", perSecond) }
	return []scorecard.Row{
		scorecard.Row{Work: "writes of the AppState by 100 idle sessions", Beside: "one a second", Ours: rate(hundred.commits), Theirs: rate(1)}.AtMost(hundred.commits, 0),
		scorecard.Row{
			Work: "added to etcd by 100 idle sessions", Beside: "the most allowed", Ours: fmt.Sprintf("%.0f kB/s", hundred.etcdBytes/1000), Theirs: "50 kB/s",
		}.AtMost(hundred.etcdBytes/50000, 1),
		scorecard.Row{
			Work: "requests and watch events of 100 idle sessions", Beside: "those of 10", Ours: rate(hundred.messages), Theirs: rate(ten.messages),
		}.AtMost(hundred.messages/ten.messages, 15),
		scorecard.Row{
			Work: "the same beside 100 stores without sessions", Beside: "stores that end no dead session", Ours: rate(watching.messages), Theirs: rate(blind.messages),
		}.AtMost(watching.messages/blind.messages, 1.5),
	}, errors.Join(err, blindErr, watchingErr)
}
