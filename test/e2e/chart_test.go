//go:build e2e

package e2e

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// objects returns the documents of a manifest by kind and name.
func objects(t *testing.T, manifest string) map[string]*unstructured.Unstructured {
	t.Helper()
	found := map[string]*unstructured.Unstructured{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return found
		}
		require.NoError(t, err)
		if len(object.Object) > 0 {
			found[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

func controllerOf(t *testing.T, manifest string) (deployment appsv1.Deployment) {
	t.Helper()
	object := objects(t, manifest)["Deployment/appstate-controller"]
	require.NotNil(t, object)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &deployment, true))
	return deployment
}

// withEachHelm runs a test with Helm 3 and with Helm 4 on PATH.
func withEachHelm(t *testing.T, create func(testing.TB) *world, test func(t *testing.T, w *world)) {
	for _, major := range []string{"3", "4"} {
		t.Run("Helm "+major, func(t *testing.T) {
			w := create(t)
			if major == "3" {
				w.shell = w.with("PATH=" + filepath.Dir(*helm3) + ":" + os.Getenv("PATH"))
			}
			require.Regexp(t, `^v`+major, w.run(`helm version --short`))
			w.shell = w.with("MAJOR=" + major)
			test(t, w)
		})
	}
}

func TestChartIsInStepWithConfigDefault(t *testing.T) {
	t.Parallel()
	withEachHelm(t, offline, chartIsInStepWithConfigDefault)
}

func chartIsInStepWithConfigDefault(t *testing.T, w *world) {
	w.run(`helm lint --strict config/chart`)
	assert.Empty(t, w.run(`find config/chart -type l`), "Flux does not follow links")
	lasting := objects(t, w.run(`kubectl kustomize config/crd`))
	// YAML would take this namespace for a number.
	want := objects(t, w.run(`kubectl kustomize config/default | sed 's/namespace: appstate-system/namespace: "123"/'`))
	delete(want, "Namespace/appstate-system")
	// kustomize adds blank lines to folded text, so both sides go through it.
	w.shell = w.with("DIR=" + t.TempDir())
	got := objects(t, w.run(`helm template appstate config/chart --namespace 123 >"$DIR/chart.yaml"
		echo 'resources: [chart.yaml]' >"$DIR/kustomization.yaml"; kubectl kustomize "$DIR"`))
	for name, object := range lasting {
		assert.Subset(t, object.GetAnnotations(), map[string]string{
			"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false", "kustomize.toolkit.fluxcd.io/prune": "disabled",
		}, "%s must outlast an uninstall", name)
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)))
	for name := range want {
		assert.Equal(t, want[name], got[name], name)
	}
}

func TestChartValuesReachThePodAndBadOnesAreRefused(t *testing.T) {
	t.Parallel()
	withEachHelm(t, offline, chartValuesReachThePod)
}

func chartValuesReachThePod(t *testing.T, w *world) {
	deployment := controllerOf(t, w.run(`helm template appstate config/chart -f - <<<'{
		"image": "example.com/a:1", "imagePullPolicy": "Always", "imagePullSecrets": [{"name": "pull"}], "replicas": 2,
		"namespaces": ["a", "b"], "rollout": false, "resources": {"limits": {"memory": "1Gi"}}, "podAnnotations": {"a": "b: c"},
		"nodeSelector": {"d": "1"}, "tolerations": [{"key": "e"}], "affinity": {"nodeAffinity": {}}, "priorityClassName": "high"}'`))
	pod := deployment.Spec.Template.Spec
	assert.EqualValues(t, 2, *deployment.Spec.Replicas)
	assert.Equal(t, map[string]string{"a": "b: c"}, deployment.Spec.Template.Annotations)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, pod.ImagePullSecrets)
	assert.Equal(t, map[string]string{"d": "1"}, pod.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "e"}}, pod.Tolerations)
	assert.Equal(t, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}, pod.Affinity)
	assert.Equal(t, "high", pod.PriorityClassName)
	container := pod.Containers[0]
	assert.Equal(t, "example.com/a:1", container.Image)
	assert.Equal(t, corev1.PullAlways, container.ImagePullPolicy)
	assert.Equal(t, "1Gi", container.Resources.Limits.Memory().String())
	assert.Subset(t, container.Args, []string{"--namespaces=a,b", "--rollout=false"})
	assert.NotContains(t, container.Args, "--refresh=false")
	assert.Nil(t, pod.SecurityContext.RunAsUser, "OpenShift chooses the user")

	var granted []string
	for line := range strings.Lines(w.run(`helm template appstate config/chart -n own --set 'clusterWide=false,namespaces={a,b}' |
		kubectl label --local -f - a=b -o 'jsonpath={.kind} {.metadata.namespace}{"\n"}'`)) {
		granted = append(granted, strings.TrimSpace(line))
	}
	assert.ElementsMatch(t, []string{
		"ServiceAccount own", "Service own", "Deployment own", "Role own", "RoleBinding own", "Role a", "RoleBinding a", "Role b", "RoleBinding b",
	}, granted)

	for name, value := range map[string]string{"rolout": "false", "replicas": "two", "namespaces": "{Not_One}"} {
		_, err := w.with("VALUE="+name+"="+value).try(interrupted, `helm template appstate config/chart --set "$VALUE"`)
		assert.ErrorContains(t, err, name)
	}
}
