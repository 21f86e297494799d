//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// release returns an AppState and a labelled Deployment. Its init container runs a script, with
// the directory /work and some further mounts. Its app has the key mode as MODE if env says so.
func release(mode, version, script, mounts, env string) string {
	const restricted = `image: "busybox:1.37", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`
	return appState("web", `{defaults: {mode: `+mode+`}, projections: [{name: web, keys: [mode]}]}`) + fmt.Sprintf(`
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {appstate.dev/rollout: "true"}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, version: %q}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: config, configMap: {name: web}}, {name: work, emptyDir: {}}]
      initContainers:
      - {name: prepare, %[2]s, command: [sh, -c, %[3]q], volumeMounts: [{name: work, mountPath: /work}, %[4]s]}
      containers:
      - {name: app, %[2]s, command: [sleep, "3600"], volumeMounts: [{name: work, mountPath: /work}], env: [%[5]s]}`,
		version, restricted, script, mounts, env)
}

func TestKeyThatAnInitContainerCopiesReachesTheApp(t *testing.T) {
	w := installed(t)
	w.apply(release("blue", "1", "cat /config/mode >/work/mode", "{name: config, mountPath: /config}", ""))
	w.await(`kubectl exec deployment/web -c app -- cat /work/mode`, "blue")
	w.run(`kubectl appstate set web mode=green`)
	w.await(`kubectl exec deployment/web -c app -- cat /work/mode`, "green")
}

func TestApplyThatChangesADefaultAndTheTemplateRollsOnce(t *testing.T) {
	w := installed(t)
	for version, mode := range []string{"blue", "green"} {
		// The pause leaves no doubt that the app starts after the key has changed.
		manifest := release(mode, fmt.Sprint(version), "sleep 5", "", "{name: MODE, valueFrom: {configMapKeyRef: {name: web, key: mode}}}")
		// Both changes must come within the quiet period. On a busy machine, kubectl can take longer to compute a patch itself.
		w.shell = w.with("RELEASE=" + manifest)
		w.run(`kubectl apply --server-side -f - <<<"$RELEASE"`)
		w.await(`kubectl exec deployment/web -c app -- sh -c 'printf %s "$MODE"'`, mode)
	}
	w.await(`kubectl get events --field-selector reason=RollNotNeeded -o 'jsonpath={.items[*].involvedObject.name}'`, "web")
	assert.Len(t, strings.Fields(w.run(`kubectl get replicasets -o name`)), 2)
}

func TestConsumersNamesThePodThatAStatefulSetWaitsFor(t *testing.T) {
	w := installed(t)
	w.apply(appState("db", `{defaults: {MODE: good}, projections: [{name: db, keys: [MODE]}]}`))
	w.run("kubectl appstate wait db --timeout 2m")
	w.apply(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, labels: {appstate.dev/rollout: "true"}}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: busybox:1.37
        command: [sleep, "3600"]
        envFrom: [{configMapRef: {name: db}}]
        readinessProbe: {exec: {command: [sh, -c, 'test $MODE != bad']}, periodSeconds: 1}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`)
	const mode = "kubectl exec db-0 -- sh -c 'echo $MODE'"
	w.run("kubectl rollout status statefulset/db && kubectl appstate set db MODE=bad")
	w.await(mode, "bad")
	w.run("kubectl appstate set db MODE=mended")
	remedy := w.await("kubectl appstate consumers db | grep -o 'kubectl delete [^`]*'", "kubectl delete .* pod db-0")
	w.await("kubectl appstate doctor db || true", "(?s).*pod db-0.*")
	w.run(remedy)
	w.await(mode, "mended")
}
