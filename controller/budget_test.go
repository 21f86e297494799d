package controller

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// budgeted has a value of 100 kB, and projects it beside mode.
func budgeted(budget string) string {
	return `{data: {mode: blue, big: ` + strings.Repeat("x", 100_000) + `}, spec: {writeBudget: ` + budget + `, history: {keys: []}, projections: [{name: config, keys: ["*"]}]}}`
}

func TestSpentBudgetHoldsBackConfigMapsAndStatusUntilItIsRaised(t *testing.T) {
	w := newWorld(t)
	// The burst is 150 kB, which neither the first ConfigMap nor the first status spends alone.
	w.create("shop", budgeted("150"))
	w.ready("shop")
	writes := w.wire.writes("")
	for i := range 5 {
		w.set("mode", fmt.Sprint(i))
	}
	w.event("shop", corev1.EventTypeWarning, "WriteBudgetSpent", "raise spec.writeBudget")
	w.create("neighbour", `spec: {projections: [{name: other}]}`)
	w.ready("neighbour")
	w.awaitIdle()
	assert.Equal(t, writes+2, w.wire.writes(""), "only the neighbour's")

	w.patch("shop", `spec: {writeBudget: 0}`)
	w.ready("shop")
	assert.Equal(t, "4", w.configMap("config").Data["mode"])
}

func TestWritesStayWithinTheBudgetAndTheLastStateArrives(t *testing.T) {
	w := newWorld(t)
	// A budget that is raised keeps its debt, so there is no burst to use up first.
	w.create("shop", budgeted("1"))
	w.ready("shop")
	const budget, size = 100_000, 100_000
	start, writes := time.Now(), w.wire.writes("")
	w.patch("shop", fmt.Sprintf(`spec: {writeBudget: %d}`, budget))
	stop := w.keepWriting("mode")
	require.Eventually(t, func() bool { return w.wire.writes("") >= writes+4 }, testenv.Patience, poll)
	stop()
	w.set("mode", "last")
	w.ready("shop")
	assert.Equal(t, "last", w.configMap("config").Data["mode"])
	// The last pass may take the account into debt by a ConfigMap and a status.
	assert.LessOrEqual(t, float64(w.wire.writes("")-writes-2)*size, time.Since(start).Seconds()*budget)
}

func TestWriteRateCountsEveryWriterAndThenGoesAway(t *testing.T) {
	w := newIdleWorld(t)
	address := w.freeAddress()
	w.start("--metrics-bind-address", address, "--metrics-secure=false")
	gauge := func(name string) float64 {
		pattern := regexp.MustCompile(fmt.Sprintf(`%s\{name="shop",namespace=%q\} (\S+)`, name, w.namespace))
		match := pattern.FindStringSubmatch(w.answers("http://"+address+"/metrics", "", http.StatusOK))
		require.NotNil(t, match, name)
		value, err := strconv.ParseFloat(match[1], 64)
		require.NoError(t, err)
		return value
	}
	w.create("shop", budgeted("1Mi"))
	assert.Empty(t, w.ready("shop").Status.WriteRate)
	assert.EqualValues(t, 1<<20, gauge("appstate_write_budget_bytes_per_second"))
	assert.Zero(t, gauge("appstate_write_rate_bytes_per_second"), "status is not counted")

	for i := range 3 {
		w.patch("shop", fmt.Sprintf(`metadata: {labels: {a: "%d"}}`, i))
		w.set("mode", fmt.Sprint(i))
	}
	const want = 6 * 100_000 / 30
	reported, err := resource.ParseQuantity(w.ready("shop").Status.WriteRate)
	require.NoError(t, err)
	assert.InEpsilon(t, want, reported.Value(), 0.1)
	assert.InEpsilon(t, want, gauge("appstate_write_rate_bytes_per_second"), 0.1)

	w.awaitIdle()
	writes := w.wire.writes("")
	require.Eventually(t, func() bool { return w.state("shop").Status.WriteRate == "" }, testenv.Patience, time.Second)
	w.eventually(func(c *assert.CollectT) { assert.Zero(c, gauge("appstate_write_rate_bytes_per_second")) })
	w.awaitIdle()
	assert.Equal(t, writes+1, w.wire.writes(""))
}
