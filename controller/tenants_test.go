package controller

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// costlyState reads a field from each of three large values, for the ConfigMap name.
func costlyState(name string) string {
	var values, items []string
	for i := range 3 {
		values = append(values, fmt.Sprintf(`v%d: "{n: %[1]d, pad: %s}"`, i, strings.Repeat("x", 220_000)))
		items = append(items, fmt.Sprintf(`{as: n%d, key: v%[1]d, field: /n}`, i))
	}
	return fmt.Sprintf(`{data: {%s}, spec: {projections: [{name: %s, items: [%s]}]}}`, strings.Join(values, ","), name, strings.Join(items, ","))
}

// hang holds up the requests that have part in their path, until release is called or they
// are cancelled. hanging counts those that are held up.
func (w *world) hang(part string) (hanging *atomic.Int32, release func()) {
	hanging, released := &atomic.Int32{}, make(chan struct{})
	w.wire.fail(func(r *http.Request) error {
		if strings.Contains(r.URL.Path, part) {
			hanging.Add(1)
			defer hanging.Add(-1)
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		return r.Context().Err()
	})
	return hanging, sync.OnceFunc(func() { close(released) })
}

func TestCostlyAppStatesTakeTurnsAndHoldUpNoOther(t *testing.T) {
	w := newIdleWorld(t)
	// There are more of them than workers, and the first one's pass does not end.
	const count = 9
	for i := range count {
		name := fmt.Sprint("costly-", i)
		w.create(name, costlyState(name))
	}
	hanging, release := w.hang("/configmaps/costly-")
	w.start()
	require.Eventually(t, func() bool { return hanging.Load() > 0 }, testenv.Patience, poll)
	w.create("shop", shop)
	w.ready("shop")
	assert.EqualValues(t, 1, hanging.Load())

	release()
	for i := range count {
		name := fmt.Sprint("costly-", i)
		assert.Equal(t, v1alpha1.ReasonCostly, w.ready(name).Status.Projections[0].Reason)
		assert.Equal(t, data{"n0": "0", "n1": "1", "n2": "2"}, w.configMap(name).Data)
	}
	w.awaitIdle()
}

func TestDeletionAndShutdownCancelAPass(t *testing.T) {
	w := newIdleWorld(t)
	hanging, _ := w.hang("/configmaps/config")
	w.start()
	for _, cancel := range []func(){
		func() { w.delete(metav1.DeleteOptions{}) },
		func() { w.stop() },
	} {
		w.create("shop", shopWithoutHistory)
		require.Eventually(t, func() bool { return hanging.Load() == 1 }, testenv.Patience, poll)
		cancel()
		// A pass times out by itself after a minute.
		require.Eventually(t, func() bool { return hanging.Load() == 0 }, testenv.Patience/2, poll)
	}
	assert.Zero(t, w.wire.writes(""))
}

func TestProjectionPastTheLimitOfWorkStallsAlone(t *testing.T) {
	w := newWorld(t)
	var keys, globs []string
	for i := range 100 {
		keys = append(keys, fmt.Sprintf(`%s%d: ""`, strings.Repeat("k", 500), i))
		globs = append(globs, fmt.Sprintf(`"[x]%s*"`, strings.Repeat("?", 400+i)))
	}
	var projections string
	for i := range 3 {
		projections += fmt.Sprintf(`{name: wide-%d, keys: [%s]},`, i, strings.Join(globs, ","))
	}
	w.create("shop", `{data: {mode: blue, `+strings.Join(keys, ",")+`}, spec: {projections: [`+projections+`{name: config, keys: [mode]}]}}`)
	var reasons []string
	for _, projection := range w.reports("shop", v1alpha1.ReasonTooCostly).Status.Projections {
		reasons = append(reasons, projection.Reason)
	}
	assert.Equal(t, []string{v1alpha1.ReasonCostly, v1alpha1.ReasonProjected, v1alpha1.ReasonTooCostly, v1alpha1.ReasonProjected}, reasons)
	assert.Equal(t, data{"mode": "blue"}, w.configMap("config").Data)
	w.event("shop", corev1.EventTypeWarning, v1alpha1.ReasonTooCostly, "use fewer globs")
}

func TestServerThatCannotStreamAListIsAskedForPages(t *testing.T) {
	w := newIdleWorld(t)
	const count = pageSize + 1
	for i := range count {
		w.create(fmt.Sprint("state-", i), fmt.Sprintf(`{data: {k: v}, spec: {projections: [{name: config-%d, keys: [k]}]}}`, i))
	}
	w.wire.fail(func(r *http.Request) error {
		if r.URL.Query().Has("sendInitialEvents") {
			return http.ErrNotSupported
		}
		return nil
	})
	w.start()
	for i := range count {
		w.ready(fmt.Sprint("state-", i))
	}
	require.Eventually(t, func() bool { return len(w.wire.sent("/configmaps", http.MethodPost)) >= 2*count }, testenv.Patience, poll, "the histories")
	w.awaitIdle()
	w.stop()
	before := len(w.wire.changes(""))
	w.start()
	w.patch("state-9", `data: {k: changed}`)
	w.ready("state-9")
	written := func() (names []string) {
		for _, r := range w.wire.changes("")[before:] {
			// A pass that runs before the cache has the new ConfigMap tries to write it again, and is refused.
			if name := path.Base(strings.TrimSuffix(r.url.Path, "/status")); name != "config-9" || r.code != http.StatusConflict {
				names = append(names, name)
			}
		}
		return names
	}
	require.Eventually(t, func() bool { return len(written()) >= 3 }, testenv.Patience, poll)
	w.awaitIdle()
	assert.ElementsMatch(t, []string{"config-9", "state-9.history.appstate.dev", "state-9"}, written())
	for _, resource := range []string{"/appstates", "/configmaps"} {
		continued := false
		for _, r := range w.wire.sent(resource, http.MethodGet) {
			continued = continued || r.url.Query().Has("continue")
		}
		assert.True(t, continued, resource)
	}
}
