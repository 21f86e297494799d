package projector

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/content"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m) }

func TestOnlyAPassThatWroteAndHadFallenBehindDelaysTheNext(t *testing.T) {
	synctest.Test(t, testRest)
}

func testRest(t *testing.T) {
	var r tracker
	pass := func(generation int64, wrote bool, took time.Duration) time.Duration {
		time.Sleep(time.Minute)
		r.restIfBehind(generation, wrote, time.Now().Add(-took))
		return max(0, time.Until(r.pace.RestUntil()))
	}
	assert.Zero(t, pass(7, true, time.Millisecond), "the first")
	assert.Zero(t, pass(8, true, time.Millisecond), "in step")
	assert.Zero(t, pass(20, false, time.Millisecond), "keys that nothing selects")
	assert.Equal(t, 4*time.Millisecond, pass(22, true, time.Millisecond))
	assert.Equal(t, 10*time.Millisecond, pass(27, true, time.Millisecond))
	assert.Equal(t, 100*time.Millisecond, pass(30, true, time.Second))
	assert.Zero(t, pass(31, true, time.Millisecond), "in step again")
	assert.Zero(t, pass(25, false, time.Millisecond), "a cache that lags behind a live read")
	assert.Zero(t, pass(32, true, time.Millisecond), "still in step")
}

// stuckCache has one copy of an AppState for ever, and lists nothing.
type stuckCache struct {
	client.Client
	state *stored.AppState
}

func (c stuckCache) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if state, ok := object.(*stored.AppState); ok {
		*state = *c.state
		return nil
	}
	return c.Client.Get(ctx, key, object, options...)
}

func (stuckCache) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func TestAWriteFromTheLiveCopyDelaysTheNextPass(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	require.NoError(t, stored.AddToScheme(scheme))
	live, err := client.New(cluster(t).Config, client.Options{Scheme: scheme})
	require.NoError(t, err)
	state := &v1alpha1.AppState{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster(t).Namespace(t), Name: "busy"},
		Spec:       v1alpha1.AppStateSpec{Projections: []v1alpha1.Projection{{Name: "busy", Keys: []string{"*"}}}},
	}
	states := cluster(t).AppStates.AppStates(state.Namespace)
	state, err = states.Create(t.Context(), state, metav1.CreateOptions{})
	require.NoError(t, err)
	name := client.ObjectKeyFromObject(state)
	first := &stored.AppState{}
	require.NoError(t, live.Get(t.Context(), name, first))
	blocks, err := content.NewCache(cluster(t).Config, content.MaxBytes)
	require.NoError(t, err)
	r := &reconciler{client: stuckCache{live, first}, live: live, blocks: blocks, recorder: &events.FakeRecorder{}, accounts: &reconciling.Memory[reconciling.Account]{}}

	// restsUntil commits the values, reconciles once, and returns the end of the delay.
	restsUntil := func(values ...string) time.Time {
		for _, value := range values {
			_, err := states.Patch(t.Context(), state.Name, types.MergePatchType, []byte(`{"data":{"k":"`+value+`"}}`), metav1.PatchOptions{})
			require.NoError(t, err)
		}
		_, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: name})
		require.NoError(t, err)
		var projected corev1.ConfigMap
		require.NoError(t, live.Get(t.Context(), name, &projected))
		require.Equal(t, values[len(values)-1], projected.Data["k"])
		return r.trackers.Of(name, state.UID).pace.RestUntil()
	}
	assert.Zero(t, restsUntil("a"))
	assert.Zero(t, restsUntil("b"), "in step")
	assert.NotZero(t, restsUntil("c", "d", "e"))
}
