package controller

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// kstatus returns what Flux and other users of that library make of an AppState.
func (w *world) kstatus(state *v1alpha1.AppState) string {
	w.Helper()
	program, err := buildKstatus()
	require.NoError(w, err)
	state = state.DeepCopy()
	state.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.Kind))
	object, err := json.Marshal(state)
	require.NoError(w, err)
	cmd := exec.CommandContext(w.Context(), program)
	cmd.Stdin = bytes.NewReader(object)
	status, err := cmd.CombinedOutput()
	require.NoError(w, err, string(status))
	return string(status)
}

var buildKstatus = sync.OnceValues(func() (string, error) {
	const program = "../.run/kstatus"
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-o", program, "../test/kstatus").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build kstatus: %w: %s", err, out)
	}
	return program, nil
})

func TestBusyAppStateStaysCurrentAndIsSeldomReported(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {projections: [{name: config, keys: [count]}]}`)
	w.ready("shop")
	start, writes := time.Now(), w.wire.writes("/status")
	w.keepWriting("count")

	var seen *v1alpha1.AppState
	w.eventually(func(c *assert.CollectT) {
		seen = w.state("shop")
		assert.Greater(c, seen.Generation, int64(20))
	})
	w.eventually(func(c *assert.CollectT) {
		state := w.state("shop")
		assert.Equal(t, "Current", w.kstatus(state))
		assert.GreaterOrEqual(c, readyOf(state).ObservedGeneration, seen.Generation)
	})
	count := func(values data) int {
		n, err := strconv.Atoi(values["count"])
		require.NoError(t, err)
		return n
	}
	assert.GreaterOrEqual(t, count(w.configMap("config").Data), count(seen.Data), "Ready vouches for its generation")
	assert.LessOrEqual(t, w.wire.writes("/status")-writes, int(time.Since(start)/time.Second))

	w.patch("shop", `spec: {projections: [{name: config, items: [{as: k, key: absent, required: true}]}]}`)
	w.eventually(func(c *assert.CollectT) { assert.Equal(c, "Failed", w.kstatus(w.state("shop"))) })
}

func TestFailingRequestReadsAsInProgress(t *testing.T) {
	w := newIdleWorld(t)
	w.wire.fail(func(r *http.Request) error {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") {
			return errors.New("cable cut")
		}
		return nil
	})
	w.start()
	w.create("shop", shop)
	assert.Equal(t, "InProgress", w.kstatus(w.reports("shop", v1alpha1.ReasonRequestFailed)))
}

func TestStatusCountsKeysAndSizeAndThenStandsStill(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `{spec: {defaults: {a: x, b: x}}, data: {a: `+strings.Repeat("x", 10<<10)+`}, binaryData: {c: /w==}}`)
	state := w.ready("shop")
	assert.Equal(t, new(int32(3)), state.Status.Keys)
	assert.Equal(t, "12Ki", state.Status.Size, "as it counts against the limit, with room for what a commit adds")

	w.stop()
	w.start()
	w.create("witness", `{}`)
	w.ready("witness")
	w.awaitIdle()
	assert.Equal(t, state.ResourceVersion, w.state("shop").ResourceVersion)
}

func TestStatusRestoredFromABackupIsCorrected(t *testing.T) {
	w := newIdleWorld(t)
	w.create("shop", shop)
	_, err := w.states.Patch(t.Context(), "shop", types.MergePatchType, w.json(`status: {conditions: [{type: Ready, status: "True",
  reason: Projected, message: "", observedGeneration: 900, lastTransitionTime: "2026-01-02T12:00:00Z"}]}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	w.start()
	w.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 1, readyOf(w.state("shop")).ObservedGeneration) })
	assert.Equal(t, data{"mode": "blue"}, w.configMap("config").Data)
}

// A webhook's error often holds a port or a request id.
func TestErrorWhoseTextVariesDoesNotLoop(t *testing.T) {
	w := newIdleWorld(t)
	var attempts atomic.Int32
	w.wire.fail(func(r *http.Request) error {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") {
			return fmt.Errorf("attempt %d failed", attempts.Add(1))
		}
		return nil
	})
	w.start()
	start := time.Now()
	w.create("shop", shopWithoutHistory)
	w.reports("shop", v1alpha1.ReasonRequestFailed)
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, attempts.Load(), int32(5)) })
	assert.LessOrEqual(t, w.wire.writes("/status"), 1+int(time.Since(start)/(9*time.Second)))

	w.wire.fail(nil)
	w.ready("shop")
}
