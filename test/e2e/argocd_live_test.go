//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// argoCRD stands in for one of Argo CD's, which its program does not print.
const argoCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.argoproj.io}
spec:
  group: argoproj.io
  names: {kind: %[1]s, plural: %[2]s}
  scope: Namespaced
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// background runs a command until the test ends, and returns the path of its log.
func (w *world) background(script string) (log string) {
	log = filepath.Join(w.t.TempDir(), "log")
	ctx, cancel := context.WithCancel(interrupted)
	cmd := w.command(ctx, "exec >"+log+" 2>&1; exec "+script)
	require.NoError(w.t, cmd.Start())
	w.t.Cleanup(func() {
		cancel()
		if _ = cmd.Wait(); w.t.Failed() {
			w.t.Log(w.run("tail -n 15 " + log + " | cut -c 1-500"))
		}
	})
	return log
}

// startArgo runs Argo CD's controller and repo server outside the cluster, with our settings, for the world's namespace.
func startArgo(t *testing.T, w *world) (log string) {
	if out, _ := w.try(interrupted, "kubectl get crd applications.argoproj.io -o name"); strings.HasSuffix(out, "/applications.argoproj.io") {
		t.Skip("this cluster has an Argo CD of its own")
	}
	for kind, plural := range map[string]string{"Application": "applications", "AppProject": "appprojects"} {
		w.apply(fmt.Sprintf(argoCRD, kind, plural))
		t.Cleanup(func() { w.run("kubectl delete crd " + plural + ".argoproj.io") })
		w.run("kubectl wait --for condition=Established crd/" + plural + ".argoproj.io")
	}
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}, data: {resource.exclusions: "- {apiGroups: [discovery.k8s.io], kinds: [EndpointSlice]}"}}`)
	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}, stringData: {server.secretkey: unused}}`)
	w.apply(`{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default}, spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}]}}`)
	w.shell = w.with("ARGOCD_NAMESPACE=" + w.namespace)
	w.page("docs/guides/gitops.md").run("health-patch", "exclusions")
	assert.Regexp(t, "(?s)EndpointSlice.*AppStateHeartbeat", w.run("kubectl get configmap argocd-cm -o yaml"))

	cache, repo, dir := freePort(t), freePort(t), t.TempDir()
	w.background(fmt.Sprintf("%s --bind 127.0.0.1 --port %s --save ''", *redis, cache))
	argo := fmt.Sprintf("env HOME=%[1]s TMPDIR=%[1]s ARGOCD_GPG_ENABLED=false ARGOCD_PLUGINSOCKFILEPATH=%[1]s ARGOCD_FAKE_IN_CLUSTER=true ARGOCD_BINARY_NAME=", dir)
	w.background(fmt.Sprintf("%sargocd-repo-server %s --address 127.0.0.1 --port %s --metrics-address 127.0.0.1 --metrics-port 0 --redis 127.0.0.1:%s", argo, *argocd, repo, cache))
	log = w.background(fmt.Sprintf("%sargocd-application-controller %s --repo-server 127.0.0.1:%s --metrics-port 0 --redis 127.0.0.1:%s --loglevel debug --logformat text", argo, *argocd, repo, cache))
	return log
}

func TestUnderArgoCDTheNextJobRunsTheChangedScript(t *testing.T) {
	if *argocd == "" || *redis == "" {
		t.Skip("hack/peer.sh cannot install Argo CD here")
	}
	w := installed(t)
	w.useImage()
	log, repo := startArgo(t, w), t.TempDir()
	w.page("examples/script/README.md").run("script | kubectl apply")
	w.run(fmt.Sprintf("cp examples/script/*.yaml %s && git init -q -b main %[1]s", repo))
	w.apply(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: app}, spec: {project: default,
		source: {repoURL: "file://%s", path: ., targetRevision: main}, destination: {server: "https://kubernetes.default.svc", namespace: %s}}}`, repo, w.namespace))
	const operation = `kubectl get application app -o 'jsonpath={.status.operationState.phase} {.status.operationState.syncResult.revision} {.status.operationState.message}'`
	sync := func() (revision string) {
		revision = w.run(fmt.Sprintf("cd %s && git add . && git -c user.name=test -c user.email=test@example.com commit -qm change && git rev-parse HEAD", repo))
		w.run(`kubectl patch application app --type merge -p '{"operation": {"sync": {"revision": "` + revision + `"}}}'`)
		return revision
	}
	w.await(operation, "Succeeded "+sync()+".*")
	assert.Contains(t, w.run("kubectl appstate get results directory"), "version 1")

	// An app writes this AppState too. The controller is kept behind, since a policy refuses its writes here.
	w.run("kubectl appstate set script note=1 && kubectl appstate wait script --timeout 2m")
	hold := fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules:
    - {apiGroups: ["", appstate.dev], apiVersions: ["*"], operations: [UPDATE], resources: [configmaps, appstates/status]}
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, w.namespace)
	release := "kubectl delete --ignore-not-found validatingadmissionpolicy,validatingadmissionpolicybinding " + w.namespace
	w.apply(hold)
	t.Cleanup(func() { w.run(release) })
	w.await("kubectl annotate configmap script a=b --dry-run=server 2>&1 || true", "(?s).*denied request.*")
	w.run("kubectl appstate set script note=2 && sed -i 's/version 1/version 2/' " + repo + "/state.yaml")
	revision := sync()
	w.await(operation, "Running "+revision+" waiting for healthy state of appstate.dev/AppState/script.*")
	w.run("kubectl appstate set script note=3 && kubectl annotate application app argocd.argoproj.io/refresh=normal")
	w.await(`kubectl get application app -o 'jsonpath={.metadata.annotations}' | grep -c refresh || true`, "0")
	assert.Contains(t, w.run(operation), "waiting for healthy state of appstate.dev/AppState/script")
	w.run(release)
	w.await(operation, "Succeeded "+revision+".*")
	assert.Contains(t, w.run("kubectl appstate get results directory"), "version 2")

	// Neither heartbeats nor segments cause a refresh. The Job has, which shows that the log tells of them.
	w.run(`head -c 100000 /dev/urandom | kubectl appstate set script --from-file a/large=-; kubectl appstate lock script job --lease-duration 3s -- sleep 2`)
	refreshes := "grep 'Requesting app refresh caused by object update' " + log + " | grep -o ' kind=[A-Za-z]*' | sort -u"
	assert.NotRegexp(t, "Heartbeat|Segment|Proposal", w.await(refreshes, "(?s).*kind=Job.*"))
}
