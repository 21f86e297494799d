package controller

import (
	"fmt"
	"path"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// Pod specs that take something from the ConfigMap config.
var (
	takesMode = container(`env: [{name: MODE, valueFrom: {configMapKeyRef: {name: config, key: mode}}}]`)
	takesAll  = container(`envFrom: [{configMapRef: {name: config}}]`)
	mountsAll = mounting(`configMap: {name: config}`, ``)
)

func container(fields string) string { return `containers: [{name: app, image: app, ` + fields + `}]` }

func mounting(volume, mount string) string {
	return container(`volumeMounts: [{name: v, mountPath: /v, `+mount+`}]`) + `, volumes: [{name: v, ` + volume + `}]`
}

// Metadata of a workload.
const (
	optedIn = `labels: {appstate.dev/rollout: "true"}`
	// hasty has a quiet period well within what awaitIdle waits for.
	hasty = optedIn + `, annotations: {appstate.dev/rollout-quiet-period: 100ms}`
	// patient has one that no test outlasts.
	patient = optedIn + `, annotations: {appstate.dev/rollout-quiet-period: 1h}`
)

var workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

// workload is a Deployment, StatefulSet or DaemonSet. Nothing runs its pods.
type workload struct {
	w          *world
	kind, name string
	manifest   string
}

func (w *world) describe(kind, name, metadata, pod string) workload {
	return workload{w, kind, name, fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s, %s},
  spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s}}}}`, kind, name, metadata, pod)}
}

// deploy creates a workload.
func (w *world) deploy(kind, name, metadata, pod string) workload {
	w.Helper()
	l := w.describe(kind, name, metadata, pod)
	require.NoError(w, l.request("POST").Body(w.json(l.manifest)).Do(w.Context()).Error())
	return l
}

func (l workload) request(verb string) *rest.Request {
	return cluster(l.w.T).Kube.AppsV1().RESTClient().Verb(verb).Namespace(l.w.namespace).Resource(strings.ToLower(l.kind)+"s").
		SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json")
}

// get returns the fields that the workload has in common with a Deployment.
func (l workload) get() *appsv1.Deployment {
	l.w.Helper()
	text, err := l.request("GET").Name(l.name).DoRaw(l.w.Context())
	require.NoError(l.w, err)
	object := &appsv1.Deployment{}
	require.NoError(l.w, yaml.Unmarshal(text, object))
	return object
}

func (l workload) patch(text string) {
	l.w.Helper()
	request := l.request("PATCH").Name(l.name).SetHeader("Content-Type", string(types.MergePatchType))
	require.NoError(l.w, request.Body(l.w.json(text)).Do(l.w.Context()).Error())
}

func (l workload) baseline() string { return "appstate-rollout-" + string(l.get().UID) }

// tracked waits until the controller has a baseline for the workload.
func (l workload) tracked() workload {
	l.w.Helper()
	name := l.baseline()
	l.w.eventually(func(c *assert.CollectT) {
		_, err := l.w.configMaps.Get(l.w.Context(), name, metav1.GetOptions{})
		assert.NoError(c, err)
	})
	return l
}

// rolls counts the controller's patches of the workload that the server accepted.
func (l workload) rolls() (n int) {
	for _, r := range l.w.wire.sent("/"+strings.ToLower(l.kind)+"s/", "PATCH") {
		if path.Base(r.url.Path) == l.name && r.code == 200 {
			n++
		}
	}
	return n
}

// rolled waits until each workload has been rolled n times, and checks that it stays so.
func (w *world) rolled(n int, workloads ...workload) {
	w.Helper()
	check := func(t assert.TestingT) {
		for _, l := range workloads {
			assert.Equal(t, n, l.rolls(), l.name)
		}
	}
	w.eventually(func(c *assert.CollectT) { check(c) })
	w.awaitIdle()
	check(w)
}

func (w *world) neverRolled(workloads ...workload) {
	w.Helper()
	for _, l := range workloads {
		assert.Empty(w, l.get().Spec.Template.Annotations, l.name)
	}
}
