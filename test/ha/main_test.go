// Package ha_test tests client/ha. It is in this module since it needs an S3 server.
package ha_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob/fileblob"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/ha"
	"github.com/appstate-dev/appstate/client/ha/cloudblob"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const (
	root  = ".appstate/ha/"
	trash = root + "trash/"
	// These are the keys of the job that a leader's handles and checkpoints belong to.
	handleKeys     = root + "jobs/job/handles/"
	checkpointKeys = root + "jobs/job/checkpoints/"
)

var (
	cluster = testenv.Shared

	commits   = faults.Calls(http.MethodPut, "appstates")
	errOutage = errors.New("the storage is down")
)

func TestMain(m *testing.M) { testenv.Main(m) }

// shop is an AppState of that name on the real API server, and its blobs.
type shop struct {
	t         *testing.T
	namespace string
	api       typed.AppStateInterface
	blobs     ha.Blobs
}

func newShop(t *testing.T) *shop {
	s := emptyShop(t, openFiles(t, t.TempDir()))
	s.create(&v1alpha1.AppState{})
	return s
}

// emptyShop has no AppState yet.
func emptyShop(t *testing.T, blobs ha.Blobs) *shop {
	namespace := cluster(t).Namespace(t)
	return &shop{t: t, namespace: namespace, api: cluster(t).AppStates.AppStates(namespace), blobs: blobs}
}

func openFiles(t *testing.T, dir string) ha.Blobs {
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, bucket.Close()) })
	return cloudblob.New(bucket)
}

// create makes the AppState from a backup.
func (s *shop) create(backup *v1alpha1.AppState) {
	s.t.Helper()
	object := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Data: backup.Data}
	_, err := s.api.Create(s.t.Context(), object, metav1.CreateOptions{})
	require.NoError(s.t, err)
}

func (s *shop) stored() *v1alpha1.AppState {
	s.t.Helper()
	object, err := s.api.Get(s.t.Context(), "shop", metav1.GetOptions{})
	require.NoError(s.t, err)
	return object
}

// edit changes the AppState as an outside writer does.
func (s *shop) edit(change func(*v1alpha1.AppState)) {
	s.t.Helper()
	require.NoError(s.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object := s.stored()
		if object.Data == nil {
			object.Data = map[string]string{}
		}
		change(object)
		return errOf(s.api.Update(s.t.Context(), object, metav1.UpdateOptions{}))
	}))
}

func (s *shop) set(key, value string) {
	s.t.Helper()
	s.edit(func(object *v1alpha1.AppState) { object.Data[key] = value })
}

func (s *shop) keys(prefix string) (keys []string) {
	s.t.Helper()
	for key := range s.stored().Data {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// directory starts the names of this AppState's blobs.
func (s *shop) directory() string {
	return "appstate-ha/v1/" + s.namespace + "/shop/" + string(s.stored().UID) + "/"
}

func (s *shop) plant(name, content string) string {
	s.t.Helper()
	require.NoError(s.t, s.blobs.Put(s.t.Context(), name, text(content)))
	return name
}

// holds requires that the storage has just these blobs.
func (s *shop) holds(want ...string) {
	s.t.Helper()
	var names []string
	for name, err := range s.blobs.List(s.t.Context(), "") {
		require.NoError(s.t, err)
		names = append(names, name)
	}
	require.ElementsMatch(s.t, want, names)
}

// leader is a process in its term, behind a network and a storage client of its own.
// It never renews and its watch is stalled, so it learns of its successor only by asking.
type leader struct {
	*shop
	st          *store.Store
	term        *election.Term
	link        *faults.Link
	client      *hooked
	handles     *ha.Handles
	checkpoints *ha.Checkpoints
	counter     *ha.Counter
}

// lead starts the next term, as if the last leader had frozen for longer than its lease.
func (s *shop) lead() *leader {
	t := s.t
	t.Helper()
	if s.stored().Leader != nil {
		s.edit(func(object *v1alpha1.AppState) { object.Leader.Holder = "" })
	}
	leases := cluster(s.t).Kube.CoordinationV1().Leases(s.namespace)
	if lease, err := leases.Get(t.Context(), "shop.appstate.dev", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		require.NoError(t, err)
		fence, err := store.ParseFence(lease.Annotations["appstate.dev/fence"])
		require.NoError(t, err)
		release := fmt.Appendf(nil, `{"metadata":{"annotations":{"appstate.dev/released":%q}}}`, fence.Nonce)
		require.NoError(t, errOf(leases.Patch(t.Context(), lease.Name, types.MergePatchType, release, metav1.PatchOptions{})))
	}

	l := &leader{shop: s, link: &faults.Link{}, client: &hooked{Blobs: s.blobs}}
	var err error
	l.st, err = store.Open(t.Context(), l.link.Config(cluster(s.t).Config), s.namespace, "shop", store.WithResync(time.Hour))
	require.NoError(t, err)
	t.Cleanup(l.st.Close)
	terms := make(chan *election.Term, 1)
	ended := background(func() error {
		return election.Try(t.Context(), l.st, election.Config{LeaseDuration: 24 * time.Hour}, func(ctx context.Context, term *election.Term) error {
			terms <- term
			<-ctx.Done()
			return nil
		})
	})
	t.Cleanup(func() { _ = receive(t, ended) })
	l.term = receive(t, terms)
	require.Eventually(t, func() bool { return l.link.OpenWatches() == 1 }, testenv.Patience, testenv.Poll)
	l.link.StallWatches()
	l.handles = ha.NewHandles(l.term, l.client, "job")
	l.checkpoints = ha.NewCheckpoints(l.term, l.client, "job")
	l.counter = ha.NewCounter(l.term)
	return l
}

func (l *leader) add(name, content string) ha.Handle {
	l.t.Helper()
	handle, err := l.handles.Add(l.t.Context(), name, text(content))
	require.NoError(l.t, err)
	return handle
}

func (l *leader) read(name string) string {
	l.t.Helper()
	handle, err := l.handles.Get(l.t.Context(), name)
	require.NoError(l.t, err)
	return contentOf(l.t, handle.Payload)
}

func (l *leader) checkpoint(content string) ha.Checkpoint {
	l.t.Helper()
	id, err := l.counter.Next(l.t.Context())
	require.NoError(l.t, err)
	checkpoint, err := l.checkpoints.Add(l.t.Context(), id, text(content))
	require.NoError(l.t, err)
	return checkpoint
}

func (l *leader) latest() string {
	l.t.Helper()
	checkpoint, err := l.checkpoints.Latest(l.t.Context())
	require.NoError(l.t, err)
	return contentOf(l.t, checkpoint.Payload)
}

func (l *leader) collect() int {
	l.t.Helper()
	n, err := ha.Collect(l.t.Context(), l.term, l.client)
	require.NoError(l.t, err)
	return n
}

// hooked is storage whose calls a test can stop or fail. A call that has been
// stopped goes on whatever became of its context, as it would after a freeze.
type hooked struct {
	ha.Blobs
	hooks sync.Map
}

// The moments at which a hook can run.
const (
	afterPut     = "put"
	beforeOpen   = "open"
	beforeDelete = "delete"
	beforeList   = "list"
)

func (h *hooked) on(moment string, hook func() error) { h.hooks.Store(moment, hook) }

func (h *hooked) heal() { h.hooks.Clear() }

func (h *hooked) fail(moment string) { h.on(moment, func() error { return errOutage }) }

// once runs meanwhile, on the caller's goroutine, the next time that the moment comes.
func (h *hooked) once(moment string, meanwhile func()) {
	h.on(moment, func() error {
		h.hooks.Delete(moment)
		meanwhile()
		return nil
	})
}

func (h *hooked) at(moment string) error {
	if hook, ok := h.hooks.Load(moment); ok {
		return hook.(func() error)()
	}
	return nil
}

func (h *hooked) Put(ctx context.Context, name string, payload io.Reader) error {
	return errors.Join(h.Blobs.Put(ctx, name, payload), h.at(afterPut))
}

func (h *hooked) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := h.at(beforeOpen); err != nil {
		return nil, err
	}
	return h.Blobs.Open(ctx, name)
}

func (h *hooked) Delete(ctx context.Context, name string) error {
	if err := h.at(beforeDelete); err != nil {
		return err
	}
	return h.Blobs.Delete(context.WithoutCancel(ctx), name)
}

func (h *hooked) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	if err := h.at(beforeList); err != nil {
		return func(yield func(string, error) bool) { yield("", err) }
	}
	return h.Blobs.List(ctx, prefix)
}

func text(content string) io.Reader { return strings.NewReader(content) }

func readAll(ctx context.Context, payload ha.Payload) (string, error) {
	reader, err := payload.Open(ctx)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	content, err := io.ReadAll(reader)
	return string(content), err
}

func contentOf(t *testing.T, payload ha.Payload) string {
	t.Helper()
	content, err := readAll(t.Context(), payload)
	require.NoError(t, err)
	return content
}

func background(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}

func receive[T any](t *testing.T, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(testenv.Patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }
