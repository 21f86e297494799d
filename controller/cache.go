package controller

import (
	"context"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/stored"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/revision"
)

// pageSize keeps a page of the largest objects under 50 MiB.
const pageSize = 32

// cacheOptions has the server send only what is labelled for this controller.
// Reads share their maps and slices with the cache: copy an object to change it.
// A cached ConfigMap is a summary, with the digests of its values.
func cacheOptions(namespaces []string) (cache.Options, error) {
	owned, err := labels.Parse(v1alpha1.LabelOwner)
	if err != nil {
		return cache.Options{}, err
	}
	strip := cache.TransformStripManagedFields()
	optedIn := func(label string) cache.ByObject {
		return cache.ByObject{Label: labels.SelectorFromSet(labels.Set{label: "true"}), Transform: strip}
	}
	o := cache.Options{
		ReaderFailOnMissingInformer:  true,
		DefaultUnsafeDisableDeepCopy: new(true),
		NewInformer:                  newInformer,
		ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}:   {Label: owned, Transform: summarize},
			&corev1.Pod{}:         optedIn(v1alpha1.LabelRefresh),
			&appsv1.Deployment{}:  optedIn(v1alpha1.LabelRollout),
			&appsv1.StatefulSet{}: optedIn(v1alpha1.LabelRollout),
			&appsv1.DaemonSet{}:   optedIn(v1alpha1.LabelRollout),
		},
	}
	if len(namespaces) > 0 {
		o.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			o.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	return o, nil
}

// summarize is the cache's transform for ConfigMaps.
func summarize(object any) (any, error) {
	if configMap, ok := object.(*corev1.ConfigMap); ok && !projection.IsSummary(configMap) {
		configMap.ManagedFields = nil
		if strings.HasSuffix(configMap.Name, revision.ConfigMapName("")) {
			// Of a history, only the version is read from the cache.
			*configMap = corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: configMap.Namespace, Name: configMap.Name, ResourceVersion: configMap.ResourceVersion}}
			return object, nil
		}
		projection.Summarize(configMap)
	}
	return object, nil
}

func newInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	switch kind.(type) {
	case *stored.AppState, *corev1.ConfigMap:
		source = inPages(toolscache.ToListerWatcherWithContext(source))
	}
	return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
}

// inPages lists a page at a time. Where the server cannot stream a list, an informer would
// ask for it in one reply, and hold that reply and all its decoded objects at once.
func inPages(source toolscache.ListerWatcherWithContext) toolscache.ListerWatcher {
	pages := &pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := source.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			_, err := summarize(item)
			return err
		})
	}}
	return &toolscache.ListWatch{
		WatchFuncWithContext: source.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The server ignores the limit at resourceVersion 0. The latest is never too old.
			options.Limit, options.ResourceVersion, options.ResourceVersionMatch = 0, "", ""
			list, _, err := pages.ListWithAlloc(ctx, options)
			return list, err
		},
	}
}
