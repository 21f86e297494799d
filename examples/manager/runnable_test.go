package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
)

// candidate is the other way round from main.go: the manager runs on every replica, and
// the election runs inside it.
type candidate struct {
	st   *store.Store
	work election.Work
}

func (c candidate) NeedLeaderElection() bool { return false }

func (c candidate) Start(ctx context.Context) error {
	return election.Run(ctx, c.st, election.Config{}, c.work)
}

func TestTheWorkMovesWhenItsManagerStops(t *testing.T) {
	leading := make(chan string)
	replica := func(name string, st *store.Store) (stop func()) {
		manager, err := ctrl.NewManager(storetest.Config(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
		require.NoError(t, err)
		work := func(ctx context.Context, _ *election.Term) error {
			leading <- name
			<-ctx.Done()
			return nil
		}
		require.NoError(t, manager.Add(candidate{st, work}))
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- manager.Start(ctx) }()
		return func() {
			cancel()
			require.NoError(t, <-result)
		}
	}

	st := storetest.New(t)
	stopFirst := replica("first", st)
	require.Equal(t, "first", <-leading)
	stopSecond := replica("second", storetest.Peer(t, st))
	stopFirst()
	require.Equal(t, "second", <-leading)
	stopSecond()
}
