// Package reconciling holds what the controllers have in common.
package reconciling

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Options returns a controller's options. Retries back off only to half a minute:
// no event tells of a raised quota or a mended webhook.
func Options() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: 4,
		ReconciliationTimeout:   time.Minute,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 30*time.Second),
	}
}

// NamespaceIsGoing reports whether the server refused to create something because its
// namespace is being deleted. That is no failure, and no retry can succeed.
func NamespaceIsGoing(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// PatchStatus sends a JSON patch of an AppState's status, and returns the new resourceVersion.
// It asks for only the metadata in reply.
func PatchStatus(ctx context.Context, c client.Client, appState client.Object, patch []byte) (string, error) {
	reply := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: appState.GetNamespace(), Name: appState.GetName()}}
	reply.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.Kind))
	if err := c.Status().Patch(ctx, reply, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return "", fmt.Errorf("write status: %w", err)
	}
	return reply.ResourceVersion, nil
}

// Referrers maps an object to those in its namespace that have its name in an index.
func Referrers(cache client.Reader, emptyList client.ObjectList, index string) handler.MapFunc {
	return func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		list := emptyList.DeepCopyObject().(client.ObjectList)
		err := cache.List(ctx, list, client.InNamespace(object.GetNamespace()), client.MatchingFields{index: object.GetName()})
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
				return nil
			})
		}
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot look up who refers to an object", "object", client.ObjectKeyFromObject(object))
		}
		return requests
	}
}

// Memory keeps a T for each object between reconciles. A controller never works on one object twice
// at once, so a T needs a lock of its own only if others use it too, as they do an [Account].
type Memory[T any] struct {
	mutex   sync.Mutex
	entries map[types.NamespacedName]*entry[T]
}

type entry[T any] struct {
	uid   types.UID
	value T
}

// Of returns an object's T. It is zero at first, and again when the UID changes.
func (m *Memory[T]) Of(name types.NamespacedName, uid types.UID) *T {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.entries == nil {
		m.entries = map[types.NamespacedName]*entry[T]{}
	}
	if e := m.entries[name]; e == nil || e.uid != uid {
		m.entries[name] = &entry[T]{uid: uid}
	}
	return &m.entries[name].value
}

// UID returns the UID of the object that is remembered under a name, if any is.
func (m *Memory[T]) UID(name types.NamespacedName) (types.UID, bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if e := m.entries[name]; e != nil {
		return e.uid, true
	}
	return "", false
}

// Forget drops an object's T, if there is one.
func (m *Memory[T]) Forget(name types.NamespacedName) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.entries, name)
}
