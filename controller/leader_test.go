package controller

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// claim starts a term of the AppState shop, with a lease of one second. Its Lease is renewed just
// before each read by the controller until kill is called, so a slow machine cannot end the term.
func (w *world) claim(term int64, holder string) (kill func()) {
	claim := format.Claim{
		Fence:  format.Fence{Namespace: w.namespace, Name: "shop", UID: w.state("shop").UID, Term: term, Nonce: "of-" + holder},
		Holder: holder, LeaseDuration: time.Second,
	}
	leases, name := w.cluster.Kube.CoordinationV1().Leases(w.namespace), format.LeaseName("shop")
	if term == 1 {
		_, err := leases.Create(w.Context(), &format.NewLease(w.namespace, "shop").Lease, metav1.CreateOptions{})
		require.NoError(w, err)
	}
	w.wire.fail(func(r *http.Request) error {
		if r.URL.Path != fmt.Sprintf("/apis/coordination.k8s.io/v1/namespaces/%s/leases/%s", w.namespace, name) {
			return nil
		}
		lease, err := leases.Get(context.Background(), name, metav1.GetOptions{})
		if err == nil {
			_, err = leases.Update(context.Background(), &(&format.Lease{Lease: *lease}).HeldBy(claim).Lease, metav1.UpdateOptions{})
		}
		return err
	})
	kind, patch := claim.TakePatch(format.Payment{})
	_, err := w.states.Patch(w.Context(), "shop", kind, patch, metav1.PatchOptions{})
	require.NoError(w, err)
	return func() { w.wire.fail(nil) }
}

func TestLeaderThatStopsRenewingIsNoLongerShown(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {projections: [{name: config, items: [{as: leader, source: Leader, field: /holder}, {as: term, source: Leader, field: /term}]}]}`)
	kill := w.claim(1, "shop-0")
	alive := w.holds("config", data{"leader": "shop-0", "term": "1"})
	require.Eventually(t, func() bool { return len(w.wire.sent("/leases/")) >= 3 }, testenv.Patience, poll)
	w.ready("shop")
	assert.Equal(t, alive, w.configMap("config"))
	assert.Contains(t, w.kubectl("", "get", "appstates"), "shop-0")

	kill()
	dead := w.holds("config", data{"term": "1"})
	w.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 1, w.state("shop").Status.ExpiredTerm) })
	assert.NotContains(t, w.kubectl("", "get", "appstates"), "shop-0")
	assert.Equal(t, "shop-0", w.state("shop").Leader.Holder, "the controller writes no state")

	w.stop()
	w.start()
	w.set("unselected", "x")
	w.ready("shop")
	assert.Equal(t, dead, w.configMap("config"), "a restart does not bring it back")
	assert.Empty(t, w.kubectl("", "get", "events", "-o", "name", "--field-selector", "type=Warning"))

	w.claim(2, "shop-1")
	w.holds("config", data{"leader": "shop-1", "term": "2"})
	status := w.ready("shop").Status
	assert.Equal(t, "shop-1", status.Leader)
	assert.Zero(t, status.ExpiredTerm)
}
