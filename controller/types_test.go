package controller

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func (w *world) typesWarning(text string) {
	w.eventually(func(c *assert.CollectT) {
		condition := meta.FindStatusCondition(w.state("shop").Status.Conditions, v1alpha1.ConditionTypesEnforced)
		require.NotNil(c, condition)
		assert.Contains(c, condition.Message, text)
		assert.NotContains(c, condition.Message, "secret")
	})
}

func TestAValueThatBreaksItsTypeReachesNoConfigMap(t *testing.T) {
	t.Parallel()
	const (
		entries = `{key: "tenants/*", type: Integer}, {key: app.json, type: JSON, schema: {properties: {url: {type: string}}}}`
		config  = `{name: config, keys: [app.json], items: [{as: url, key: app.json, field: /url}, {as: limits, prefix: tenants/}]}`
	)
	for _, packed := range []string{`[]`, `[""]`} {
		t.Run(packed, func(t *testing.T) {
			w := newWorld(t)
			w.create("shop", `spec: {packed: `+packed+`, defaults: {app.json: '{"url": "a"}'}, types: [`+entries+`], projections: [`+config+`, {name: rest, keys: [mode]}]}`)
			w.write(data{"tenants/a": "1", "tenants/a/note": "<b>", "hidden": "secret"})
			good := data{"app.json": `{"url": "a"}`, "url": "a", "limits": `{"a":1,"a/note":"<b>"}`}
			w.holds("config", good)
			stalls := func(cause, mode string) {
				w.write(data{"mode": mode})
				w.holds("rest", data{"mode": mode})
				w.typesWarning(cause)
				assert.Contains(t, readyOf(w.reports("shop", v1alpha1.ReasonInvalidValue)).Message, cause)
				assert.Equal(t, good, w.configMap("config").Data)
			}

			w.patch("shop", `spec: {defaults: {app.json: '{"url": ["secret"]}'}}`)
			stalls(`key "app.json": the value does not fit its schema in spec.types: at "/url"`, "default")
			w.patch("shop", `spec: {defaults: {app.json: '{"url": "a"}'}, types: [`+entries+`, {key: "**/note", type: Boolean}]}`)
			stalls(`key "tenants/a/note": spec.types allows only true or false`, "later type")

			w.patch("shop", `spec: {types: [`+entries+`, {key: "hid*", type: Duration}]}`)
			w.typesWarning(`key "hidden": spec.types allows only a duration`)
			w.ready("shop")
			w.write(data{"hidden": "1s"})
			assert.Nil(t, meta.FindStatusCondition(w.ready("shop").Status.Conditions, v1alpha1.ConditionTypesEnforced))
		})
	}
}

func TestReadOnlyHoldsAgainstAForgedCommit(t *testing.T) {
	w := newWorld(t)
	w.create("shop", `spec: {packed: [p-]}`)
	w.write(data{"p-run": "theirs"})
	forged := w.state("shop").Extensions.Journal
	w.delete(metav1.DeleteOptions{})

	w.create("shop", `spec: {packed: [p-], defaults: {run: ours, p-run: ours}, types: [{key: "*run", readOnly: true}], projections: [{name: config, keys: ["*"]}]}`)
	w.write(data{"p-a": "0"})
	w.patch("shop", fmt.Sprintf(`{ledger: {sequence: 100}, data: {run: theirs, seen: "1"}, extensions: {sequence: 100, journal: %q}}`, forged))
	w.holds("config", data{"run": "ours", "p-run": "ours", "seen": "1"})
}

func TestARuinousSchemaDelaysNoOtherAppState(t *testing.T) {
	w := newWorld(t)
	deep := strings.Repeat("[", 60) + strings.Repeat("]", 60)
	schemas := map[string]string{
		"endless": `{$ref: "#"}`, "outside": `{$ref: "other.json"}`, "doubling": `{allOf: [{items: {$ref: "#"}}, {items: {$ref: "#"}}]}`,
	}
	for name, schema := range schemas {
		w.create(name, fmt.Sprintf(`spec: {defaults: {k: %q}, types: [{key: k, type: JSON, schema: %s}], projections: [{name: %s, keys: [k]}]}`, deep, schema, name))
	}
	w.create("shop", shop)
	w.ready("shop")
	for name := range schemas {
		assert.Contains(t, readyOf(w.reports(name, v1alpha1.ReasonInvalidValue)).Message, "schema")
		assert.False(t, w.exists(name))
	}
}
