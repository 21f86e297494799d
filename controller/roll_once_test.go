package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// copying returns a pod spec whose init container, with some further fields, mounts the ConfigMap config.
func copying(fields, main string) string {
	return `initContainers: [{name: copy, image: app, volumeMounts: [{name: v, mountPath: /v}], ` + fields + `}], volumes: [{name: v, configMap: {name: config}}], ` + main
}

func TestWorkloadRollsForDirectoriesThatAreReadOnce(t *testing.T) {
	w := newShop(t)
	const once = optedIn + `, annotations: {appstate.dev/rollout-quiet-period: 100ms, appstate.dev/rollout-mounts: "%s"}`
	copies := w.deploy("Deployment", "copies", hasty, copying(``, container(``))).tracked()
	asks := w.deploy("Deployment", "asks", fmt.Sprintf(once, "true"), mountsAll).tracked()
	sidecar := w.deploy("Deployment", "sidecar", hasty, copying(`restartPolicy: Always`, container(``)))
	mistyped := w.deploy("Deployment", "mistyped", fmt.Sprintf(once, "yes"), mountsAll)
	w.set("mode", "green")
	w.rolled(1, copies, asks)
	w.neverRolled(sidecar, mistyped)
	w.event("copies", corev1.EventTypeNormal, "Rolled", `"config/mode"`)
	w.event("mistyped", corev1.EventTypeWarning, "InvalidAnnotation", "not true or false")
}

func TestBaselineThatKnowsNoInitContainersRollsNothing(t *testing.T) {
	w := newShop(t)
	w.patch("shop", `binaryData: {logo: /w==}`)
	w.ready("shop")
	w.stop()
	app := w.deploy("Deployment", "app", hasty, copying(``, takesAll))
	w.createConfigMap(app.baseline(), `data: {baseline.json: '{"taken":{"config":{"all":true,
  "keys":{"leader":"leader","logo":"","mode":"16477688c0e00699","other":"2d711642b726b044"}}}}'}`)
	w.start()
	w.eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.configMap(app.baseline()).Data["baseline.json"], "config:mounted")
	})
	w.rolled(0, app)
	w.patch("shop", `binaryData: {logo: /g==}`)
	w.rolled(1, app)
}

func TestRollWaitsWhileAVariableWouldKeepPodsFromStarting(t *testing.T) {
	w := newShop(t)
	app := w.deploy("Deployment", "app", hasty, takesMode).tracked()
	longest := 128<<10 - len("MODE=\x00")
	for value, cause := range map[string]string{strings.Repeat("x", longest+1): "would pass Linux's limit", "a\x00b": "would have a NUL"} {
		w.set("mode", value)
		w.event("app", corev1.EventTypeWarning, "RollBlocked", cause)
	}
	w.neverRolled(app)
	w.set("mode", strings.Repeat("x", longest))
	w.rolled(1, app)
}

// startPod stands in for the workload's controller and a kubelet. The container's start is
// the present time, moved by offset. The pod's ReplicaSet is one of the Deployment named owner.
func (l workload) startPod(owner, revision string, offset time.Duration) {
	l.w.Helper()
	pods, template := cluster(l.w.T).Kube.CoreV1().Pods(l.w.namespace), l.get().Spec.Template
	template.Labels["pod-template-hash"], template.GenerateName = revision, l.name+"-"
	template.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner + "-" + revision, UID: "1", Controller: new(true)}}
	pod, err := pods.Create(l.w.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	require.NoError(l.w, err)
	pod.Status.StartTime = new(metav1.Now())
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(offset))}},
	}}
	_, err = pods.UpdateStatus(l.w.Context(), pod, metav1.UpdateOptions{})
	require.NoError(l.w, err)
}

func TestNewTemplateWhosePodsHaveTheNewValuesIsNotRolledAgain(t *testing.T) {
	t.Parallel()
	const before, after = -time.Minute, time.Hour
	subPath := mounting(`configMap: {name: config}`, `subPath: mode`)
	for name, c := range map[string]struct {
		pod string
		// early and late are the starts of the containers of the new template's pods that are
		// taken up before the key changes, and after. updated is the workload's count of them.
		early, late []time.Duration
		updated     int
		keyFirst    bool
		// neighbour adds a late pod of another workload, which the selector matches too.
		neighbour bool
		rolls     int
	}{
		"key first":                   {pod: subPath, keyFirst: true, late: []time.Duration{0}, updated: 1},
		"template first":              {pod: subPath, late: []time.Duration{0}, updated: 1},
		"no pod yet":                  {pod: takesMode},
		"container starts later":      {pod: takesMode, early: []time.Duration{after}, updated: 1},
		"container started first":     {pod: takesMode, early: []time.Duration{before}, updated: 1, rolls: 1},
		"volume was filled first":     {pod: subPath, early: []time.Duration{after}, updated: 1, rolls: 1},
		"one of two started first":    {pod: takesMode, early: []time.Duration{before}, late: []time.Duration{0}, updated: 1, rolls: 1},
		"only a neighbour is late":    {pod: takesMode, early: []time.Duration{before}, neighbour: true, updated: 1, rolls: 1},
		"undo to pods that still run": {pod: takesMode, updated: 1, rolls: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newShop(t)
			app := w.deploy("Deployment", "app", patient, c.pod).tracked()
			// A pod's age is known to the second.
			awaitNextSecond := func() {
				started := time.Now().Unix()
				require.Eventually(t, func() bool { return time.Now().Unix() > started }, testenv.Patience, poll)
			}
			app.startPod("app", "old", before)
			awaitNextSecond()
			changeKey := func() {
				w.set("mode", "green")
				w.ready("shop")
			}
			if c.keyFirst {
				changeKey()
			}
			app.patch(`spec: {template: {metadata: {labels: {version: "2"}}}}`)
			for _, offset := range c.early {
				app.startPod("app", "new", offset)
			}
			changeKey()
			w.eventually(func(c *assert.CollectT) {
				assert.Condition(c, func() bool {
					return slices.ContainsFunc(w.wire.sent("/pods"), func(r request) bool { return r.url.Query().Get("labelSelector") == "app=app" })
				})
			})
			for _, offset := range c.late {
				app.startPod("app", "new", offset)
			}
			if c.neighbour {
				awaitNextSecond()
				app.startPod("app-worker", "other", 0)
			}
			// The change of an annotation that follows raises the generation.
			w.kubectl("", "patch", "deployment/app", "--subresource=status", "--type=merge", "-p",
				fmt.Sprintf(`{"status": {"observedGeneration": %d, "replicas": 3, "updatedReplicas": %d}}`, app.get().Generation+1, c.updated))
			app.patch(`metadata: {` + hasty + `}`)
			if c.rolls == 0 {
				w.event("app", corev1.EventTypeNormal, "RollNotNeeded", `"config/mode"`)
			}
			w.rolled(c.rolls, app)
			w.set("mode", "red")
			w.rolled(c.rolls+1, app)
		})
	}
}
