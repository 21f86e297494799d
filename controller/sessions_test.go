package controller

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
)

func TestKeysOfADeadSessionAreNotProjected(t *testing.T) {
	w := newIdleWorld(t)
	address := w.freeAddress()
	w.start("--metrics-bind-address", address, "--metrics-secure=false")
	w.create("shop", `{data: {mode: blue}, spec: {projections: [{name: config, keys: ["*"]}]}}`)
	st, err := store.Open(t.Context(), w.cluster.Config, w.namespace, "shop")
	require.NoError(t, err)
	defer st.Close()
	s, err := session.Open(t.Context(), st, session.Config{LeaseDuration: 6 * time.Second, RenewDeadline: 5 * time.Second, RenewInterval: 200 * time.Millisecond})
	require.NoError(t, err)
	defer s.Close()
	_, err = st.Put(t.Context(), "online", []byte("yes"), store.Ephemeral(s.ID()))
	require.NoError(t, err)
	w.holds("config", data{"mode": "blue", "online": "yes"})

	_ = s.Share(t.Context(), "stream", 1, func(context.Context, *session.Partition) error {
		st.Close()
		return nil
	})
	hidden := w.holds("config", data{"mode": "blue"})
	assert.Contains(t, w.state("shop").Data, "online", "the controller writes no state")
	w.eventually(func(c *assert.CollectT) {
		metrics := w.answers("http://"+address+"/metrics", "", http.StatusOK)
		for _, gauge := range []string{"appstate_dead_sessions", "appstate_unheld_partitions"} {
			assert.Contains(c, metrics, fmt.Sprintf("%s{name=\"shop\",namespace=%q} 1", gauge, w.namespace))
		}
	})

	w.stop()
	w.patch("shop", `spec: {defaults: {not/projected: "1"}}`)
	w.start()
	w.ready("shop")
	assert.Equal(t, hidden.ResourceVersion, w.configMap("config").ResourceVersion, "a restart brings nothing back")
}
