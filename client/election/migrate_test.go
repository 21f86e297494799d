package election_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/appstate-dev/appstate/client/election"
)

// alsoHolding runs work only while it holds client-go's lock too.
func alsoHolding(old leaderelection.LeaderElectionConfig, work election.Work) election.Work {
	return func(ctx context.Context, term *election.Term) error {
		held := make(chan context.Context, 1)
		old.ReleaseOnCancel = false // it would release before the work has stopped
		old.Callbacks.OnStartedLeading = func(lock context.Context) { held <- lock }
		old.Callbacks.OnStoppedLeading = func() {}
		renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
		defer stopRenewing()
		go leaderelection.RunOrDie(renewing, old)

		select {
		case <-ctx.Done():
			return ctx.Err()
		case lock := <-held:
			defer context.AfterFunc(lock, term.Resign)()
			return work(ctx, term)
		}
	}
}

func TestAServiceMovesOffClientGosElectionWithoutTwoLeaders(t *testing.T) {
	t.Parallel()
	s, started := newShop(t), make(chan string, 10)
	work := func(version string) election.Work {
		return func(ctx context.Context, _ *election.Term) error {
			assert.EqualValues(t, 1, s.working.Add(1), "two leaders are at work")
			defer s.working.Add(-1)
			started <- version
			<-ctx.Done()
			return nil
		}
	}
	oldConfig := func(identity string) leaderelection.LeaderElectionConfig {
		return leaderelection.LeaderElectionConfig{
			LeaseDuration: 6 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: 200 * time.Millisecond,
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "old"},
				Client:    cluster(t).Kube.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			},
		}
	}
	deploy := func(run func(context.Context)) (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		var pod sync.WaitGroup
		pod.Go(func() { run(ctx) })
		t.Cleanup(pod.Wait)
		return cancel
	}
	deployRun := func(p *process, identity string, work election.Work) (stop func()) {
		return deploy(func(ctx context.Context) {
			if err := election.Run(ctx, p.Store, lasting(identity), work); !errors.Is(err, context.Canceled) {
				assert.NoError(t, err)
			}
		})
	}

	stopOld := deploy(func(ctx context.Context) {
		config := oldConfig("old")
		config.Callbacks.OnStartedLeading = func(ctx context.Context) { _ = work("old")(ctx, nil) }
		config.Callbacks.OnStoppedLeading = func() {}
		leaderelection.RunOrDie(ctx, config)
	})
	require.Equal(t, "old", receive(t, started))

	both := s.process()
	stopBoth := deployRun(both, "both", alsoHolding(oldConfig("both"), work("both")))
	eventually(t, func() bool { return both.link.Count(renewals) > 5 })
	require.Empty(t, started)
	stopOld()
	require.Equal(t, "both", receive(t, started))

	latest := s.process()
	deployRun(latest, "new", work("new"))
	latest.awaitWatches(2)
	require.Empty(t, started)
	stopBoth()
	require.Equal(t, "new", receive(t, started))
}
