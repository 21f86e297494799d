// Package objects reads and writes whole Kubernetes objects for the plugin. The store
// shows only an AppState's keys, and some commands need its spec, its status or its ConfigMaps.
package objects

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/jsonpatch"
	"github.com/appstate-dev/appstate/internal/kube"
)

// Client makes requests in one namespace.
type Client struct {
	Namespace string
	Config    *rest.Config
	// AppStates is untyped, so that fields which this build does not know survive.
	AppStates dynamic.ResourceInterface
	Core      corev1client.CoreV1Interface
	Apps      appsv1client.AppsV1Interface
}

// New returns a client. It makes no request.
func New(config *rest.Config, namespace string) (*Client, error) {
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	apps, err := appsv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{Namespace: namespace, Config: config, AppStates: untyped.Resource(kube.AppStates).Namespace(namespace), Core: core, Apps: apps}, nil
}

// Fail names the operation and the AppState in the error of a request about it.
func (c *Client) Fail(operation, name string, err error) error {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		if details := status.ErrStatus.Details; details == nil || details.Name == "" {
			err = kube.ErrNoCRD
		} else if details.Group == v1alpha1.GroupName {
			err = store.ErrNoAppState
		}
	}
	return fmt.Errorf("%s appstate %s/%s: %w", operation, c.Namespace, name, err)
}

// GetUntyped reads an AppState with all its fields.
func (c *Client) GetUntyped(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	object, err := c.AppStates.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, c.Fail("read", name, err)
	}
	return object, nil
}

// Get reads an AppState with the fields that this build knows.
func (c *Client) Get(ctx context.Context, name string) (*v1alpha1.AppState, error) {
	object, err := c.GetUntyped(ctx, name)
	if err != nil {
		return nil, err
	}
	return Typed(object)
}

// Typed converts an AppState to its Go type.
func Typed(object *unstructured.Unstructured) (*v1alpha1.AppState, error) {
	state := &v1alpha1.AppState{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, state); err != nil {
		return nil, fmt.Errorf("decode appstate %s/%s: %w", object.GetNamespace(), object.GetName(), err)
	}
	return state, nil
}

func dryRunOption(dryRun bool) []string {
	if dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// PatchOptions returns the options of a patch by the plugin.
func PatchOptions(dryRun bool) metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: v1alpha1.FieldManager, DryRun: dryRunOption(dryRun)}
}

// Create creates an AppState from its JSON. Validation is strict, since a CRD that is
// older than the object would drop fields silently.
func (c *Client) Create(ctx context.Context, body []byte, dryRun bool) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	options := metav1.CreateOptions{FieldManager: v1alpha1.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRunOption(dryRun)}
	var created *unstructured.Unstructured
	err := kube.PastQuota(ctx, func() (err error) {
		created, err = c.AppStates.Create(ctx, object, options)
		return err
	})
	return created, err
}

// Patch applies a JSON patch to the AppState with this UID, and to no later one of its name.
func (c *Client) Patch(ctx context.Context, name string, uid types.UID, operations ...jsonpatch.Operation) error {
	return c.patch(ctx, name, jsonpatch.For(uid, operations...), PatchOptions(false))
}

// PatchStrictly is Patch, but fails if the cluster's CRD would drop a field.
func (c *Client) PatchStrictly(ctx context.Context, name string, uid types.UID, dryRun bool, operations ...jsonpatch.Operation) error {
	options := PatchOptions(dryRun)
	options.FieldValidation = metav1.FieldValidationStrict
	return c.patch(ctx, name, jsonpatch.For(uid, operations...), options)
}

func (c *Client) patch(ctx context.Context, name string, body []byte, options metav1.PatchOptions) error {
	if _, err := c.AppStates.Patch(ctx, name, types.JSONPatchType, body, options); err != nil {
		return c.Fail("patch", name, err)
	}
	return nil
}

// Names lists the AppStates of a namespace, and fetches only their metadata.
func Names(ctx context.Context, config *rest.Config, namespace string) (names []string, _ error) {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(kube.AppStates).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the AppStates in %s: %w", namespace, err)
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, nil
}
