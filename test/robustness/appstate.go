//go:build robustness

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/clientset/versioned"
	appstatev1 "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/test/robustness/cluster"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// appState is a round's AppState and its ConfigMap, as their operator handles them.
type appState struct {
	name string
	settings
	states     appstatev1.AppStateInterface
	configMaps corev1.ConfigMapInterface

	uid types.UID
}

func newAppState(config *rest.Config, name string, s settings) (*appState, error) {
	clientset, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	core, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &appState{
		name: name, settings: s, states: clientset.AppStateV1alpha1().AppStates(cluster.Namespace), configMaps: core.ConfigMaps(cluster.Namespace),
	}, nil
}

func (a *appState) create(ctx context.Context) error {
	spec := v1alpha1.AppStateSpec{
		Defaults:    map[string]string{},
		Projections: []v1alpha1.Projection{{Name: a.name, Keys: []string{history.KeyPrefix + "*"}}},
	}
	if !a.budget {
		spec.WriteBudget = &resource.Quantity{}
	}
	if a.packing == somePrefixes {
		spec.Packed = []string{history.PackedPrefix, history.BallastPrefix}
	}
	for group := range history.Groups {
		if history.HasDefault(group) {
			spec.Defaults[history.Key(group, history.B)] = history.Default
		}
		if a.uid != "" {
			spec.Defaults[history.Key(group, history.Counter)] = strconv.Itoa(history.Recreated)
		}
	}
	return cluster.Await(ctx, "the AppState to be created", func(ctx context.Context) error {
		created, err := a.states.Create(ctx, &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: a.name}, Spec: spec}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			created, err = a.states.Get(ctx, a.name, metav1.GetOptions{})
		}
		if err == nil {
			a.uid = created.UID
		}
		return err
	})
}

// recreate deletes the AppState, and creates it again when meanwhile has returned.
func (a *appState) recreate(ctx context.Context, meanwhile func()) error {
	if err := cluster.Await(ctx, "the AppState to be deleted", func(ctx context.Context) error {
		return ctrlclient.IgnoreNotFound(a.states.Delete(ctx, a.name, *metav1.NewPreconditionDeleteOptions(string(a.uid))))
	}); err != nil {
		return err
	}
	meanwhile()
	if err := a.create(ctx); err != nil {
		return err
	}
	return cluster.Await(ctx, "the old ConfigMap to be deleted", func(ctx context.Context) error {
		_, err := a.projected(ctx)
		return ctrlclient.IgnoreNotFound(err)
	})
}

// projected returns the ConfigMap's data. It deletes one whose owner is gone, since this
// cluster has no garbage collector.
func (a *appState) projected(ctx context.Context) (map[string]string, error) {
	configMap, err := a.configMaps.Get(ctx, a.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if metav1.GetControllerOf(configMap).UID != a.uid {
		return nil, a.configMaps.Delete(ctx, a.name, *metav1.NewPreconditionDeleteOptions(string(configMap.UID)))
	}
	return configMap.Data, nil
}

func (a *appState) isLed(ctx context.Context) error {
	state, err := a.states.Get(ctx, a.name, metav1.GetOptions{})
	if err == nil && (state.Leader == nil || state.Leader.Holder == "") {
		return errors.New("no one leads")
	}
	return err
}

// hasPacked fails while folders that should pack themselves have not.
func (a *appState) hasPacked(ctx context.Context) error {
	if a.packing != folders {
		return nil
	}
	state, err := a.states.Get(ctx, a.name, metav1.GetOptions{})
	if err == nil && !state.Status.FoldersPacked {
		return errors.New("the folders have not packed themselves")
	}
	return err
}

func (a *appState) writeLastKey(ctx context.Context) error {
	return cluster.Await(ctx, "the last write", func(ctx context.Context) error {
		_, err := a.states.Patch(ctx, a.name, types.MergePatchType, fmt.Appendf(nil, `{"data":{%q:"true"}}`, history.EndKey), metav1.PatchOptions{})
		return err
	})
}

func (a *appState) awaitLastKey(ctx context.Context) error {
	return cluster.Await(ctx, "the last write to be projected", func(ctx context.Context) error {
		data, err := a.projected(ctx)
		if err == nil && data[history.EndKey] == "" {
			return errors.New("the ConfigMap lacks it")
		}
		return err
	})
}
