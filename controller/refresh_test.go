package controller

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const refreshes = `labels: {appstate.dev/refresh: "true"}`

func (w *world) createPod(name, metadata, spec string) {
	w.Helper()
	pod := &corev1.Pod{}
	require.NoError(w, yaml.UnmarshalStrict([]byte(`{metadata: {name: `+name+`, `+metadata+`}, spec: {`+spec+`}}`), pod))
	_, err := cluster(w.T).Kube.CoreV1().Pods(w.namespace).Create(w.Context(), pod, metav1.CreateOptions{})
	require.NoError(w, err)
}

// refreshed waits until a pod's annotation has a hash other than old, and ends in suffix.
func (w *world) refreshed(name, old, suffix string) (hash string) {
	w.Helper()
	w.eventually(func(c *assert.CollectT) {
		pod, err := cluster(w.T).Kube.CoreV1().Pods(w.namespace).Get(w.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		value := pod.Annotations["appstate.dev/refreshed"]
		hash, _, _ = strings.Cut(value, ".")
		assert.True(c, hash != "" && hash != old && strings.HasSuffix(value, suffix), value)
	})
	return hash
}

func TestOnlyPodsThatOptInAndMountAChangedKeyAreRefreshed(t *testing.T) {
	w := newShop(t)
	w.createConfigMap("plain", `data: {k: v}`)
	w.createPod("directory", refreshes, mountsAll)
	w.createPod("other-item", refreshes, mounting(`projected: {sources: [{configMap: {name: config, items: [{key: other, path: o}]}}]}`, ``))
	w.createPod("skip-unlabelled", ``, mountsAll)
	w.createPod("skip-env", refreshes, takesAll)
	w.createPod("skip-plain", refreshes, mounting(`configMap: {name: plain}`, ``))
	directory, otherItem := w.refreshed("directory", "", ""), w.refreshed("other-item", "", "")

	w.set("mode", "green")
	// The repeats are for a kubelet that got the annotation before the ConfigMap.
	w.refreshed("directory", directory, ".2")
	assert.Equal(t, otherItem, w.refreshed("other-item", "", ".2"))
	assert.Empty(t, w.wire.sent("/pods/skip-"))

	w.stop()
	patches := w.wire.writes("/pods/")
	w.start()
	w.createPod("witness", refreshes, mountsAll)
	w.refreshed("witness", "", ".1")
	assert.Equal(t, patches, w.wire.writes("/pods/")-w.wire.writes("/pods/witness"), "a restart refreshes nothing")
}

func TestRefreshesAreCoalescedAndTheLastIsNotLost(t *testing.T) {
	w := newShop(t)
	start := time.Now()
	w.createPod("app", refreshes, mountsAll)
	stop := w.keepWriting("mode")
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, w.wire.writes("/configmaps"), 50) })
	stop()
	assert.LessOrEqual(t, w.wire.writes("/pods/app"), 6+2*int(time.Since(start)/time.Second))

	w.set("mode", "last")
	w.ready("shop")
	w.createPod("late", refreshes, mountsAll)
	last := w.refreshed("late", "", ".1")
	w.eventually(func(c *assert.CollectT) { assert.Equal(c, last, w.refreshed("app", "", "")) })
}
