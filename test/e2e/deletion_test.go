//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGarbageCollectorHonoursBothDeletionPolicies(t *testing.T) {
	t.Parallel()
	for _, cascade := range []string{"background", "foreground"} {
		t.Run(cascade, func(t *testing.T) {
			w := installed(t)
			w.run(`kubectl create configmap foreign --from-literal k=theirs`)
			state := func(policy string) string {
				return appState("shop", `{defaults: {k: ours}, projections: [
					{name: deleted, keys: [k]}, {name: retained, keys: [k], deletionPolicy: Retain},
					{name: retained-later, keys: [k], deletionPolicy: `+policy+`}, {name: foreign, keys: [k]}]}`)
			}
			const contents = `kubectl get configmaps --field-selector metadata.name!=kube-root-ca.crt -o 'jsonpath={range .items[*]}{.metadata.name}={.data.k} {end}'`
			w.apply(state("Delete"))
			w.await(contents, "deleted=ours foreign=theirs retained=ours retained-later=ours shop.history.appstate.dev=")
			w.apply(state("Retain"))
			w.await(`kubectl get configmap retained-later -o 'jsonpath={.metadata.ownerReferences}'`, "")

			w.run("kubectl delete appstate shop --cascade=" + cascade)
			w.await(`kubectl get configmap deleted shop.history.appstate.dev --ignore-not-found -o name`, "")
			assert.Equal(t, "foreign=theirs retained=ours retained-later=ours", w.run(contents))
			assert.Empty(t, w.run(`kubectl get configmaps -o 'jsonpath={.items[*].metadata.ownerReferences}'`), "the collector may yet take one")
		})
	}
}

// withState gives an AppState a plain key and a segment.
func (w *world) withState(name string) {
	w.t.Helper()
	w.apply(appState(name, `{packed: [jobs/]}`))
	w.run(`kubectl appstate set ` + name + ` mode=green jobs/7=x; kubectl appstate compact ` + name)
}

func TestPruningTakesAnAppStateThatOnlyGitWritesAndNoOther(t *testing.T) {
	w := installed(t)
	w.shell = w.with("DEFAULTS="+appState("defaults", `{defaults: {k: v}}`), "RENAMED="+appState("renamed", `{}`))
	w.withState("shop")
	w.run(`kubectl apply -f - <<<"$DEFAULTS"`)
	_, err := w.try(interrupted, `kubectl apply --prune --all --prune-allowlist appstate.dev/v1alpha1/AppState -f - <<<"$RENAMED"`)
	require.ErrorContains(t, err, "would lose its state, which has 2 written keys")
	assert.Equal(t, "renamed shop", w.run(`kubectl get appstates -o 'jsonpath={.items[*].metadata.name}'`))
	assert.Equal(t, "x", w.run(`kubectl appstate get shop jobs/7`))
}

func TestAnAppStateGoesWithItsOwnerOrItsNamespaceAndItsSegmentsWithIt(t *testing.T) {
	w := installed(t)
	w.withState("owned")
	w.withState("shop")
	w.apply(appState("defaults", `{defaults: {k: v}}`))
	w.run(`uid=$(kubectl create configmap owner -o 'jsonpath={.metadata.uid}')
		kubectl patch appstate owned --type merge -p "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: '$uid'}]}"
		kubectl delete configmap owner`)
	const left = `kubectl get appstates,appstatesegments -o 'jsonpath={.items[*].metadata.name}'`
	w.await(left, `defaults shop shop\.\S+`)

	w.run(`kubectl delete namespace "$NAMESPACE" --timeout 2m`)
	assert.Empty(t, w.run(left))
}

// It is not parallel, since it removes the installation.
func TestDeletingTheInstallationLosesNoKeyUntilTheStepThatAllowsIt(t *testing.T) {
	w := alone(t)
	manual := w.page("docs/guides/install.md")
	manual.run("apply -k config/default")
	w.await(`kubectl delete crd appstates.appstate.dev --dry-run=server 2>&1 || true`, `.*would lose all state.*`)
	w.withState("shop")
	for range 2 {
		_, err := w.try(interrupted, `kubectl delete -k config/default`)
		require.ErrorContains(t, err, "would lose all state")
		assert.Equal(t, "jobs/7\nmode", w.run(`kubectl appstate list shop -o name`))
	}
	for _, objects := range []string{"appstates", "appstatesegments"} {
		_, err := w.try(interrupted, `kubectl delete --all `+objects)
		assert.ErrorContains(t, err, "To allow the deletion", "the policies are still in force")
	}

	manual.run("--all-namespaces", "allow-deletion", "--ignore-not-found")
	assert.Empty(t, w.run(`kubectl get --ignore-not-found -o name -k config/default`))
}
