package controller

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func TestKeysFieldsAndTheLeaderReachTheirConfigMaps(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `
spec:
  defaults: {mode: blue, app.yaml: "\ufeffdb:\r\n  version: 1.10\r\n"}
  projections:
  - {name: empty, keys: [absent]}
  - {name: files, keys: ["*.txt", "*.png"]}
  - name: env
    keys: [mode]
    items:
    - {as: VERSION, key: app.yaml, field: /db/version}
    - {as: cursor, key: jobs/7/cursor}
    - {as: leader, source: Leader, field: /holder}
data: {a.txt: "", my notes.txt: x, dir/b.txt: x}
binaryData: {logo.png: /wA=}`)
	state := w.ready("shop")
	assert.Empty(t, w.configMap("empty").Data)
	assert.Equal(t, data{"a.txt": ""}, w.configMap("files").Data)
	assert.Equal(t, map[string][]byte{"logo.png": {0xff, 0}}, w.configMap("files").BinaryData)
	assert.Equal(t, data{"mode": "blue", "VERSION": "1.10"}, w.configMap("env").Data)
	assert.Equal(t, v1alpha1.ReasonKeysSkipped, state.Status.Projections[1].Reason)
	w.event("shop", corev1.EventTypeWarning, v1alpha1.ReasonKeysSkipped, `"my notes.txt"`)

	w.patch("shop", `{data: {mode: green, jobs/7/cursor: "41", logo.png: text}, binaryData: null, leader: {term: 1, holder: shop-0}}`)
	w.holds("env", data{"mode": "green", "VERSION": "1.10", "cursor": "41", "leader": "shop-0"})
	assert.Empty(t, w.holds("files", data{"a.txt": "", "logo.png": "text"}).BinaryData)
	w.patch("shop", `{data: {mode: null, jobs/7/cursor: null}, leader: {holder: null}}`)
	w.holds("env", data{"mode": "blue", "VERSION": "1.10"})
}

func TestWriteThatNothingSelectsWritesNoConfigMap(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	w.ready("shop")
	w.awaitIdle() // the first revision of the history may follow the status
	writes := w.wire.writes("/configmaps")
	w.set("other", "x")
	w.patch("shop", `{leader: {term: 1, holder: a}, spec: {defaults: {mode: hidden}}}`)
	w.ready("shop")
	w.awaitIdle()
	assert.Equal(t, writes, w.wire.writes("/configmaps"))
}

func TestStalledProjectionKeepsItsContentAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	spec := func(moreKeys string) string {
		return `spec: {projections: [{name: stuck, keys: [mode` + moreKeys + `], items: [
  {as: host, key: app, field: /host, required: true}, {as: one, key: big}, {as: two, key: big}]}, {name: other, keys: [mode]}]}`
	}
	for reason, c := range map[string]struct{ breaks, cause string }{
		v1alpha1.ReasonInvalidKey:      {spec(", jobs/7"), `"jobs/7"`},
		v1alpha1.ReasonRequiredMissing: {`data: {app: null}`, `key "app" is absent`},
		v1alpha1.ReasonInvalidValue:    {`data: {app: "host: &a [*a]"}`, `key "app": it nests deeper`},
		v1alpha1.ReasonTooLarge:        {`data: {big: ` + strings.Repeat("x", 1<<19) + `}`, "1 MiB"},
		v1alpha1.ReasonImmutable:       {`{}`, "delete it"},
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			good := `{data: {app: "host: pg", big: null}, ` + spec("") + `}`
			w.create("shop", `data: {mode: blue}`)
			w.patch("shop", good)
			w.ready("shop")
			if reason == v1alpha1.ReasonImmutable {
				w.patchConfigMap("stuck", `immutable: true`)
			}
			before := w.configMap("stuck")

			w.patch("shop", c.breaks)
			w.set("mode", "green")
			state := w.reports("shop", reason)
			assert.Contains(t, readyOf(state).Message, c.cause)
			assert.Equal(t, "Failed", w.kstatus(state))
			assert.False(t, state.Status.Projections[0].Ready)
			assert.True(t, state.Status.Projections[1].Ready)
			assert.Equal(t, data{"mode": "green"}, w.configMap("other").Data)
			w.event("shop", corev1.EventTypeWarning, reason, c.cause)
			w.awaitIdle()
			assert.Equal(t, before, w.configMap("stuck"))

			if reason == v1alpha1.ReasonImmutable {
				w.deleteConfigMap("stuck")
			}
			w.patch("shop", good)
			assert.Equal(t, "Current", w.kstatus(w.ready("shop")))
			assert.Equal(t, data{"mode": "green", "host": "pg"}, w.configMap("stuck").Data)
		})
	}
}

func TestScriptSavedOnWindowsKeepsItsBytesAndEarnsAWarning(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {defaults: {run.sh: "#!/bin/sh\r\necho\r\n"}, projections: [{name: config, keys: [run.sh]}]}`)
	projection := w.ready("shop").Status.Projections[0]
	assert.Equal(t, data{"run.sh": "#!/bin/sh\r\necho\r\n"}, w.configMap("config").Data)
	assert.Equal(t, v1alpha1.ReasonScriptNotRunnable, projection.Reason)
	assert.Contains(t, projection.Message, `"run.sh"`)
	w.event("shop", corev1.EventTypeWarning, v1alpha1.ReasonScriptNotRunnable, `"run.sh"`)
}
