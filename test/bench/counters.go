package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// A counter is one way of keeping a number beside some other keys.
type counter struct {
	// increments has a function for each independent client.
	increments []func(context.Context) error
	stored     func(context.Context) (string, error)
	// projected waits until the controller has put a count in the ConfigMap.
	projected func(ctx context.Context, count string) error
	close     func()
	// counts is whether stored must equal the number of increments.
	counts bool
}

// site is where counters are made, and what they hold.
type site struct {
	cluster         *testenv.Cluster
	namespace       string
	clients, others int
	// valueBytes is the length of the other keys' values, if it is not 100.
	valueBytes int
	// budget is spec.writeBudget. Zero lifts it, since a ConfigMap has none.
	budget int64
	// packed is whether the keys in folder are.
	packed bool
	types  []v1alpha1.KeyType
}

func (s site) data() map[string]string {
	data := map[string]string{"count": "0"}
	for i := range s.others {
		data[fmt.Sprintf("key-%04d", i)] = strings.Repeat("x", cmp.Or(s.valueBytes, 100))
	}
	return data
}

// dialer makes the clients' connections. They outlive their stores, so they are closed after each
// benchmark, or their buffers would count in the heap of the next.
var dialer = connrotation.NewDialer((&net.Dialer{}).DialContext)

// config has a connection of its own, as another process would.
func (s site) config() *rest.Config {
	config := rest.CopyConfig(s.cluster.Config)
	config.Dial = dialer.DialContext
	return config
}

func (s site) appState(ctx context.Context) (name string, err error) {
	name = "state-" + rand.String(8)
	object := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: s.data()}
	object.Spec.WriteBudget, object.Spec.Types = resource.NewQuantity(s.budget, resource.BinarySI), s.types
	if s.packed {
		object.Spec.Packed = []string{folder}
	}
	object.Spec.Projections = []v1alpha1.Projection{{Name: name, Keys: []string{"count"}}}
	_, err = s.cluster.AppStates.AppStates(s.namespace).Create(ctx, object, metav1.CreateOptions{FieldManager: v1alpha1.FieldManager})
	return name, err
}

func (s site) storedCount(name string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		object, err := s.cluster.AppStates.AppStates(s.namespace).Get(ctx, name, metav1.GetOptions{})
		return object.Data["count"], err
	}
}

// barePuts is the least that any client of an AppState can do: no watch, no
// versions, no commit ids, and a body that is ready but for two numbers.
func (s site) barePuts(ctx context.Context) (*counter, error) {
	name, data := "bare-"+rand.String(8), s.data()
	api := s.cluster.AppStates
	created, err := api.AppStates(s.namespace).Create(ctx, &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	delete(data, "count")
	others, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	version, count := created.ResourceVersion, 0
	var increment func(context.Context) error
	increment = func(ctx context.Context) error {
		count++
		body := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"resourceVersion":%q},"data":{"count":"%d",%s}`,
			v1alpha1.SchemeGroupVersion, v1alpha1.Kind, name, version, count, others[1:])
		reply, err := api.RESTClient().Put().Namespace(s.namespace).Resource("appstates").Name(name).Param("fieldValidation", "Ignore").
			SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Body(body).DoRaw(ctx)
		version = gjson.GetBytes(reply, "metadata.resourceVersion").Str
		if apierrors.IsConflict(err) { // the controller wrote the status
			count--
			reply, err = api.RESTClient().Get().Namespace(s.namespace).Resource("appstates").Name(name).DoRaw(ctx)
			version = gjson.GetBytes(reply, "metadata.resourceVersion").Str
			if err == nil {
				return increment(ctx)
			}
		}
		return err
	}
	return &counter{increments: []func(context.Context) error{increment}, stored: s.storedCount(name), close: func() {}}, nil
}

func (s site) store(ctx context.Context) (*counter, error) {
	name, err := s.appState(ctx)
	if err != nil {
		return nil, err
	}
	c, err := s.storesOf(ctx, name, func(ctx context.Context, st *store.Store, _ int) error {
		_, err := st.Increment(ctx, "count", 1)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.stored, c.projected = s.storedCount(name), func(ctx context.Context, count string) error {
		return wait.PollUntilContextTimeout(ctx, testenv.Poll, testenv.Patience, true, func(ctx context.Context) (bool, error) {
			object, err := s.cluster.Kube.CoreV1().ConfigMaps(s.namespace).Get(ctx, name, metav1.GetOptions{})
			return err == nil && object.Data["count"] == count, nil
		})
	}
	return c, nil
}

// protobuf returns the fastest client that client-go offers.
func (s site) protobuf() (kubernetes.Interface, error) {
	config := s.config()
	config.ContentType = runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}

type configMapWay func(api typedcorev1.ConfigMapInterface, created *corev1.ConfigMap) func(context.Context) error

func onConfigMap(way configMapWay) func(site, context.Context) (*counter, error) {
	return func(s site, ctx context.Context) (*counter, error) { return s.configMap(ctx, way) }
}

func (s site) configMap(ctx context.Context, way configMapWay) (*counter, error) {
	admin := s.cluster.Kube.CoreV1().ConfigMaps(s.namespace)
	created, err := admin.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "plain-"}, Data: s.data()}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	c := &counter{close: func() {}, stored: func(ctx context.Context) (string, error) {
		object, err := admin.Get(ctx, created.Name, metav1.GetOptions{})
		return object.Data["count"], err
	}}
	for range s.clients {
		kube, err := s.protobuf()
		if err != nil {
			return nil, err
		}
		c.increments = append(c.increments, way(kube.CoreV1().ConfigMaps(s.namespace), created))
	}
	return c, nil
}

func updateCount(ctx context.Context, api typedcorev1.ConfigMapInterface, object *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	n, err := strconv.Atoi(object.Data["count"])
	if err != nil {
		return nil, err
	}
	object.Data["count"] = strconv.Itoa(n + 1)
	return api.Update(ctx, object, metav1.UpdateOptions{})
}

// getAndUpdate retries at once until it lands.
func getAndUpdate(api typedcorev1.ConfigMapInterface, created *corev1.ConfigMap) func(context.Context) error {
	return func(ctx context.Context) error {
		for {
			object, err := api.Get(ctx, created.Name, metav1.GetOptions{})
			if err == nil {
				_, err = updateCount(ctx, api, object)
			}
			if !apierrors.IsConflict(err) {
				return err
			}
		}
	}
}

// keptObject is right only while no other client writes.
func keptObject(api typedcorev1.ConfigMapInterface, kept *corev1.ConfigMap) func(context.Context) error {
	var mu sync.Mutex
	return func(ctx context.Context) (err error) {
		mu.Lock()
		defer mu.Unlock()
		kept, err = updateCount(ctx, api, kept)
		return err
	}
}
