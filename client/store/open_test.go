package store_test

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func (s *shop) user(verbs ...string) *rest.Config {
	return cluster(s.t).User(s.t, s.namespace, rbacv1.PolicyRule{
		APIGroups: []string{"appstate.dev"}, Resources: []string{"appstates"}, ResourceNames: []string{"shop"}, Verbs: verbs,
	})
}

func TestOpenSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	s := noShop(t)
	open := func(config *rest.Config, name string) error {
		return errOf(store.Open(patient(t), config, s.namespace, name))
	}

	assert.ErrorIs(t, open(cluster(t).Config, "shop"), store.ErrNoAppState)
	assert.ErrorContains(t, open(cluster(t).User(t, s.namespace), "shop"), "kubectl appstate rbac")
	for _, name := range []string{"", "../secrets", "Shop", strings.Repeat("a", 64)} {
		assert.ErrorIs(t, open(cluster(t).Config, name), store.ErrInvalid)
	}

	withoutCRD := rest.CopyConfig(cluster(t).Config)
	withoutCRD.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return faults.RoundTripper(func(r *http.Request) (*http.Response, error) {
			r.URL.Path = strings.Replace(r.URL.Path, "appstate.dev", "uninstalled.appstate.dev", 1)
			return next.RoundTrip(r)
		})
	})
	assert.ErrorContains(t, open(withoutCRD, "shop"), "kubectl apply -k config/crd")

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	assert.ErrorContains(t, open(&rest.Config{Host: "http://" + listener.Addr().String()}, "shop"), "connection refused")

	put(t, s.open(store.CreateIfMissing()), "k", "v")
	assert.Equal(t, "v", value(t, s.open(store.CreateIfMissing()), "k"))
}

func TestARoleForOneAppStateIsEnough(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	writer := s.openWith(s.user("get", "list", "watch", "update", "patch"), store.CreateIfMissing())
	reader := s.openWith(s.user("get", "list", "watch"))
	next := watching(t, reader, "")
	next()
	put(t, writer, "k", "v")
	assert.Equal(t, []string{"Created k >v"}, describe(next()))

	_, err := reader.Put(patient(t), "k", nil)
	assert.True(t, apierrors.IsForbidden(err), "got %v", err)
	assert.ErrorContains(t, err, "cannot update")

	for _, err = range s.openWith(s.user("get")).Watch(patient(t), "") { //nolint:revive // only the end matters
	}
	assert.True(t, apierrors.IsForbidden(err), "got %v", err)
}

// gather returns each metric's value, or its sum, by the end of its name.
func gather(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		m := family.GetMetric()[0]
		values[strings.TrimPrefix(family.GetName(), "appstate_store_")] =
			m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
	}
	return values
}

func TestMetricsCountCommitsAndConflicts(t *testing.T) {
	t.Parallel()
	s, registry := newShop(t), prometheus.NewPedanticRegistry()
	st, link := s.openLinked(store.WithMetrics(registry))
	link.StallWatches()
	s.patch(`{"data":{"theirs":"x"}}`)
	put(t, st, "k", strings.Repeat("x", 10_000))

	values := gather(t, registry)
	assert.Subset(t, values, map[string]float64{"commits_total": 1, "conflicts_total": 1, "batch_size": 1, "unknown_outcomes_total": 0})
	assert.InDelta(t, 11_000, values["size_bytes"], 1000)
	assert.Positive(t, values["commit_duration_seconds"])
	assert.Positive(t, values["staleness_seconds"])

	st.Close()
	s.open(store.WithMetrics(registry))
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	st := storetest.New(t)
	put(t, st, "k", "v")
	st.Close()
}

func TestAFenceSurvivesAsAString(t *testing.T) {
	fence := store.Fence{Namespace: "default", Name: "shop", UID: "1-2", Term: 7, Nonce: "N"}
	assert.Equal(t, "default/shop/1-2/7/N", fence.String())
	parsed, err := store.ParseFence(fence.String())
	require.NoError(t, err)
	assert.Equal(t, fence, parsed)
	for _, text := range []string{"", "7", "default/shop//7/N", "default/shop/u/0/N", "default/shop/u/x/N", "a/b/u/7/N/extra"} {
		assert.ErrorIs(t, errOf(store.ParseFence(text)), store.ErrInvalid, text)
	}
}
