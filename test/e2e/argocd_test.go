//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// health runs the check that a ConfigMap holds on an object. As in Argo CD, the
// script has no string or math library.
func health(t *testing.T, configMap, object string) (status, message string) {
	t.Helper()
	var settings corev1.ConfigMap
	require.NoError(t, yaml.Unmarshal([]byte(configMap), &settings))
	var decoded any
	require.NoError(t, yaml.Unmarshal([]byte(object), &decoded))

	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	lua.OpenBase(vm)
	lua.OpenTable(vm)
	vm.SetGlobal("obj", toLua(vm, decoded))
	require.NoError(t, vm.DoString(settings.Data["resource.customizations.health.appstate.dev_AppState"]))
	result := vm.CheckTable(-1)
	return result.RawGetString("status").String(), result.RawGetString("message").String()
}

func toLua(vm *lua.LState, value any) lua.LValue {
	table := vm.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case float64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(vm, item))
		}
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(vm, item))
		}
	default:
		return lua.LNil
	}
	return table
}

func TestArgoHealthTakesAnOlderStatusOnlyAfterTheLibrarysWrites(t *testing.T) {
	t.Parallel()
	const (
		ready    = `status: {observedWrites: 5, conditions: [{type: Ready, status: "True", observedGeneration: 9}]}`
		retrying = `status: {conditions: [{type: Ready, status: "False", observedGeneration: 9}]}`
		stalled  = `status: {observedWrites: 5, conditions: [{type: Stalled, status: "True"}, {type: Ready, status: "False", observedGeneration: 9}]}`
		current  = `metadata: {generation: 9}, `
		behind   = `metadata: {generation: 11}, data: {k: v}, `
	)
	for object, want := range map[string]string{
		current:                "Progressing",
		current + `status: {}`: "Progressing",
		current + ready:        "Healthy",
		current + retrying:     "Progressing",
		current + stalled:      "Degraded",
		behind + ready:         "Progressing",
		behind + `ledger: {sequence: 6}, ` + ready:                       "Progressing",
		behind + `ledger: {sequence: 6}, ` + stalled:                     "Progressing",
		behind + `ledger: {sequence: 7}, ` + ready:                       "Healthy",
		behind + `ledger: {sequence: 7}, ` + stalled:                     "Degraded",
		behind + `ledger: {sequence: 6}, leader: {patches: 1}, ` + ready: "Healthy",
		`metadata: {generation: 1}, ` + ready:                            "Progressing",
	} {
		status, _ := health(t, read(t, "config/argocd/health-patch.yaml"), "{"+object+"}")
		assert.Equal(t, want, status, object)
	}
}

func TestArgoHealthReadsWhatTheControllerWrites(t *testing.T) {
	w := installed(t)
	w.shell = w.with("ARGOCD_NAMESPACE=" + w.namespace)
	w.run(`kubectl create configmap argocd-cm --from-literal other=setting`)
	w.page("docs/guides/gitops.md").run("health-patch")
	settings := w.run(`kubectl get configmap argocd-cm -o yaml`)
	assert.Contains(t, settings, "other: setting")

	w.apply(appState("shop", `{projections: [{name: shop, items: [{as: MODE, key: mode, required: true}]}]}`))
	w.run(`kubectl wait --for=condition=Stalled appstate/shop --timeout 2m`)
	status, message := health(t, settings, w.run(`kubectl get appstate shop -o json`))
	assert.Equal(t, "Degraded", status)
	assert.Contains(t, message, "mode")

	w.run(`kubectl appstate set shop mode=blue; kubectl appstate wait shop --timeout 2m`)
	status, _ = health(t, settings, w.run(`kubectl get appstate shop -o json`))
	assert.Equal(t, "Healthy", status)
}

func TestArgoIgnoresAllThatAnAppWritesAndNotSpec(t *testing.T) {
	w := installed(t)
	var settings corev1.ConfigMap
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "config/argocd/health-patch.yaml")), &settings))
	var ignored struct{ JSONPointers []string }
	require.NoError(t, yaml.Unmarshal([]byte(settings.Data["resource.customizations.ignoreResourceUpdates.appstate.dev_AppState"]), &ignored))
	// Argo CD always ignores these.
	pointers := append([]string{"/metadata/generation", "/metadata/resourceVersion", "/metadata/managedFields"}, ignored.JSONPointers...)
	watched := func() map[string]any {
		object := objects(t, w.run(`kubectl get appstate shop -o yaml`))["AppState/shop"].Object
		for _, pointer := range pointers {
			path := strings.Split(pointer, "/")[1:]
			path[len(path)-1] = strings.ReplaceAll(path[len(path)-1], "~1", "/")
			unstructured.RemoveNestedField(object, path...)
		}
		return object
	}

	w.apply(appState("shop", `{defaults: {mode: blue}}`))
	before := watched()
	w.run(`printf '\377' | kubectl appstate set shop mode=green jobs/7=done --from-file logo=-
		kubectl appstate lead shop -- true; kubectl appstate wait shop --timeout 2m`)
	assert.Equal(t, before, watched())
	w.apply(appState("shop", `{defaults: {mode: red}}`))
	assert.NotEqual(t, before["spec"], watched()["spec"])
}
