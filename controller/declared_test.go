package controller

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func TestDeclaredLabelsAndAnnotationsAreKeptUntilTheyAreTakenOut(t *testing.T) {
	w := newWorld(t)
	declare := func(fields string) string {
		return `spec: {projections: [{name: config, keys: [mode], ` + fields + `}]}`
	}
	has := func(labels data, folder string) {
		t.Helper()
		w.eventually(func(c *assert.CollectT) {
			configMap, err := w.configMaps.Get(t.Context(), "config", metav1.GetOptions{})
			require.NoError(c, err)
			labels[v1alpha1.LabelOwner] = "shop"
			assert.Equal(c, labels, configMap.Labels)
			assert.Equal(c, folder, configMap.Annotations["folder"])
			assert.Equal(c, data{"mode": "blue"}, configMap.Data)
		})
	}
	w.create("shop", shop)
	w.patch("shop", declare(`labels: {board: "1", blank: ""}, annotations: {folder: ops}`))
	has(data{"board": "1", "blank": ""}, "ops")
	w.deleteConfigMap("config")
	has(data{"board": "1", "blank": ""}, "ops")
	w.patchConfigMap("config", `metadata: {labels: {board: "2", blank: null, theirs: x}, annotations: {folder: null}}`)
	has(data{"board": "1", "blank": "", "theirs": "x"}, "ops")

	w.patch("shop", declare(`labels: {board: "no spaces"}`))
	w.reports("shop", v1alpha1.ReasonInvalidMetadata)
	has(data{"board": "1", "blank": "", "theirs": "x"}, "ops")

	w.stop()
	w.patch("shop", declare(`labels: {board: "3"}`))
	w.start()
	has(data{"board": "3", "theirs": "x"}, "")
	w.awaitIdle()
}

func TestMistakesThatStallNothingEarnWarnings(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `{data: {db: '{"host": "h"}', "a[0]": "1"}, spec: {types: [{key: "limits/[*", type: Integer}, {key: "a[0]", type: Integer}],
  projections: [{name: config, items: [{as: host, key: db, field: /hots}]}]}}`)
	status := w.ready("shop").Status
	assert.Equal(t, v1alpha1.ReasonFieldMissing, status.Projections[0].Reason)
	assert.True(t, meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionTypesEnforced))
	w.event("shop", corev1.EventTypeWarning, v1alpha1.ReasonFieldMissing, `no field "/hots"`)
	w.event("shop", corev1.EventTypeWarning, v1alpha1.ReasonInvalidType, `"limits/[*" of spec.types cannot be used`)

	w.patch("shop", `spec: {types: null, projections: [{name: config, items: [{as: host, key: db, field: /host}]}]}`)
	status = w.ready("shop").Status
	assert.Equal(t, v1alpha1.ReasonProjected, status.Projections[0].Reason)
	assert.Len(t, status.Conditions, 1)
}

func TestAppStateThatAFinalizerHoldsSaysThatItIsNotProjected(t *testing.T) {
	w := newWorld(t)
	w.create("shop", shop)
	w.patch("shop", `metadata: {finalizers: [example.com/keep]}`)
	w.ready("shop")
	w.delete(metav1.DeleteOptions{})
	w.reports("shop", v1alpha1.ReasonTerminating)
	w.set("mode", "green")
	state := w.reports("shop", v1alpha1.ReasonTerminating)
	assert.Contains(t, readyOf(state).Message, `"example.com/keep"`)
	assert.True(t, meta.IsStatusConditionTrue(state.Status.Conditions, v1alpha1.ConditionStalled))
	assert.Equal(t, data{"mode": "blue"}, w.configMap("config").Data)
}
