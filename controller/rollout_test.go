package controller

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const wideShop = `{data: {mode: blue, other: x}, spec: {projections: [{name: config, keys: ["*"],
  items: [{as: leader, source: Leader, field: /holder}]}]}}`

// newShop is a world in which wideShop has been projected.
func newShop(t *testing.T) *world {
	w := newWorld(t)
	w.create("shop", wideShop)
	w.ready("shop")
	return w
}

func TestWorkloadRollsOnlyForTheKeysThatItReadsOnce(t *testing.T) {
	w := newShop(t)
	const items = `configMap: {name: config, items: [{key: mode, path: m}, {key: other, path: o}]}`
	var takers []workload
	for name, pod := range map[string]string{
		"env":       takesMode,
		"init":      "initC" + takesMode[1:] + `, containers: [{name: main, image: app}]`,
		"subpath":   mounting(`configMap: {name: config}`, `subPath: mode`),
		"items":     mounting(items, `subPath: m`),
		"projected": mounting(`projected: {sources: [{`+items+`}]}`, `subPath: m`),
	} {
		takers = append(takers, w.deploy("Deployment", name, hasty, pod).tracked())
	}
	all := w.deploy("Deployment", "all", hasty, takesAll).tracked()
	bystanders := []workload{w.deploy("Deployment", "directory", hasty, mountsAll), w.deploy("Deployment", "unlabelled", ``, takesAll)}

	w.set("other", "y")
	w.rolled(1, all)
	w.neverRolled(takers...)
	w.set("mode", "green")
	w.rolled(1, takers...)
	w.neverRolled(bystanders...)
	w.event("items", corev1.EventTypeNormal, "Rolled", `"config/mode"`)
}

func TestWorkloadThatTakesItsOwnLeaderDoesNotRoll(t *testing.T) {
	w := newIdleWorld(t)
	w.start()
	app := w.deploy("StatefulSet", "app", hasty, takesAll).tracked()
	w.create("shop", `spec: {projections: [{name: config, keys: [mode], items: [{as: leader, source: Leader, field: /holder}]}]}`)
	w.holds("config", nil)
	for term, holder := range []string{"app-0", "app-1"} {
		w.patch("shop", fmt.Sprintf(`leader: {term: %d, holder: %s}`, term+1, holder))
		w.holds("config", data{"leader": holder})
		w.awaitIdle()
	}
	w.neverRolled(app)
	w.set("mode", "green")
	w.rolled(1, app)
}

func TestOptingInDoesNotRoll(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", ``, takesMode)
	for _, mode := range []string{"green", "red"} {
		w.set("mode", mode)
		w.ready("shop")
		app.patch(`metadata: {` + hasty + `}`)
		app.tracked()
		w.awaitIdle()
		w.neverRolled(app)

		app.patch(`metadata: {labels: null}`)
		require.Eventually(t, func() bool { return !w.exists(app.baseline()) }, testenv.Patience, poll)
	}
}

func TestHandOverRollsOnlyForWhatItChanges(t *testing.T) {
	w := newWorld(t)
	w.createConfigMap("config", `data: {mode: blue, other: old}`)
	same, changed := w.deploy("Deployment", "same", hasty, takesMode).tracked(), w.deploy("Deployment", "changed", hasty, takesAll).tracked()
	w.create("shop", wideShop)
	w.patchConfigMap("config", `metadata: {labels: {appstate.dev/owner: shop}}`)
	w.rolled(1, changed)
	w.neverRolled(same)
}

func TestBurstOfWritesRollsOnce(t *testing.T) {
	w := newShop(t)
	// A busy machine can stretch a gap in the burst past any short quiet period.
	app := w.deploy("Deployment", "app", patient, takesMode).tracked()
	var last time.Time
	tick := time.Tick(100 * time.Millisecond)
	for i := range 50 {
		<-tick
		last = time.Now()
		w.set("mode", fmt.Sprint(i))
	}
	w.ready("shop")
	w.neverRolled(app)

	app.patch(`metadata: {annotations: {appstate.dev/rollout-quiet-period: 4s, appstate.dev/rollout-max-wait: 1h}}`)
	require.Eventually(t, func() bool { return app.rolls() > 0 }, testenv.Patience, poll)
	assert.GreaterOrEqual(t, time.Since(last), 4*time.Second, "the quiet period counts from the last write")
	w.rolled(1, app)
}

func TestEndlessWritesStillRollAndTouchNothingElse(t *testing.T) {
	w := newShop(t)
	const restless = optedIn + `, annotations: {appstate.dev/rollout-quiet-period: 1h, appstate.dev/rollout-max-wait: 1s}`
	running, paused := w.deploy("Deployment", "running", restless, takesMode).tracked(), w.deploy("Deployment", "paused", restless, takesMode).tracked()
	paused.patch(`spec: {paused: true}`)
	before := []appsv1.DeploymentSpec{running.get().Spec, paused.get().Spec}

	start, stop := time.Now(), w.keepWriting("mode")
	require.Eventually(t, func() bool { return running.rolls() >= 2 && paused.rolls() >= 2 }, testenv.Patience, poll)
	stop()
	assert.LessOrEqual(t, running.rolls(), int(time.Since(start)/time.Second))
	for i, after := range []appsv1.DeploymentSpec{running.get().Spec, paused.get().Spec} {
		assert.Len(t, after.Template.Annotations, 1)
		after.Template.Annotations = nil
		assert.Equal(t, before[i], after)
	}
	assert.Empty(t, w.wire.sent("/apis/batch/v1/"), "requests about Jobs")
}

func TestChangeThatIsTakenBackInTimeDoesNotRoll(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", patient, takesMode).tracked()
	for _, mode := range []string{"green", "blue"} {
		w.set("mode", mode)
		w.ready("shop")
	}
	app.patch(`metadata: {` + hasty + `}`)
	w.awaitIdle()
	w.neverRolled(app)
}

func TestRollWaitsForAMissingRequiredKey(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", hasty, takesMode).tracked()
	w.patch("shop", `data: {mode: null}`)
	w.event("app", corev1.EventTypeWarning, "RollBlocked", `"config/mode"`)
	w.neverRolled(app)
	w.set("mode", "green")
	w.rolled(1, app)
}

func TestBadTimingEarnsAWarningAndTheDefault(t *testing.T) {
	w := newShop(t)
	app := w.deploy("DaemonSet", "app", optedIn+`, annotations: {appstate.dev/rollout-quiet-period: "5"}`, takesMode).tracked()
	w.event("app", corev1.EventTypeWarning, "InvalidAnnotation", "not a duration such as 10s: using 2s")
	w.set("mode", "green")
	w.rolled(1, app)
}

func TestApplyingTheManifestAgainCausesNoFurtherRoll(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"--server-side=false", "--server-side=true"} {
		t.Run(how, func(t *testing.T) {
			w := newShop(t)
			app := w.describe("Deployment", "app", hasty, takesMode)
			w.kubectl(app.manifest, "apply", how, "-f", "-")
			app.tracked()
			w.set("mode", "green")
			w.rolled(1, app)
			template := app.get().Spec.Template
			w.kubectl(app.manifest, "apply", how, "-f", "-")
			w.rolled(1, app)
			assert.Equal(t, template, app.get().Spec.Template)
		})
	}
}

func TestRolloutUndoCausesNoFurtherRoll(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", hasty, takesMode).tracked()
	// No Deployment controller runs here, so this keeps the history in its place.
	remember := func(revision string) corev1.PodTemplateSpec {
		d := app.get()
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, "deployment.kubernetes.io/revision", revision)
		_, err := cluster(t).Kube.AppsV1().ReplicaSets(w.namespace).Create(t.Context(), &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{
				Name: "app-" + revision, Labels: d.Spec.Template.Labels, Annotations: d.Annotations,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))},
			},
			Spec: appsv1.ReplicaSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		return d.Spec.Template
	}
	w.set("mode", "green")
	w.rolled(1, app)
	green := remember("1")
	w.set("mode", "red")
	w.rolled(2, app)
	remember("2")

	w.kubectl("", "rollout", "undo", "deployment/app")
	w.rolled(2, app)
	assert.Equal(t, green, app.get().Spec.Template)

	// The pods of the undo started on red, although their template is green's.
	w.set("mode", "green")
	w.rolled(3, app)
	assert.NotEqual(t, green, app.get().Spec.Template)
}

func TestSecondRollWaitsItsQuietPeriodWhileTheCacheLags(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", patient, takesMode).tracked()
	w.set("mode", "green")
	w.ready("shop")
	w.awaitIdle()
	// The cache stays at green, and the first roll goes to red.
	release := w.wire.hold("configmaps")
	w.set("mode", "red")
	w.holds("config", data{"mode": "red", "other": "x"})
	app.patch(`metadata: {` + hasty + `}`)
	w.rolled(1, app)

	app.patch(`metadata: {` + patient + `}`)
	w.awaitIdle()
	w.set("mode", "last")
	w.holds("config", data{"mode": "last", "other": "x"})
	app.patch(`metadata: {labels: {look: again}}`)
	w.rolled(1, app)

	release()
	app.patch(`metadata: {` + hasty + `}`)
	w.rolled(2, app)
}

func TestARestoredBaselineIsRemoved(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", hasty, takesMode).tracked()
	saved := w.configMap(app.baseline())
	saved.ObjectMeta = metav1.ObjectMeta{Name: "appstate-rollout-0b5ad3a2-6f1c-4c59-9d1e-7a3f8e2c4b10", Labels: saved.Labels}
	_, err := w.configMaps.Create(w.Context(), saved, metav1.CreateOptions{})
	require.NoError(t, err)
	w.eventually(func(c *assert.CollectT) { assert.False(c, w.exists(saved.Name)) })
	assert.True(t, w.exists(app.baseline()))
}

func TestABaselineWithoutItsLabelGetsItAndStillCounts(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", hasty, takesMode).tracked()
	w.stop()
	w.patchConfigMap(app.baseline(), `metadata: {labels: null}`)
	w.start()
	w.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, w.configMap(app.baseline()).Labels) })
	w.neverRolled(app)
	w.set("mode", "green")
	w.rolled(1, app)
}
