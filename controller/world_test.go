package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// poll is slower than testenv.Poll, since many tests poll one server at once.
const poll = 50 * time.Millisecond

// world is a namespace for one test, and the controller that watches it.
type world struct {
	*testing.T
	cluster    *testenv.Cluster
	namespace  string
	states     typed.AppStateInterface
	configMaps typedcorev1.ConfigMapInterface
	wire       *wire
	stop       func()
	// terminating is true once the namespace refuses new objects, with the same code as RBAC.
	terminating bool
}

// newIdleWorld has no controller yet.
func newIdleWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

// newSerialWorld has no controller yet, and no other test runs beside it.
func newSerialWorld(t *testing.T) *world {
	install(t)
	return worldOn(t, cluster(t))
}

func worldOn(t *testing.T, cluster *testenv.Cluster) *world {
	namespace := cluster.Namespace(t)
	return &world{
		T: t, cluster: cluster, namespace: namespace, wire: &wire{held: map[string]chan struct{}{}},
		states: cluster.AppStates.AppStates(namespace), configMaps: cluster.Kube.CoreV1().ConfigMaps(namespace),
	}
}

func newWorld(t *testing.T) *world {
	w := newIdleWorld(t)
	w.start()
	return w
}

// start runs a controller with the rights that config/rbac gives it, until w.stop
// is called. The test fails if it lacks one.
func (w *world) start(flags ...string) {
	w.Helper()
	o, err := parseFlags(append([]string{"--namespaces", w.namespace}, flags...), w.Output())
	require.NoError(w, err)
	o.ownNamespace = "appstate-system"
	config := rest.CopyConfig(w.cluster.Config)
	config.Impersonate.UserName = controllerAccount
	config.Wrap(w.wire.wrap)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx, config, o) }()
	w.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(w, <-done)
		for _, r := range w.wire.sent("") {
			assert.True(w, r.code != http.StatusForbidden || w.terminating, "forbidden: %s %s", r.method, r.url)
		}
	})
	w.Cleanup(w.stop)
}

func (w *world) eventually(check func(c *assert.CollectT)) {
	w.Helper()
	require.EventuallyWithT(w, check, testenv.Patience, poll)
}

func (w *world) json(text string) []byte {
	w.Helper()
	converted, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(w, err)
	return converted
}

func (w *world) kubectl(stdin string, args ...string) string {
	w.Helper()
	out, err := w.cluster.Kubectl(w.Context(), stdin, append([]string{"-n", w.namespace}, args...)...)
	require.NoError(w, err)
	return out
}

// create makes an AppState from YAML.
func (w *world) create(name, text string) *v1alpha1.AppState {
	w.Helper()
	state := &v1alpha1.AppState{}
	require.NoError(w, yaml.UnmarshalStrict([]byte(text), state))
	state.Name = name
	state, err := w.states.Create(w.Context(), state, metav1.CreateOptions{})
	require.NoError(w, err)
	return state
}

// patch merges YAML into an AppState.
func (w *world) patch(name, text string) *v1alpha1.AppState {
	w.Helper()
	state, err := w.states.Patch(w.Context(), name, types.MergePatchType, w.json(text), metav1.PatchOptions{FieldValidation: "Strict"})
	require.NoError(w, err)
	return state
}

// delete deletes the AppState shop, whatever it holds.
func (w *world) delete(options metav1.DeleteOptions) {
	w.Helper()
	w.patch("shop", `metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "1"}]}`)
	require.NoError(w, w.states.Delete(w.Context(), "shop", options))
}

// deleteSegment deletes one by hand, if it exists.
func (w *world) deleteSegment(name string) {
	w.Helper()
	err := w.cluster.AppStates.RESTClient().Delete().Namespace(w.namespace).Resource("appstatesegments").Name(name).
		Body([]byte(`{"preconditions":{}}`)).SetHeader("Content-Type", "application/json").Do(w.Context()).Error()
	require.NoError(w, client.IgnoreNotFound(err))
}

// set writes one key of the AppState shop.
func (w *world) set(key, value string) *v1alpha1.AppState {
	w.Helper()
	patch, err := json.Marshal(map[string]map[string]string{"data": {key: value}})
	require.NoError(w, err)
	state, err := w.states.Patch(w.Context(), "shop", types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(w, err)
	return state
}

func (w *world) state(name string) *v1alpha1.AppState {
	w.Helper()
	state, err := w.states.Get(w.Context(), name, metav1.GetOptions{})
	require.NoError(w, err)
	return state
}

// reports waits until Ready has this reason for the generation that the AppState has now.
func (w *world) reports(name, reason string) (state *v1alpha1.AppState) {
	w.Helper()
	generation := w.state(name).Generation
	w.eventually(func(c *assert.CollectT) {
		var err error
		state, err = w.states.Get(w.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		ready := readyOf(state)
		assert.GreaterOrEqual(c, ready.ObservedGeneration, generation)
		assert.Equal(c, reason, ready.Reason, ready.Message)
		assert.Equal(c, reason == v1alpha1.ReasonProjected, ready.Status == metav1.ConditionTrue)
	})
	return state
}

func (w *world) ready(name string) *v1alpha1.AppState {
	w.Helper()
	return w.reports(name, v1alpha1.ReasonProjected)
}

func readyOf(state *v1alpha1.AppState) metav1.Condition {
	if ready := meta.FindStatusCondition(state.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

func (w *world) createConfigMap(name, text string) *corev1.ConfigMap {
	w.Helper()
	configMap := &corev1.ConfigMap{}
	require.NoError(w, yaml.UnmarshalStrict([]byte(text), configMap))
	configMap.Name = name
	configMap, err := w.configMaps.Create(w.Context(), configMap, metav1.CreateOptions{})
	require.NoError(w, err)
	return configMap
}

func (w *world) patchConfigMap(name, text string) *corev1.ConfigMap {
	w.Helper()
	configMap, err := w.configMaps.Patch(w.Context(), name, types.MergePatchType, w.json(text), metav1.PatchOptions{})
	require.NoError(w, err)
	return configMap
}

func (w *world) deleteConfigMap(name string) {
	w.Helper()
	require.NoError(w, w.configMaps.Delete(w.Context(), name, metav1.DeleteOptions{}))
}

func (w *world) configMap(name string) *corev1.ConfigMap {
	w.Helper()
	configMap, err := w.configMaps.Get(w.Context(), name, metav1.GetOptions{})
	require.NoError(w, err)
	return configMap
}

func (w *world) exists(configMap string) bool {
	_, err := w.configMaps.Get(w.Context(), configMap, metav1.GetOptions{})
	return !apierrors.IsNotFound(err)
}

type data = map[string]string

// holds waits until a ConfigMap has just this data.
func (w *world) holds(name string, want data) (configMap *corev1.ConfigMap) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		var err error
		configMap, err = w.configMaps.Get(w.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, want, configMap.Data)
	})
	return configMap
}

// event waits for an event about an object that has some text in its message.
func (w *world) event(object, kind, reason, text string) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		events, err := w.cluster.Kube.CoreV1().Events(w.namespace).List(w.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.name=" + object + ",type=" + kind + ",reason=" + reason,
		})
		require.NoError(c, err)
		var messages string
		for _, event := range events.Items {
			messages += event.Message + "\n"
		}
		assert.Contains(c, messages, text)
	})
}

// awaitIdle waits until the controller has written nothing for longer than status waits.
// One that loops never gets there.
func (w *world) awaitIdle() {
	w.Helper()
	writes, since := w.wire.writes(""), time.Now()
	require.Eventually(w, func() bool {
		if now := w.wire.writes(""); now != writes {
			writes, since = now, time.Now()
		}
		return time.Since(since) > 1500*time.Millisecond
	}, testenv.Patience, poll, "the controller keeps writing")
}

// keepWriting gives a key of the AppState shop a new value 50 times a second.
func (w *world) keepWriting(key string) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for i, tick := 0, time.Tick(20*time.Millisecond); ctx.Err() == nil; i++ {
			<-tick
			_, err := w.states.Patch(context.Background(), "shop", types.MergePatchType,
				fmt.Appendf(nil, `{"data": {%q: "%d"}}`, key, i), metav1.PatchOptions{})
			assert.NoError(w, err)
		}
	})
	stop = func() { cancel(); writer.Wait() }
	w.Cleanup(stop)
	return stop
}
