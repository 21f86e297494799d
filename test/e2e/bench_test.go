//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
)

const (
	// The kubelet refreshes a pod every 60 to 90 seconds. The writes span its mean
	// period, so that they fall evenly on its cycle.
	writes, writeEvery = 25, 3 * time.Second
	// Each pod has a cycle of its own.
	plainPods = 6
	// A write that is unseen this long after the last counts as seen then. That can
	// only favour the plain ConfigMap, and fails the others.
	settle = 45 * time.Second
)

// BenchmarkFilesInPods writes rising numbers along three paths at once, and times
// each from the start of the write until a shell loop in a pod reports it.
func BenchmarkFilesInPods(b *testing.B) {
	install(b)
	w := newWorld(b)
	w.useImage()
	paths := []*route{projectedRoute(w), syncedRoute(w), plainRoute(w)}
	// The first write shows that everything has started. The plain ConfigMap holds it already.
	for _, r := range paths {
		require.NoError(b, r.write(1))
		r.await(b, 1)
	}

	var writers errgroup.Group
	start := time.Now()
	for i, r := range paths {
		writers.Go(func() error {
			return r.writeAll(start.Add(time.Duration(i) * writeEvery / time.Duration(len(paths))))
		})
	}
	require.NoError(b, writers.Wait())
	projected, synced, plain := paths[0], paths[1], paths[2]
	projected.await(b, writes+1)
	synced.await(b, writes+1)

	const generation = `kubectl get appstate editor -o 'jsonpath={.metadata.generation}'`
	before := w.run(generation)
	require.NoError(b, sleepUntil(time.Now().Add(settle)))
	assert.Equal(b, before, w.run(generation), "idle sidecars must write nothing")
	memory := sidecarMiB(w)

	theirs := scorecard.Median(plain.delays(b))
	row := func(work string, r *route, mark float64) scorecard.Row {
		ours := scorecard.Median(r.delays(b))
		return scorecard.Row{
			Work: work, Beside: "a mounted ConfigMap",
			Ours: ours.Round(time.Millisecond).String(), Theirs: theirs.Round(100 * time.Millisecond).String(),
		}.AtLeast(float64(theirs)/float64(ours), mark)
	}
	fmt.Println()
	scorecard.Header(os.Stdout)
	row("From a write to the file in a pod", projected, 50).Print(os.Stdout)
	row("From an edit in one pod to the file in another", synced, 150).Print(os.Stdout)
	scorecard.Row{Work: "Resident memory of an idle sidecar", Beside: "its budget", Ours: fmt.Sprintf("%.1f MiB", memory), Theirs: "40 MiB"}.
		AtMost(memory/40, 1).Print(os.Stdout)
	b.ReportMetric(0, "ns/op")
}

// mountingPods starts pods that mount the ConfigMap name at /config, and returns them.
func mountingPods(w *world, name string, replicas int, refresh bool) []corev1.Pod {
	w.apply(fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s, appstate.dev/refresh: "%[3]t"}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: config, configMap: {name: %[1]s}}]
      containers:
      - name: app
        image: busybox:1.37
        command: [sleep, "3600"]
        volumeMounts: [{name: config, mountPath: /config}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`, name, replicas, refresh))
	w.run("kubectl rollout status deployment/" + name)
	return w.pods(name)
}

func projectedRoute(w *world) *route {
	w.apply(appState("projected", `{projections: [{name: projected, keys: [number]}]}`))
	pods := mountingPods(w, "projected", 1, true)
	st, err := store.Open(interrupted, w.config, w.namespace, "projected")
	require.NoError(w.t, err)
	w.t.Cleanup(st.Close)
	return newRoute(w, pods, 5*time.Millisecond, func(n int) error {
		_, err := st.Put(interrupted, "number", []byte(strconv.Itoa(n)))
		return err
	})
}

func plainRoute(w *world) *route {
	w.run(`kubectl create configmap plain --from-literal number=1`)
	return newRoute(w, mountingPods(w, "plain", plainPods, false), 200*time.Millisecond, func(n int) error {
		_, err := w.kube.CoreV1().ConfigMaps(w.namespace).Update(interrupted, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Data: map[string]string{"number": strconv.Itoa(n)},
		}, metav1.UpdateOptions{})
		return err
	})
}

// syncedRoute uses the shipped example, with the sidecar's process made visible to the app.
func syncedRoute(w *world) *route {
	w.page("examples/sync/README.md").run("| kubectl apply")
	w.run(`sed 's/^\( *\)serviceAccountName:/\1shareProcessNamespace: true\n&/' examples/sync/editor.yaml | kubectl apply -f -
		kubectl rollout status deployment/editor`)
	pods := w.pods("editor")
	require.Len(w.t, pods, 2)
	editor, _ := inPod(w, pods[0], `while read -r n; do echo "$n" >/config/number; done`)
	return newRoute(w, pods[1:], 5*time.Millisecond, func(n int) error {
		_, err := fmt.Fprintln(editor, n)
		return err
	})
}

// sidecarMiB returns the resident memory of the larger sidecar.
func sidecarMiB(w *world) (largest float64) {
	for _, pod := range w.pods("editor") {
		// The kernel cuts a process's name to 15 characters.
		kiB, err := strconv.ParseFloat(w.run("kubectl exec -c app "+pod.Name+
			` -- sh -c 'cat $(grep -ls "^Name:.kubectl-appstat" /proc/[0-9]*/status)' | awk '/^VmRSS:/ {print $2}'`), 64)
		require.NoError(w.t, err)
		largest = max(largest, kiB/1024)
	}
	return largest
}

// BenchmarkRestartedContainer kills a leader's process, and times its successor from the container's restart.
func BenchmarkRestartedContainer(b *testing.B) {
	install(b)
	w := newWorld(b)
	waited := func(kind string) time.Duration {
		w.apply(appState(kind, "{}"))
		w.run(fmt.Sprintf("kubectl appstate rbac %[1]s --service-account %[1]s | kubectl apply -f -", kind))
		// client-go creates its Lease with a POST.
		w.run(fmt.Sprintf("kubectl create role %[1]s --verb create --resource leases && kubectl create rolebinding %[1]s --role %[1]s --serviceaccount $NAMESPACE:%[1]s", kind))
		const restricted = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
		w.apply(fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  serviceAccountName: %[1]s
  shareProcessNamespace: true
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  containers:
  - {name: app, image: %[2]q, imagePullPolicy: IfNotPresent, command: [candidate, %[1]s], env: [{name: NAMESPACE, value: %[3]s}], %[4]s}
  - {name: shell, image: "busybox:1.37", command: [sleep, "3600"], %[4]s}`, kind, *image, w.namespace, restricted))
		logs := "kubectl logs -c app " + kind + " | sed -n 's/^waited //p'"
		w.await(logs, `.+s`)
		w.run("kubectl exec -c shell " + kind + " -- killall -9 candidate")
		w.await("kubectl get pod "+kind+` -o 'jsonpath={.status.containerStatuses[0].restartCount}'`, "1")
		wait, err := time.ParseDuration(w.await(logs, `.+s`))
		require.NoError(b, err)
		return wait
	}
	rival := fmt.Sprintf("2 s (client-go: %.1f s)", waited("client-go").Seconds())
	fmt.Println()
	scorecard.Header(os.Stdout)
	for _, kind := range []string{"election", "lock"} {
		ours := waited(kind)
		scorecard.Row{Work: "After kill -9, from the container's restart to its " + kind, Beside: rival, Ours: ours.Round(time.Millisecond).String(), Theirs: "2s"}.
			AtMost(ours.Seconds()/2, 1).Print(os.Stdout)
	}
	b.ReportMetric(0, "ns/op")
}
