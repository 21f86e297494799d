package store_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var (
	cluster = testenv.Shared

	puts  = faults.Calls(http.MethodPut, "appstates")
	reads = faults.Calls(http.MethodGet, "appstates")
)

func TestMain(m *testing.M) { testenv.Main(m) }

// shop is an AppState of that name on the real API server.
type shop struct {
	t         *testing.T
	namespace string
	outside   typed.AppStateInterface
}

// noShop has only the namespace.
func noShop(t *testing.T) *shop {
	namespace := cluster(t).Namespace(t)
	return &shop{t: t, namespace: namespace, outside: cluster(t).AppStates.AppStates(namespace)}
}

func newShop(t *testing.T) *shop {
	s := noShop(t)
	s.create(v1alpha1.AppState{})
	return s
}

func (s *shop) create(object v1alpha1.AppState) {
	s.t.Helper()
	object.Name = "shop"
	_, err := s.outside.Create(s.t.Context(), &object, metav1.CreateOptions{})
	require.NoError(s.t, err)
}

func (s *shop) remove() {
	s.t.Helper()
	require.NoError(s.t, s.outside.Delete(s.t.Context(), "shop", metav1.DeleteOptions{}))
}

func (s *shop) stored() *v1alpha1.AppState {
	s.t.Helper()
	object, err := s.outside.Get(s.t.Context(), "shop", metav1.GetOptions{})
	require.NoError(s.t, err)
	return object
}

func (s *shop) patch(patch string) {
	s.t.Helper()
	_, err := s.outside.Patch(s.t.Context(), "shop", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(s.t, err)
}

func (s *shop) kubectl(stdin string, args ...string) {
	s.t.Helper()
	_, err := cluster(s.t).Kubectl(s.t.Context(), stdin, append(args, "-n", s.namespace)...)
	require.NoError(s.t, err)
}

func (s *shop) openWith(config *rest.Config, opts ...store.Option) *store.Store {
	s.t.Helper()
	st, err := store.Open(s.t.Context(), config, s.namespace, "shop", opts...)
	require.NoError(s.t, err)
	s.t.Cleanup(st.Close)
	return st
}

func (s *shop) open(opts ...store.Option) *store.Store {
	return s.openWith(cluster(s.t).Config, opts...)
}

// openLinked returns once the store watches.
func (s *shop) openLinked(opts ...store.Option) (*store.Store, *faults.Link) {
	s.t.Helper()
	link := &faults.Link{}
	st := s.openWith(link.Config(cluster(s.t).Config), opts...)
	eventually(s.t, func() bool { return link.OpenWatches() == 1 })
	return st, link
}

// openBlind returns a store that learns of other writers only by asking.
func (s *shop) openBlind() (*store.Store, *faults.Link) {
	s.t.Helper()
	st, link := s.openLinked(store.WithResync(time.Hour))
	link.StallWatches()
	return st, link
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testenv.Patience, testenv.Poll)
}

// patient bounds a call that would otherwise retry for ever.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

func put(t *testing.T, st store.Client, key, value string, opts ...store.PutOption) store.Version {
	t.Helper()
	version, err := st.Put(patient(t), key, []byte(value), opts...)
	require.NoError(t, err)
	return version
}

func get(t *testing.T, st store.Client, key string) store.Entry {
	t.Helper()
	entry, err := st.Get(patient(t), key)
	require.NoError(t, err)
	return entry
}

func value(t *testing.T, st store.Client, key string) string {
	t.Helper()
	return string(get(t, st, key).Value)
}

func errOf[T any](_ T, err error) error { return err }

func contents(entries []store.Entry) map[string]string {
	values := map[string]string{}
	for _, entry := range entries {
		values[entry.Key] = string(entry.Value)
	}
	return values
}

// async returns the channel on which fn's error arrives.
func async(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}
