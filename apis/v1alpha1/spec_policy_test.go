package v1alpha1_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const specRefusal = "only those who may create and update ConfigMaps"

var dryRun = []string{metav1.DryRunAll}

// account returns the client of a user who may do anything to AppStates, and this much to ConfigMaps.
func account(t *testing.T, c *testenv.Cluster, namespace string, configMapVerbs ...string) typed.AppStateInterface {
	rules := []rbacv1.PolicyRule{{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, Verbs: []string{"*"}}}
	if len(configMapVerbs) > 0 {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: configMapVerbs})
	}
	return typed.NewForConfigOrDie(c.User(t, namespace, rules...)).AppStates(namespace)
}

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return body
}

func createShop(t *testing.T, as typed.AppStateInterface) {
	t.Helper()
	_, err := as.Create(t.Context(), &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{})
	require.NoError(t, err)
}

// setSpec replaces the spec of the AppState shop by exactly this YAML.
func setSpec(t *testing.T, as typed.AppStateInterface, spec string, dryRun ...string) (*v1alpha1.AppState, error) {
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/spec","value":%s}]`, toJSON(t, spec))
	return as.Patch(t.Context(), "shop", types.JSONPatchType, patch, metav1.PatchOptions{DryRun: dryRun, FieldValidation: "Strict"})
}

func assertSpecRefused(t *testing.T, err error, what string) {
	t.Helper()
	assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
	assert.ErrorContains(t, err, specRefusal, what)
}

func TestSettingSpecTakesTheRightsToWriteConfigMaps(t *testing.T) {
	namespace := cluster(t).Namespace(t)
	app, creator, operator := account(t, cluster(t), namespace), account(t, cluster(t), namespace, "create"), account(t, cluster(t), namespace, "create", "update")
	create := func(as typed.AppStateInterface, fields string) error {
		_, err := as.Patch(t.Context(), "shop", types.ApplyPatchType, []byte(manifest(fields)), metav1.PatchOptions{FieldManager: "test", DryRun: dryRun})
		return err
	}
	for _, spec := range []string{`spec: {projections: [{name: any}]}`, `spec: {writeBudget: 0}`, `spec: {packed: []}`} {
		assertSpecRefused(t, create(app, spec), spec)
		assertSpecRefused(t, create(creator, spec), spec)
		assert.NoError(t, create(operator, spec))
	}
	for _, fields := range []string{`data: {k: v}`, `spec: {}`} {
		assert.NoError(t, create(app, fields), fields)
	}
}

func TestAnAppWritesStateButCannotLiftItsBudget(t *testing.T) {
	namespace := cluster(t).Namespace(t)
	app, admin := account(t, cluster(t), namespace), cluster(t).AppStates.AppStates(namespace)
	createShop(t, admin)
	_, err := setSpec(t, admin, `{writeBudget: 64Ki}`)
	require.NoError(t, err)
	patch := func(text string) error {
		_, err := app.Patch(t.Context(), "shop", types.MergePatchType, toJSON(t, text), metav1.PatchOptions{})
		return err
	}
	assert.NoError(t, patch(`{data: {k: v}, binaryData: {b: /w==}, leader: {term: 1}}`))
	for _, change := range []string{`spec: {writeBudget: 0}`, `spec: {writeBudget: 64k}`, `spec: {writeBudget: null}`, `spec: null`} {
		assertSpecRefused(t, patch(change), change)
	}
}

func TestATypedClientCanWriteBackWhatItRead(t *testing.T) {
	// The largest spec must stay within what the server lets a policy cost.
	var projections []string
	for p := range 16 {
		var items []string
		for i := range 256 {
			items = append(items, fmt.Sprintf(`{as: a%d, key: %s, field: /field, required: false}`, i, strings.Repeat("k", 150)))
		}
		projections = append(projections, fmt.Sprintf(`{name: c%d, items: [%s]}`, p, strings.Join(items, ",")))
	}

	namespace := cluster(t).Namespace(t)
	app, admin := account(t, cluster(t), namespace), cluster(t).AppStates.AppStates(namespace)
	createShop(t, admin)
	for _, spec := range []string{
		`{}`, `{writeBudget: 1024Ki}`, `{writeBudget: 1000}`, `{writeBudget: 0}`,
		`{defaults: {}, types: [{key: t, readOnly: false}], projections: [{name: c, keys: [], items: [{as: a, key: k, field: "", required: false}]}]}`,
		`{projections: [` + strings.Join(projections, ",") + `]}`,
	} {
		state, err := setSpec(t, admin, spec)
		require.NoError(t, err)
		state.Data["k"] = "v"
		_, err = app.Update(t.Context(), state, metav1.UpdateOptions{DryRun: dryRun})
		assert.NoError(t, err, "%.200s", spec)
	}
}

func TestAChangeCannotHideBehindHarmlessDifferences(t *testing.T) {
	spec := func(budget, blank, last string) string {
		var items []string
		for i := range 255 {
			items = append(items, fmt.Sprintf(`{as: a%d, key: k%s}`, i, blank))
		}
		return fmt.Sprintf(`{writeBudget: %s, projections: [{name: a}, {name: b, items: [%s, {as: last, key: %s}]}]}`, budget, strings.Join(items, ","), last)
	}
	namespace := cluster(t).Namespace(t)
	app, admin := account(t, cluster(t), namespace), cluster(t).AppStates.AppStates(namespace)
	createShop(t, admin)
	_, err := setSpec(t, admin, spec("1024Ki", ", required: false", "k"))
	require.NoError(t, err)

	_, err = setSpec(t, app, spec("1Mi", "", "k"), dryRun...)
	assert.NoError(t, err)
	_, err = setSpec(t, app, spec("1Mi", "", "other"), dryRun...)
	assertSpecRefused(t, err, "the last item's key")
}
