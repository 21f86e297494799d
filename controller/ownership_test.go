package controller

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const (
	shop = `{data: {mode: blue}, spec: {projections: [{name: config, keys: [mode]}]}}`
	// shopWithoutHistory is for tests that count the projector's writes.
	shopWithoutHistory = `{data: {mode: blue}, spec: {projections: [{name: config, keys: [mode]}], history: {keys: []}}}`
)

func TestSomeoneElsesConfigMapIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.create("other", `{data: {k: v}, spec: {projections: [{name: owned, keys: [k]}, {name: retained, keys: [k], deletionPolicy: Retain}]}}`)
	w.ready("other")
	theirs := []*corev1.ConfigMap{
		w.createConfigMap("plain", `data: {k: v}`), w.configMap("owned"), w.configMap("retained"),
		w.createConfigMap("operated", `metadata: {labels: {appstate.dev/owner: shop},
  ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: x, controller: true}]}`),
	}

	const all = `{data: {k: mine}, spec: {projections: [{name: plain, keys: [k]}, {name: owned}, {name: retained}, {name: operated}]}}`
	w.create("shop", all)
	status := w.reports("shop", v1alpha1.ReasonNotOwned).Status
	for i, why := range []string{"configmap plain appstate.dev/owner=shop", `AppState "other"`, `AppState "other"`, `Database "db"`} {
		assert.Equal(t, v1alpha1.ReasonNotOwned, status.Projections[i].Reason)
		assert.Contains(t, status.Projections[i].Message, why)
		w.event("shop", corev1.EventTypeWarning, v1alpha1.ReasonNotOwned, "ConfigMap "+theirs[i].Name)
	}
	w.patch("shop", `spec: {projections: null}`)
	w.ready("shop")
	w.patch("shop", all)
	w.reports("shop", v1alpha1.ReasonNotOwned)
	w.delete(metav1.DeleteOptions{})
	w.awaitIdle()
	for _, configMap := range theirs {
		assert.Equal(t, configMap, w.configMap(configMap.Name))
	}
}

func TestProjectionProceedsOnceTheOtherConfigMapIsGone(t *testing.T) {
	w := newWorld(t)
	w.createConfigMap("config", `data: {k: v}`)
	w.create("shop", shop)
	w.reports("shop", v1alpha1.ReasonNotOwned)
	w.awaitIdle()
	w.deleteConfigMap("config")
	w.holds("config", data{"mode": "blue"})
}

func TestLabelHandsAConfigMapOver(t *testing.T) {
	w := newWorld(t)
	before := w.createConfigMap("config", `{metadata: {labels: {team: a}, annotations: {note: b}}, data: {old: x}}`)
	early := w.createConfigMap("early", `{metadata: {labels: {appstate.dev/owner: shop}}, data: {old: x}}`)
	state := w.create("shop", shop)
	w.reports("shop", v1alpha1.ReasonNotOwned)

	w.patchConfigMap("config", `metadata: {labels: {appstate.dev/owner: shop}}`)
	w.ready("shop")
	after := w.configMap("config")
	assert.Equal(t, data{"mode": "blue"}, after.Data)
	assert.Equal(t, before.UID, after.UID)
	assert.True(t, metav1.IsControlledBy(after, state))
	assert.Equal(t, "a", after.Labels["team"])
	assert.Equal(t, "b", after.Annotations["note"])

	assert.Equal(t, early, w.configMap("early"), "labelled before its projection exists")
	w.patch("shop", `spec: {projections: [{name: early, items: [{as: k, key: absent, required: true}]}]}`)
	w.reports("shop", v1alpha1.ReasonRequiredMissing)
	assert.Equal(t, early, w.configMap("early"), "its projection is stalled")
}

func TestLabelsOfDeploymentToolsDoNotReachTheConfigMap(t *testing.T) {
	w := newWorld(t)
	state := w.create("shop", `
metadata:
  labels: {app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: Helm, kustomize.toolkit.fluxcd.io/name: apps}
  annotations: {argocd.argoproj.io/tracking-id: shop, meta.helm.sh/release-name: shop, appstate.dev/mine: x}
spec: {projections: [{name: config}]}`)
	w.ready("shop")
	configMap := w.configMap("config")
	assert.Equal(t, data{v1alpha1.LabelOwner: "shop"}, configMap.Labels)
	for name := range state.Annotations {
		assert.NotContains(t, configMap.Annotations, name)
	}
}

func TestDeletionPoliciesApplyToRemovedAndRenamedProjections(t *testing.T) {
	w := newWorld(t)
	state := w.create("shop", `{data: {k: v}, spec: {projections: [
  {name: removed, keys: [k]}, {name: renamed, keys: [k]},
  {name: kept-removed, keys: [k], deletionPolicy: Retain}, {name: kept-renamed, keys: [k], deletionPolicy: Retain}]}}`)
	w.ready("shop")
	assert.True(t, metav1.IsControlledBy(w.configMap("removed"), state))
	assert.Empty(t, w.configMap("kept-removed").OwnerReferences)

	w.patch("shop", `{data: {k: w}, spec: {projections: [{name: new, keys: [k]}, {name: kept-new, keys: [k], deletionPolicy: Retain}]}}`)
	w.ready("shop")
	require.Eventually(t, func() bool { return !w.exists("removed") && !w.exists("renamed") }, testenv.Patience, poll)
	w.event("shop", corev1.EventTypeNormal, "Deleted", "ConfigMap renamed")
	for name, want := range (data{"new": "w", "kept-new": "w", "kept-removed": "v", "kept-renamed": "v"}) {
		assert.Equal(t, data{"k": want}, w.configMap(name).Data, name)
	}
}

func TestChangeOfPolicyTakesEffectWhileStalled(t *testing.T) {
	w := newWorld(t)
	state := w.create("shop", shop)
	w.ready("shop")
	for _, policy := range []string{"Retain", "Delete"} {
		w.patch("shop", `spec: {projections: [{name: config, items: [{as: k, key: absent, required: true}], deletionPolicy: `+policy+`}]}`)
		w.reports("shop", v1alpha1.ReasonRequiredMissing)
		configMap := w.configMap("config")
		assert.Equal(t, policy == "Delete", metav1.IsControlledBy(configMap, state))
		assert.Equal(t, data{"mode": "blue"}, configMap.Data)
	}
}

func TestStaleCopyFromBeforeRetainDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	w.ready("shop")
	w.awaitIdle()
	release := w.wire.hold("configmaps")
	w.patch("shop", `spec: {projections: [{name: config, keys: [mode], deletionPolicy: Retain}]}`)
	w.ready("shop")
	w.patch("shop", `spec: {projections: null}`)
	require.Eventually(t, func() bool { return len(w.wire.sent("/configmaps/config", "DELETE")) > 0 }, testenv.Patience, poll)
	release()
	w.ready("shop")
	assert.True(t, w.exists("config"))
}

func TestConfigMapMovesToTheAppStateThatItsLabelNames(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	w.ready("shop")
	w.stop()
	before := w.patchConfigMap("config", `metadata: {labels: {appstate.dev/owner: heir}}`)
	w.patch("shop", `spec: {projections: null}`)
	heir := w.create("heir", `{data: {mode: green}, spec: {projections: [{name: config, keys: [mode]}]}}`)
	w.start()
	after := w.holds("config", data{"mode": "green"})
	assert.Equal(t, before.UID, after.UID)
	assert.True(t, metav1.IsControlledBy(after, heir))
}

func TestRecreatedAppStateTakesBackItsConfigMap(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	w.set("mode", "green")
	w.ready("shop")
	w.delete(metav1.DeleteOptions{})
	state := w.create("shop", shop)
	configMap := w.holds("config", data{"mode": "blue"})
	require.Len(t, configMap.OwnerReferences, 1)
	assert.Equal(t, state.UID, configMap.OwnerReferences[0].UID)
	assert.Equal(t, state.Generation, readyOf(w.ready("shop")).ObservedGeneration)
}

func TestAppStateThatIsBeingDeletedDoesNotBringItsConfigMapBack(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	w.ready("shop")
	w.delete(metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)})
	w.deleteConfigMap("config")
	w.awaitIdle()
	assert.False(t, w.exists("config"))
}

func TestNamespaceThatIsBeingDeletedCausesNoFailure(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	before := w.ready("shop")
	w.terminating = true
	require.NoError(t, cluster(t).Kube.CoreV1().Namespaces().Delete(t.Context(), w.namespace, metav1.DeleteOptions{}))
	w.eventually(func(c *assert.CollectT) {
		_, err := w.configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "trial-"}}, metav1.CreateOptions{})
		assert.ErrorContains(c, err, "being terminated")
	})
	w.deleteConfigMap("config")
	require.Eventually(t, func() bool { return len(w.wire.sent("/configmaps", "POST")) > 1 }, testenv.Patience, poll)
	w.awaitIdle()
	assert.Equal(t, before.Status, w.state("shop").Status)
}

func TestStaleAppStateDoesNotTakeBackAnOrphanedConfigMap(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	w.ready("shop")
	// The AppState is now ahead of the generation that filled the ConfigMap.
	w.set("unselected", "x")
	w.ready("shop")
	w.awaitIdle()
	w.wire.hold("appstates")
	requests := func() int { return len(w.wire.sent("/appstates/shop", "GET")) + w.wire.writes("/configmaps/config") }
	before := requests()

	w.delete(metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)})
	// The garbage collector does this, and would then delete whatever still names the AppState.
	w.patchConfigMap("config", `metadata: {ownerReferences: null}`)
	require.Eventually(t, func() bool { return requests() > before }, testenv.Patience, poll)
	w.awaitIdle()
	assert.Empty(t, w.configMap("config").OwnerReferences)
}
