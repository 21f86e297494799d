package v1alpha1_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func TestOnlyThoseWhoMayUpdateAnAppStateWriteItsSegments(t *testing.T) {
	const refusal = "only those who may update the AppState shop.eu may"
	namespace := cluster(t).Namespace(t)
	// Each of these may do anything to segments, as far as RBAC goes.
	user := func(verb, appState string) dynamic.ResourceInterface {
		config := cluster(t).User(t, namespace,
			rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstates"}, ResourceNames: []string{appState}, Verbs: []string{verb}},
			rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupName}, Resources: []string{"appstatesegments"}, Verbs: []string{"*"}})
		return dynamic.NewForConfigOrDie(config).Resource(v1alpha1.SchemeGroupVersion.WithResource("appstatesegments")).Namespace(namespace)
	}
	create := func(as dynamic.ResourceInterface, name string) error {
		_, err := as.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": v1alpha1.SchemeGroupVersion.String(), "kind": "AppStateSegment", "metadata": map[string]any{"name": name}, "data": "AAAA",
		}}, metav1.CreateOptions{})
		return err
	}
	patch := func(as dynamic.ResourceInterface, text string) error {
		_, err := as.Patch(t.Context(), "shop.eu.a-0", types.MergePatchType, toJSON(t, text), metav1.PatchOptions{})
		return err
	}
	app, remover := user("update", "shop.eu"), user("delete", "shop.eu")
	require.NoError(t, create(app, "shop.eu.a-0"))
	require.NoError(t, create(app, "shop.eu.a-1"))

	for _, stranger := range []dynamic.ResourceInterface{user("update", "shop"), user("get", "shop.eu")} {
		assert.ErrorContains(t, create(stranger, "shop.eu.b-0"), refusal)
		assert.ErrorContains(t, patch(stranger, `metadata: {finalizers: [a/b]}`), refusal)
		assert.ErrorContains(t, stranger.Delete(t.Context(), "shop.eu.a-0", metav1.DeleteOptions{}), refusal)
		assert.ErrorContains(t, stranger.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), refusal)
	}
	assert.NoError(t, patch(app, `metadata: {labels: {a: b}}`))
	assert.ErrorContains(t, patch(app, `data: BBBB`), "never changes")
	assert.NoError(t, patch(user("patch", "shop.eu"), `{}`), "the storage version migrator may only patch")
	assert.NoError(t, app.Delete(t.Context(), "shop.eu.a-0", metav1.DeleteOptions{Preconditions: &metav1.Preconditions{}}))

	// The garbage collector may delete, but not update.
	assert.ErrorContains(t, create(remover, "shop.eu.b-0"), refusal)
	last, err := remover.Get(t.Context(), "shop.eu.a-1", metav1.GetOptions{})
	require.NoError(t, err)
	assert.NoError(t, remover.Delete(t.Context(), last.GetName(), *metav1.NewPreconditionDeleteOptions(string(last.GetUID()))))
}

func TestTheBuiltInRolesReachEveryKind(t *testing.T) {
	resources, err := cluster(t).Kube.Discovery().ServerResourcesForGroupVersion(v1alpha1.SchemeGroupVersion.String())
	require.NoError(t, err)
	verbs := func(name, resource string) (verbs []string) {
		role, err := cluster(t).Kube.RbacV1().ClusterRoles().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		for _, rule := range role.Rules {
			if slices.Contains(rule.Resources, resource) {
				verbs = append(verbs, rule.Verbs...)
			}
		}
		return verbs
	}
	require.Greater(t, len(resources.APIResources), 2)
	for _, resource := range resources.APIResources {
		if !strings.Contains(resource.Name, "/") {
			assert.ElementsMatch(t, []string{"get", "list", "watch"}, verbs("appstate-view", resource.Name), resource.Name)
			assert.Subset(t, verbs("appstate-edit", resource.Name), []string{"get", "list", "watch", "create", "update", "patch", "delete"}, resource.Name)
		}
	}
}
