//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests are not parallel: the chart and config/default have objects of the same names.

// alone returns a world whose test leaves no installation behind.
func alone(t testing.TB) *world {
	w := newWorld(t)
	t.Cleanup(func() {
		if t.Failed() {
			w.explain()
		}
		w.run(uninstall)
	})
	return w
}

const projected = `kubectl get configmap shop-config -o 'jsonpath={.data.APP_MODE}'`

func TestChartUpgradesItsCRDAndLeavesStateBehind(t *testing.T) {
	withEachHelm(t, alone, func(t *testing.T, w *world) {
		manual := w.page("docs/guides/install.md")
		w.shell = w.with("OLD="+t.TempDir(), "CRD=files/crd/appstate.dev_appstates.yaml")
		// An earlier release: another column in its CRD, and no optional part.
		w.run(`cp -R config/chart/. "$OLD"
			sed 's/name: Ready$/name: Earlier/' "config/chart/$CRD" >"$OLD/$CRD"
			helm install appstate "$OLD" --namespace appstate-system --create-namespace --wait \
				--set "image=$IMAGE,refresh=false,rollout=false,namespaces={$NAMESPACE}"`)
		const roles = `kubectl get clusterroles appstate-refresh appstate-rollout --ignore-not-found -o name`
		w.run(`kubectl apply -f examples/mode/state.yaml; kubectl appstate set shop mode=green`)
		w.await(projected, "green")
		assert.Contains(t, w.run(`kubectl get appstates`), "EARLIER")
		assert.Empty(t, w.run(roles))

		manual.run("helm upgrade")
		w.await(`kubectl get appstates`, `NAME +READY (?s:.*)`)
		assert.Len(t, strings.Fields(w.run(roles)), 2)

		manual.run("helm uninstall")
		w.await(`kubectl -n appstate-system get pods -o name`, "")
		w.run(`kubectl get -k config/crd; kubectl create rolebinding editor --clusterrole edit --user editor`)
		assert.Equal(t, "green", w.await(`kubectl appstate get shop mode --as editor`, ".+"))
		w.run(`kubectl appstate set shop mode=blue --as editor`)
		assert.Equal(t, "green", w.run(projected))

		manual.run("helm upgrade")
		w.await(projected, "blue")
		manual.run("helm uninstall")

		// The CRD as kubectl would have left it.
		w.run(`kubectl annotate crd appstates.appstate.dev meta.helm.sh/release-name- meta.helm.sh/release-namespace-
			kubectl label crd appstates.appstate.dev app.kubernetes.io/managed-by-
			kubectl apply -f "$OLD/$CRD"`)
		_, err := w.try(interrupted, manual.command("helm upgrade"))
		require.ErrorContains(t, err, "invalid ownership metadata")
		w.run(manual.command("helm upgrade") + ` --take-ownership $([ "$MAJOR" = 3 ] || echo --force-conflicts)`)
		w.await(`kubectl get appstates`, `NAME +READY (?s:.*)`)
		manual.run("helm uninstall", "apply -k config/default", "delete -k config/rbac")
		w.await(`kubectl appstate get shop mode --as editor`, "blue")
	})
}

// canary is a workload that rolls for a key of its own, and needs no pod.
const canary = `
{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: canary},
  spec: {defaults: {k: a}, projections: [{name: canary, keys: [k]}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: canary, labels: {appstate.dev/rollout: "true"}},
  spec: {replicas: 0, selector: {matchLabels: {app: canary}}, template: {metadata: {labels: {app: canary}},
    spec: {containers: [{name: app, image: none, envFrom: [{configMapRef: {name: canary}}]}]}}}}`

func TestAnUpgradeFromTheLastReleaseRollsNoPodAndChangesNoConfigMap(t *testing.T) {
	if *released == "" {
		t.Skip("this cluster does not have the last release's image")
	}
	withEachHelm(t, alone, func(t *testing.T, w *world) {
		w.shell = w.with("RELEASED="+*released, "RELEASED_IMAGE="+*releasedImage)
		w.run(`helm install appstate "$RELEASED/config/chart" --namespace appstate-system --create-namespace --set "image=$RELEASED_IMAGE" --wait
			kubectl apply -f "$RELEASED/examples/mode/state.yaml"; kubectl appstate wait shop --timeout 2m
			kubectl apply -f "$RELEASED/examples/mode/from-env.yaml" -f "$RELEASED/examples/mode/from-file.yaml"
			kubectl rollout status deployment --timeout 3m`)
		assert.Regexp(t, `policy appstate-crds or its binding is missing(?s:.*)policy appstate-protection is older`, w.run(`kubectl appstate doctor || true`))
		rollsTo := func(mode string) {
			w.run(`kubectl appstate set shop mode=` + mode)
			w.await(`kubectl logs -l 'app in (from-env, from-file)' --tail 1 | tr '\n' ,`, `(mode is `+mode+`,){3}`)
		}
		rollsTo("green")
		const running = `kubectl get pods -o 'jsonpath={.items[*].metadata.uid} {.items[*].status.containerStatuses[*].restartCount}'
			kubectl get deployments from-env from-file -o 'jsonpath={.items[*].spec.template}'
			kubectl get configmap shop-config -o yaml`
		before := w.run(running)

		// Once the new controller has rolled the canary, it has had the time to roll the others.
		w.page("docs/guides/install.md").run("helm upgrade")
		w.apply(canary)
		w.await(`kubectl appstate history canary`, `(?s).+`)
		w.await(`kubectl get configmap "appstate-rollout-$(kubectl get deployment canary -o 'jsonpath={.metadata.uid}')" -o yaml`, `(?s).*canary.*canary.*`)
		w.run(`kubectl appstate set canary k=b`)
		w.await(`kubectl get deployment canary -o 'jsonpath={.spec.template.metadata.annotations}'`, ".+")
		assert.Equal(t, before, w.run(running))
		w.await(`kubectl appstate doctor`, "")
		rollsTo("blue")
		w.await(`kubectl appstate history shop mode`, `(?s).*green.*blue`)

		w.run(`kubectl appstate delete canary k; kubectl delete appstate canary`)
		w.await(`kubectl get configmap canary.history.appstate.dev --ignore-not-found -o name`, "")
	})
}

func TestANamespacesAdministratorCanRunAControllerThere(t *testing.T) {
	withEachHelm(t, alone, func(t *testing.T, w *world) {
		w.run(`kubectl apply -k config/crd; kubectl create rolebinding owner --clusterrole admin --user owner`)
		w.await(`kubectl auth can-i patch appstates --subresource status --as owner`, "yes")
		w.run(w.page("docs/guides/install.md").command("clusterWide=false") + " --kube-as-user owner")
		w.run(`kubectl apply -f examples/mode/state.yaml --as owner; kubectl appstate set shop mode=green --as owner`)
		w.await(projected, "green")
		assert.NotContains(t, w.run(`kubectl logs deployment/appstate-controller`), "forbidden")
		w.await(`kubectl auth can-i get configmaps -n default --as "system:serviceaccount:$NAMESPACE:appstate-controller" || true`, "no")
		assert.NotContains(t, w.run(`kubectl appstate doctor --as owner`), "controller")
		w.run(`helm uninstall appstate --wait --kube-as-user owner`)
	})
}

func TestTheServiceMonitorsTokenMayReadMetrics(t *testing.T) {
	w := installed(t)
	w.run(`kubectl apply -f config/prometheus/reader.yaml`)
	t.Cleanup(func() { w.run(`kubectl delete --ignore-not-found -f config/prometheus/reader.yaml`) })
	assert.Contains(t, read(t, "config/prometheus/monitor.yaml"), "credentials: {name: appstate-metrics-reader, key: token}")
	w.await(`kubectl -n appstate-system get secret appstate-metrics-reader -o 'jsonpath={.data.token}'`, ".+")
	w.await(`kubectl auth can-i get /metrics --as system:serviceaccount:appstate-system:appstate-metrics-reader`, "yes")
}
