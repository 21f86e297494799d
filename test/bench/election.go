package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/internal/waiting"
)

// The defaults of both elections.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	renewInterval = 2 * time.Second
)

func init() { benchmarks["election"], benchmarks["long-outage"] = electionRows, longOutageRows }

// An elector campaigns through a link until ctx ends, and calls led when it wins.
type elector func(ctx context.Context, link *faults.Link, name, identity string, led func()) error

func (s site) ourElector(ctx context.Context, link *faults.Link, name, identity string, led func()) error {
	st, err := store.Open(ctx, link.Config(s.config()), s.namespace, name)
	if err != nil {
		return err
	}
	defer st.Close()
	config := election.Config{Identity: identity, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RenewInterval: renewInterval}
	return election.Run(ctx, st, config, func(ctx context.Context, _ *election.Term) error {
		led()
		<-ctx.Done()
		return nil
	})
}

func (s site) clientGoElector(ctx context.Context, link *faults.Link, name, identity string, led func()) error {
	kube, err := kubernetes.NewForConfig(link.Config(s.config()))
	if err != nil {
		return err
	}
	leaderelection.RunOrDie(klog.NewContext(ctx, klog.Logger{}), leaderelection.LeaderElectionConfig{
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: renewInterval, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { led() }, OnStoppedLeading: func() {}},
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
			Client:    kube.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		},
	})
	return nil
}

// contender is a running elector, and what its writes of the Lease show.
type contender struct {
	link    faults.Link
	led     chan time.Time
	failed  chan error
	stop    context.CancelFunc
	renewed atomic.Pointer[time.Time]
	bytes   atomic.Int64
	crashed atomic.Bool
}

func contend(ctx context.Context, running *sync.WaitGroup, run elector, name, identity string) *contender {
	c := &contender{led: make(chan time.Time, 1), failed: make(chan error, 1)}
	c.link.Always(func(*http.Request) bool { return c.crashed.Load() }, faults.LoseRequest)
	c.link.Always(faults.Calls(http.MethodPut, "leases"), func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		c.renewed.Store(new(time.Now()))
		c.bytes.Store(r.ContentLength)
		return send()
	})
	ctx, c.stop = context.WithCancel(ctx)
	running.Go(func() { c.failed <- run(ctx, &c.link, name, identity, func() { c.led <- time.Now() }) })
	return c
}

func (c *contender) awaitLead() (time.Time, error) {
	select {
	case at := <-c.led:
		return at, nil
	case err := <-c.failed:
		return time.Time{}, errors.Join(errors.New("a candidate stopped without leading"), err)
	}
}

// succession returns the time to a standby's start: from the leader's stop or, after
// a crash, from its last renewal.
func (s site) succession(ctx context.Context, run elector, crash bool) (took time.Duration, renewalBytes int64, err error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
	defer cancel()
	name, err := s.appState(ctx)
	if err != nil {
		return 0, 0, err
	}
	leader := contend(ctx, &running, run, name, "a")
	if _, err := leader.awaitLead(); err != nil {
		return 0, 0, err
	}
	standby := contend(ctx, &running, run, name, "b")
	// The end comes at any phase of the leader's renewals and the standby's polls.
	time.Sleep(renewInterval*3/2 + rand.N(2*renewInterval))

	ended, renewalBytes := time.Now(), leader.bytes.Load()
	if leader.crashed.Store(crash); crash {
		ended = *leader.renewed.Load()
	}
	leader.stop()
	started, err := standby.awaitLead()
	return started.Sub(ended), renewalBytes, err
}

func electionRows(ctx context.Context, cluster *testenv.Cluster, namespace string) ([]scorecard.Row, error) {
	s := site{cluster: cluster, namespace: namespace, others: 9}
	// All trials run at once, since they mostly wait. The order is ours and theirs
	// after a release, then ours and theirs after a crash.
	var (
		group errgroup.Group
		times [4][11]time.Duration
	)
	for trial := range times[0] {
		for kind := range times {
			group.Go(func() (err error) {
				times[kind][trial], _, err = s.succession(ctx, []elector{s.ourElector, s.clientGoElector}[kind%2], kind >= 2)
				return err
			})
		}
		time.Sleep(200 * time.Millisecond)
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	_, small, err := s.succession(ctx, s.ourElector, false)
	if err != nil {
		return nil, err
	}
	s.others = 7500
	_, large, err := s.succession(ctx, s.ourElector, false)
	if err != nil {
		return nil, err
	}

	ours, theirs := scorecard.Median(times[0][:]), scorecard.Median(times[1][:])
	slowest, bound := scorecard.Quantile(times[2][:], 1), leaseDuration+500*time.Millisecond
	rival := fmt.Sprintf("the lease plus 0.5 s (client-go: %.1f s)", scorecard.Quantile(times[3][:], 1).Seconds())
	return []scorecard.Row{
		durations("hand-over after a release", "client-go's election", ours, theirs).AtLeast(theirs.Seconds()/ours.Seconds(), 30),
		durations("slowest takeover after a crash", rival, slowest, bound).AtMost(slowest.Seconds()/bound.Seconds(), 1),
		scorecard.Row{
			Work: "a renewal, 1 MB of state", Beside: "the same, 1 kB", Ours: fmt.Sprint(large, " B"), Theirs: fmt.Sprint(small, " B"),
		}.AtMost(float64(large)/float64(small), 1.01),
	}, nil
}

// longOutageRows times a first election, and the first after all replicas have been dead for long.
func longOutageRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (_ []scorecard.Row, err error) {
	s := site{cluster: cluster, namespace: namespace, others: 9}
	var (
		names [2][11]string
		times [2][11]time.Duration
	)
	elect := func(name, identity string, crash bool) (time.Duration, error) {
		var running sync.WaitGroup
		defer running.Wait()
		start := time.Now()
		c := contend(ctx, &running, s.ourElector, name, identity)
		defer c.stop()
		led, err := c.awaitLead()
		c.crashed.Store(crash)
		return led.Sub(start), err
	}
	var crashes errgroup.Group
	for trial := range names[0] {
		for kind := range names {
			if names[kind][trial], err = s.appState(ctx); err != nil {
				return nil, err
			}
		}
		crashes.Go(func() error {
			_, err := elect(names[1][trial], "dead", true)
			return err
		})
	}
	if err := crashes.Wait(); err != nil {
		return nil, err
	}
	waiting.Sleep(ctx, leaseDuration+format.ClockTolerance)
	for trial := range names[0] {
		for kind := range names {
			if times[kind][trial], err = elect(names[kind][trial], "new", false); err != nil {
				return nil, err
			}
		}
	}
	first, after := scorecard.Median(times[0][:]), scorecard.Median(times[1][:])
	return []scorecard.Row{durations("the first leader after a long total outage", "a first election", after, first).AtMost(after.Seconds()/first.Seconds(), 3)}, nil
}
