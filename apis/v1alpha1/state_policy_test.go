package v1alpha1_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
)

const (
	wipeRefusal     = "would wipe the stored state"
	takeoverRefusal = "whose next apply would delete them"

	declared = `spec: {defaults: {mode: blue}}`
)

func manifest(fields string) string {
	return `{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop}, ` + fields + `}`
}

// shop is the AppState of that name, in a namespace of its own.
type shop struct {
	t         *testing.T
	namespace string
	client    typed.AppStateInterface
}

// newShop creates it by a kubectl command, from a manifest with these fields.
func newShop(t *testing.T, fields string, command ...string) shop {
	namespace := cluster(t).Namespace(t)
	s := shop{t, namespace, cluster(t).AppStates.AppStates(namespace)}
	require.NoError(t, s.send(fields, command...))
	return s
}

func (s shop) send(fields string, command ...string) error {
	_, err := cluster(s.t).Kubectl(s.t.Context(), manifest(fields), append(command, "--validate=false", "-n", s.namespace, "-f-")...)
	return err
}

func (s shop) patch(manager, text string) {
	s.t.Helper()
	_, err := s.client.Patch(s.t.Context(), "shop", types.MergePatchType, toJSON(s.t, text), metav1.PatchOptions{FieldManager: manager})
	require.NoError(s.t, err)
}

func (s shop) apply(manager, fields string) error {
	_, err := s.client.Patch(s.t.Context(), "shop", types.ApplyPatchType, []byte(manifest(fields)), metav1.PatchOptions{FieldManager: manager, Force: new(true)})
	return err
}

func (s shop) get() *v1alpha1.AppState {
	s.t.Helper()
	state, err := s.client.Get(s.t.Context(), "shop", metav1.GetOptions{})
	require.NoError(s.t, err)
	return state
}

func (s shop) keys() int {
	state := s.get()
	return len(state.Data) + len(state.BinaryData)
}

// replace sends an object that was built from a manifest, as tools other than kubectl do.
func (s shop) replace(as typed.AppStateInterface, manager string) error {
	state := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop", ResourceVersion: s.get().ResourceVersion}}
	_, err := as.Update(s.t.Context(), state, metav1.UpdateOptions{FieldManager: manager})
	return err
}

// rename gives one manager's fields to another. With Apply, that is what Flux does
// before it applies.
func (s shop) rename(from, to string, operation metav1.ManagedFieldsOperationType) error {
	for i, entry := range s.get().ManagedFields {
		if entry.Manager == from {
			patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/managedFields/%d/manager","value":%q},
				{"op":"replace","path":"/metadata/managedFields/%[1]d/operation","value":%[3]q}]`, i, to, operation)
			_, err := s.client.Patch(s.t.Context(), "shop", types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: to})
			return err
		}
	}
	return fmt.Errorf("no field belongs to %s", from)
}

func TestReplacingCannotWipeKeysThatWerePatchedIn(t *testing.T) {
	for _, keys := range []string{`data: {k: v}`, `binaryData: {k: /w==}`} {
		t.Run(keys, func(t *testing.T) {
			s := newShop(t, declared, "create")
			require.NoError(t, s.send(declared, "replace"), "there is nothing to lose yet")
			s.patch(v1alpha1.FieldManager, keys)
			assert.ErrorContains(t, s.send(declared, "replace"), wipeRefusal)
			assert.ErrorContains(t, s.replace(s.client, "helm"), wipeRefusal)

			argo := cluster(t).User(t, s.namespace)
			argo.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:argocd:argocd-application-controller", Groups: []string{"system:masters"}}
			assert.ErrorContains(t, s.replace(typed.NewForConfigOrDie(argo).AppStates(s.namespace), ""), wipeRefusal)

			require.NoError(t, s.send(declared, "apply"))
			assert.ErrorContains(t, s.replace(s.client, "any-tool"), wipeRefusal)
			assert.Equal(t, 1, s.keys())
		})
	}
}

func TestReplacingCannotWipeKeysThatItWroteBefore(t *testing.T) {
	s := newShop(t, declared, "create")
	require.NoError(t, s.send(`data: {a: x, b: x}`, "replace"))
	assert.NoError(t, s.send(`data: {a: x}`, "replace"), "an edited copy may delete keys")
	assert.ErrorContains(t, s.send(declared, "replace"), wipeRefusal)
}

// kubectl then sends {"data":null}.
func TestTakingDataOutOfAManifestCannotWipeTheKeysOfApps(t *testing.T) {
	s := newShop(t, declared+`, data: {seed: x}`, "apply")
	s.patch(v1alpha1.FieldManager, `{data: {k: v}, ledger: {sequence: 1, commits: "", stamps: ""}}`)
	assert.ErrorContains(t, s.send(declared, "apply"), wipeRefusal)

	require.NoError(t, s.send(declared, "apply", "--server-side"), "this is what the refusal advises")
	assert.Equal(t, map[string]string{"k": "v"}, s.get().Data)
}

func TestAManifestCanTakeBackItsOwnKeys(t *testing.T) {
	for _, command := range [][]string{{"apply"}, {"apply", "--server-side"}, {"apply", "--server-side", "--field-manager=any-tool"}, {"apply", "--field-manager=any-tool"}} {
		s := newShop(t, declared+`, data: {a: x, b: x}, binaryData: {c: /w==}`, command...)
		require.NoError(t, s.send(declared, command...), command)
		assert.Zero(t, s.keys(), command)
	}
}

func TestOnlyACommitOrAnApplyOfItsOwnKeysTakesOutAllKeys(t *testing.T) {
	patch := func(text string) func(shop) error {
		return func(s shop) error {
			_, err := s.client.Patch(t.Context(), "shop", types.MergePatchType, toJSON(t, text), metav1.PatchOptions{FieldManager: v1alpha1.FieldManager})
			return err
		}
	}
	replace := func(s shop) error { return s.replace(s.client, "argocd-manager") }
	for _, c := range []struct {
		keys    string
		write   func(shop) error
		refused bool
	}{
		{`data: {a: x, b: x}`, replace, true},
		{`{data: {a: x}, binaryData: {b: /w==}}`, replace, true},
		{`data: {a: x, b: x}`, patch(`data: null`), true},
		{`data: {a: x, b: x}`, patch(`data: {a: null, b: null, c: x}`), true},
		{`{data: {a: x, b: x}, binaryData: {c: /w==}}`, patch(`data: null`), true},
		{`{data: {a: x}, binaryData: {b: /w==, c: /w==}}`, patch(`binaryData: null`), true},
		{`data: {a: x, b: x}`, func(s shop) error { return s.send(`data: {seed: x}`, "replace") }, true},
		{`data: {a: x, b: x, c: x}`, patch(`data: {a: null, b: null}`), false},
		{`data: {a: x, b: x}`, patch(`{data: null, binaryData: {a: /w==, b: /w==}}`), false},
		{`data: {a: x}`, patch(`data: {a: null}`), false},
		{`data: {a: x}`, patch(`data: null`), false},
	} {
		s := newShop(t, declared, "create")
		s.patch(v1alpha1.FieldManager, c.keys)
		if err := c.write(s); c.refused {
			assert.ErrorContains(t, err, wipeRefusal+", and lose 2 keys", c.keys)
			assert.ErrorContains(t, err, "run: kubectl appstate delete -n "+s.namespace+" shop KEY", c.keys)
		} else {
			assert.NoError(t, err, c.keys)
		}
	}
}

func TestTheLibraryDeletesTheLastKeys(t *testing.T) {
	s := newShop(t, declared, "apply")
	s.patch("one", `data: {k1: v}`)
	s.patch("another", `{data: {k2: v}, binaryData: {k3: /w==}}`)
	app := cluster(t).User(t, s.namespace, rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, Verbs: []string{"*"}})
	st, err := store.Open(t.Context(), app, s.namespace, "shop")
	require.NoError(t, err)
	defer st.Close()
	_, err = st.DeletePrefix(t.Context(), "k")
	require.NoError(t, err)
	assert.Zero(t, s.keys())
}

func TestAFullAppStateIsGuardedWithinWhatAPolicyMayCost(t *testing.T) {
	s, keys := newShop(t, declared, "create"), map[string]string{}
	for i := range v1alpha1.MaxKeys {
		keys[fmt.Sprint("key-", i)] = ""
	}
	body, err := json.Marshal(map[string]map[string]string{"data": keys})
	require.NoError(t, err)
	s.patch(v1alpha1.FieldManager, string(body))
	assert.ErrorContains(t, s.replace(s.client, "any-tool"), "lose 10000 keys")
}

func TestAComputedPatchOfTheLastKeyKeepsOneThatWasAddedMeanwhile(t *testing.T) {
	s := newShop(t, `data: {a: x}, binaryData: {c: /w==}`, "create")
	state := s.get()
	difference := client.MergeFrom(state.DeepCopy())
	s.patch("another", `{data: {b: x}, binaryData: {d: /w==}}`)

	delete(state.Data, "a")
	delete(state.BinaryData, "c")
	patch, err := difference.Data(state)
	require.NoError(t, err)
	s.patch(v1alpha1.FieldManager, string(patch))
	assert.Equal(t, map[string]string{"b": "x"}, s.get().Data)
	assert.Equal(t, map[string][]byte{"d": {0xff}}, s.get().BinaryData)
}

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func TestApplyingKeysUnderTheSharedManagerIsWarnedOf(t *testing.T) {
	s := newShop(t, declared, "create")
	var got warnings
	config := rest.CopyConfig(cluster(t).Config)
	config.WarningHandler = &got
	s.client = typed.NewForConfigOrDie(config).AppStates(s.namespace)

	require.NoError(t, s.apply("writer-a", `data: {a: x}`))
	require.NoError(t, s.apply("writer-b", `data: {b: x}`))
	require.NoError(t, s.apply(v1alpha1.FieldManager, declared))
	s.patch(v1alpha1.FieldManager, `data: {c: x}`)
	assert.Equal(t, 3, s.keys(), "writers with names of their own keep each other's keys")
	assert.Empty(t, got)

	require.NoError(t, s.apply(v1alpha1.FieldManager, `data: {d: x}`))
	s.patch(v1alpha1.FieldManager, `data: {e: x}`)
	require.Len(t, got, 1)
	assert.Contains(t, got[0], "a field manager of its own")
}

func TestFluxCannotTakeOverKeysWhoseOwnersTheServerDropped(t *testing.T) {
	s := newShop(t, declared, "apply", "--server-side", "--field-manager=kustomize-controller")
	added, removed := map[string]*string{}, map[string]*string{}
	for i := range 2000 {
		key := fmt.Sprintf("%0400d", i)
		added[key], removed[key] = new(strings.Repeat("v", 170)), nil
	}
	added["kept"] = new("v")
	for _, keys := range []map[string]*string{added, removed} {
		patch, err := json.Marshal(map[string]map[string]*string{"data": keys})
		require.NoError(t, err)
		s.patch(v1alpha1.FieldManager, string(patch))
	}
	// The server tries an apply on its cached copy first, which is too large until the cache has this version.
	cached, err := s.client.Get(t.Context(), "shop", metav1.GetOptions{ResourceVersion: s.get().ResourceVersion})
	require.NoError(t, err)
	require.Empty(t, cached.ManagedFields)

	require.NoError(t, s.apply("kustomize-controller", declared))
	assert.ErrorContains(t, s.rename("before-first-apply", "kustomize-controller", metav1.ManagedFieldsOperationApply), takeoverRefusal)
	assert.NoError(t, s.rename("before-first-apply", v1alpha1.FieldManager, metav1.ManagedFieldsOperationUpdate), "this is what the refusal advises")
	require.NoError(t, s.apply("kustomize-controller", declared))
	assert.Equal(t, map[string]string{"kept": "v"}, s.get().Data)
}

func TestFluxTakesOverWhatKubectlDeclaredButNotKeysThatItPatchedIn(t *testing.T) {
	s := newShop(t, declared+`, data: {seed: x}`, "apply")
	s.patch("kubectl-edit", `spec: {defaults: {size: small}}`)
	s.patch("kubectl-patch", `binaryData: {k: /w==}`)
	assert.NoError(t, s.rename("kubectl-edit", "flux-a", metav1.ManagedFieldsOperationApply))
	assert.NoError(t, s.rename("kubectl-client-side-apply", "flux-b", metav1.ManagedFieldsOperationApply))
	assert.ErrorContains(t, s.rename("kubectl-patch", "flux-c", metav1.ManagedFieldsOperationApply), takeoverRefusal)

	assert.NoError(t, s.apply("writer", `binaryData: {k: /w==}`), "an apply may share a key")
	assert.NoError(t, s.apply("writer", `binaryData: {k: /g==}`), "or take it by writing it")
}
