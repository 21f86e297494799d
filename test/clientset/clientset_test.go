// Package clientset_test tests the generated clients.
package clientset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	apply "github.com/appstate-dev/appstate/client/applyconfiguration/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/clientset/versioned"
	"github.com/appstate-dev/appstate/client/clientset/versioned/fake"
	"github.com/appstate-dev/appstate/client/informers"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m) }

func TestInformerFollowsWritesOfTheClientset(t *testing.T) {
	ctx, namespace := t.Context(), cluster(t).Namespace(t)
	client := cluster(t).AppStates.AppStates(namespace)
	factory := informers.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(cluster(t).Config), 0, informers.WithNamespace(namespace))
	lister := factory.AppState().V1alpha1().AppStates().Lister().AppStates(namespace)
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	sees := func(want string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			object, err := lister.Get("shop")
			require.NoError(c, err)
			value, _, err := object.Value("mode")
			require.NoError(c, err)
			assert.Equal(c, want, string(value))
		}, testenv.Patience, testenv.Poll)
	}

	object, err := client.Apply(ctx,
		apply.AppState("shop", namespace).WithSpec(apply.AppStateSpec().WithDefaults(map[string]string{"mode": "blue"})),
		metav1.ApplyOptions{FieldManager: "git"})
	require.NoError(t, err)
	sees("blue")

	object.Data["mode"] = "green"
	_, err = client.Update(ctx, object, metav1.UpdateOptions{FieldManager: v1alpha1.FieldManager})
	require.NoError(t, err)
	sees("green")

	require.NoError(t, client.Delete(ctx, "shop", metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		_, err := lister.Get("shop")
		return apierrors.IsNotFound(err)
	}, testenv.Patience, testenv.Poll)
}

func TestFakeClientsetStoresObjects(t *testing.T) {
	client := fake.NewClientset().AppStateV1alpha1().AppStates("default")
	_, err := client.Create(t.Context(),
		&v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Data: map[string]string{"k": "v"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	object, err := client.Get(t.Context(), "shop", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "v", object.Data["k"])
}
