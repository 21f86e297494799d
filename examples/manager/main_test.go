package main

import (
	"context"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheManagerRunsInEachTerm(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	namespace := cluster(t).Namespace(t)
	st, err := store.Open(t.Context(), cluster(t).Config, namespace, "index", store.CreateIfMissing())
	require.NoError(t, err)
	defer st.Close()
	_, err = st.Put(t.Context(), "deleted-meanwhile", []byte("10.0.0.1"))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- run(ctx, cluster(t).Config, namespace) }()
	require.Eventually(t, func() bool { return len(st.Snapshot().List("")) == 0 }, testenv.Patience, testenv.Poll)

	service := func(keys int, args ...string) {
		_, err := cluster(t).Kubectl(ctx, "", append(args, "-n", namespace)...)
		require.NoError(t, err)
		require.Eventually(t, func() bool { return len(st.Snapshot().List("")) == keys }, testenv.Patience, testenv.Poll)
	}
	service(1, "create", "service", "clusterip", "first", "--tcp=80")
	term := st.Snapshot().Leader().Term
	storetest.Depose(t, st)
	service(2, "create", "service", "clusterip", "second", "--tcp=80")
	require.Greater(t, st.Snapshot().Leader().Term, term)
	service(1, "delete", "service", "first")

	stop()
	require.NoError(t, <-result)
	snapshot, err := st.Refresh(t.Context())
	require.NoError(t, err)
	require.Empty(t, snapshot.Leader().Holder)
}
