//go:build e2e

package e2e

import (
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChangedKeyRollsEnvConsumersAndRefreshesFiles(t *testing.T) {
	w, readme := example(t, "mode")
	readme.run("apply", "rollout status")
	readme.await("logs", `(mode is blue\n?){3}`)
	// A change before the controller has seen the workload would count as its starting point.
	w.await(`kubectl get configmaps -o name`, `(?s).*/appstate-rollout-.*`)
	const refreshed = `kubectl get pods -l app=from-file -o 'jsonpath={.items[0].metadata.annotations.appstate\.dev/refreshed}' | cut -d. -f1`
	before, hash := w.pods("from-file")[0], w.await(refreshed, `.+`)

	readme.run("set shop")
	readme.await("logs", `(mode is green\n?){3}`)
	after := w.pods("from-file")
	require.Len(t, after, 1)
	assert.Equal(t, before.UID, after[0].UID)
	assert.Zero(t, after[0].Status.ContainerStatuses[0].RestartCount)
	assert.NotEqual(t, hash, w.run(refreshed), "the file should not have had to wait for the kubelet's round")
	assert.Equal(t, "2", w.run(`kubectl get deployment from-env -o 'jsonpath={.metadata.generation}'`), "one roll")
	readme.run("protected", "delete")
}

func TestJobRunsTheScriptThatWasLastApplied(t *testing.T) {
	w, readme := example(t, "script")
	ran := func(version string) {
		t.Helper()
		readme.run("condition=Complete")
		for _, mount := range []string{"directory", "subpath"} {
			assert.Regexp(t, mount+` .*`+version+` ran as user 1000`, readme.run("list results"))
		}
	}
	readme.run("script | kubectl apply", "apply -f examples")
	ran("version 1")
	readme.run("sed", "condition=Ready", "replace")
	ran("version 2")

	assert.Equal(t, "no", w.run(`kubectl auth can-i update appstates.appstate.dev/script --as "system:serviceaccount:$NAMESPACE:script" || true`))
	readme.run("protected", "delete -f examples", "| kubectl delete")
}

func TestPodWithOnlyCurlWritesWhatAnotherReadsAsAFile(t *testing.T) {
	w, readme := example(t, "clock")
	readme.run("state.yaml", "writer.yaml", "wait")
	const timestamp = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`
	first := readme.await("logs", timestamp)
	w.await(readme.command("logs")+" | grep -vF "+first, timestamp)
	assert.Equal(t, "clock-writer", w.run(`kubectl get appstate clock --show-managed-fields \
		-o 'jsonpath={.metadata.managedFields[?(@.fieldsV1.f:data.f:time)].manager}'`))
	readme.run("protected", "delete")
}

func TestSyncedEditReachesTheOtherPodAndSurvivesBoth(t *testing.T) {
	w, readme := example(t, "sync")
	readme.run("| kubectl apply", "apply -f examples", "rollout status")
	readme.await("logs", `(theme=light\n?){2}`)
	readme.run("exec")
	readme.await("logs", `(theme=dark\n?){2}`)

	readme.run("delete pods", "rollout status")
	readme.await("logs", `(theme=dark\n?){2}`)
	successors := w.pods("editor")
	require.Len(t, successors, 2)
	for _, pod := range successors {
		assert.Regexp(t, `^(theme=dark\n?)+$`, w.run("kubectl logs -c app "+pod.Name), "the app must not start before the first sync")
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
	}
	readme.run("protected", "delete -f examples", "| kubectl delete")
}

func TestOneWorkerLeadsAndItsSuccessorCarriesOn(t *testing.T) {
	w, readme := example(t, "lead")
	line := regexp.MustCompile(`\[pod/(.+)/worker\] working on batch (\d+)`)
	// worked waits for three batches, all from one pod.
	worked := func() (pod string, batches []int) {
		t.Helper()
		for _, match := range line.FindAllStringSubmatch(readme.await("logs", `(?s)(.*working on batch){3}.*`), -1) {
			batch, err := strconv.Atoi(match[2])
			require.NoError(t, err)
			require.Contains(t, []string{"", match[1]}, pod, "two pods are at work")
			pod, batches = match[1], append(batches, batch)
		}
		assert.Equal(t, pod, w.run(`kubectl get appstate worker -o 'jsonpath={.leader.holder}'`))
		return pod, batches
	}
	readme.run("| kubectl apply", "apply -f examples", "rollout status")
	first, before := worked()
	readme.run("delete pod")
	second, after := worked()
	assert.NotEqual(t, first, second)
	assert.Greater(t, slices.Min(after), slices.Max(before))
	readme.run("protected", "delete -f examples", "| kubectl delete")
}

func TestARestartedContainerSucceedsItselfWithoutWaiting(t *testing.T) {
	t.Parallel() // after the tests that install and remove AppState
	for name, command := range map[string]string{"lead": "lead, worker", "lock": "lock, worker, job"} {
		t.Run(name, func(t *testing.T) {
			w := installed(t)
			w.useImage()
			w.page("examples/lead/README.md").run("| kubectl apply")
			// No test outlasts this lease.
			w.run(`sed 's/lead, worker,/` + command + `, --lease-duration=1h,/; s/replicas: 2/replicas: 1/' examples/lead/worker.yaml | kubectl apply -f -`)
			const logs, working = "kubectl logs deployment/worker -c worker", `(?s).*working on batch.*`
			w.await(logs, working)
			// A container's first process cannot be sent SIGKILL from within. This signal leaves it no time either.
			w.run("kubectl exec deployment/worker -c worker -- kill -ILL 1 || true")
			w.await(`kubectl get pods -o 'jsonpath={.items[0].status.containerStatuses[0].restartCount}'`, "1")
			w.await(logs, working)
		})
	}
}
