//go:build e2e

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// namespaceLabel marks the namespaces that the tests made.
const namespaceLabel = "e2e.appstate.dev/namespace"

// A world is one test's shell. One from newWorld also has a namespace.
type world struct {
	shell
	t         testing.TB
	namespace string
	config    *rest.Config
	kube      kubernetes.Interface
}

// offline returns a world that reaches no cluster.
func offline(t testing.TB) *world {
	return &world{t: t, shell: newShell(os.DevNull)}
}

// newWorld makes a namespace at the restricted Pod Security level the shell's default.
func newWorld(t testing.TB) *world {
	file, err := clientcmd.LoadFromFile(*kubeconfig)
	require.NoError(t, err)
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	require.NoError(t, err)
	config.QPS = -1
	kube, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	namespace, err := kube.CoreV1().Namespaces().Create(interrupted, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "appstate-e2e-",
		Labels:       map[string]string{namespaceLabel: "true", "pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)

	file.Contexts[file.CurrentContext].Namespace = namespace.Name
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*file, path))
	w := &world{t: t, shell: newShell(path).with("NAMESPACE=" + namespace.Name), namespace: namespace.Name, config: config, kube: kube}
	t.Cleanup(func() {
		if t.Failed() {
			w.explain()
		}
		require.NoError(t, client.IgnoreNotFound(kube.CoreV1().Namespaces().Delete(context.Background(), w.namespace, metav1.DeleteOptions{})))
	})
	// Pods are refused until this exists.
	w.await(`kubectl get serviceaccount default -o name`, "serviceaccount/default")
	return w
}

// installed returns a world beside the controller of config/default, for a parallel test.
func installed(t *testing.T) *world {
	t.Parallel()
	install(t)
	return newWorld(t)
}

func (w *world) explain() {
	report, err := w.try(interrupted, `exec 2>&1; set +e
		kubectl get pods,events; kubectl get appstates -o yaml
		for pod in $(kubectl get pods -o name); do kubectl logs "$pod" --all-containers --prefix --tail 10; done
		kubectl -n appstate-system get pods,events
		kubectl -n appstate-system logs deployment/appstate-controller --tail 20; true`)
	w.t.Log(report, err)
}

// run fails the test if a script fails, and returns its output.
func (w *world) run(script string) string {
	w.t.Helper()
	output, err := w.try(interrupted, script)
	require.NoError(w.t, err)
	return output
}

// await repeats a script until a regular expression matches the whole of its output.
func (w *world) await(script, pattern string) string {
	w.t.Helper()
	want := regexp.MustCompile(`^(?:` + pattern + `)$`)
	var output string
	var last error
	// Only the pauses are cut short, so that the last attempt's outcome is worth reporting.
	err := wait.PollUntilContextTimeout(interrupted, poll, patience/2, true, func(context.Context) (bool, error) {
		output, last = w.try(interrupted, script)
		return last == nil && want.MatchString(output), nil
	})
	require.NoError(w.t, err, "%s\nshould print %q, but printed %q with the error %v", script, pattern, output, last)
	return output
}

func (w *world) apply(manifest string) {
	w.t.Helper()
	_, err := w.with("MANIFEST="+manifest).try(interrupted, `kubectl apply -f - <<<"$MANIFEST"`)
	require.NoError(w.t, err)
}

// appState returns a manifest. The spec is YAML in flow style.
func appState(name, spec string) string {
	return "apiVersion: appstate.dev/v1alpha1\nkind: AppState\nmetadata: {name: " + name + "}\nspec: " + strings.Join(strings.Fields(spec), " ")
}

// pods returns the pods with the label app that are not being deleted.
func (w *world) pods(app string) []corev1.Pod {
	w.t.Helper()
	list, err := w.kube.CoreV1().Pods(w.namespace).List(interrupted, metav1.ListOptions{LabelSelector: "app=" + app})
	require.NoError(w.t, err)
	var pods []corev1.Pod
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

// useImage moves the shell to a copy of the examples that names the image under
// test, unless that has the name which they are shipped with.
func (w *world) useImage() {
	if *image == shippedImage {
		return
	}
	w.dir = w.t.TempDir()
	require.NoError(w.t, os.CopyFS(filepath.Join(w.dir, "examples"), os.DirFS("examples")))
	manifests, err := filepath.Glob(filepath.Join(w.dir, "examples", "*", "*.yaml"))
	require.NoError(w.t, err)
	for _, path := range manifests {
		text := strings.ReplaceAll(read(w.t, path), "image: "+shippedImage+"\n", "image: "+*image+"\n")
		require.NoError(w.t, os.WriteFile(path, []byte(text), 0o600))
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
