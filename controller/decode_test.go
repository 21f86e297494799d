package controller

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestServerRefusesStateThatTheControllerCannotDecode(t *testing.T) {
	w := newIdleWorld(t)
	w.create("shop", `{}`)
	for _, patch := range []string{
		`{"binaryData": {"k": "YQ"}}`, `{"binaryData": {"k": "-_-_"}}`, `{"binaryData": {"k": "YQ==YQ=="}}`, `{"binaryData": {"k": "YQ== "}}`,
		`{"leader": {"term": 1.0000000001}}`, `{"leader": {"term": 1000000000000.5}}`, `{"leader": {"term": 9223372036854775808}}`,
		`{"leader": {"term": 1, "leaseDurationMillis": 1.0000000001}}`,
		`{"ledger": {"sequence": 1.0000000001, "commits": "", "stamps": ""}}`,
		`{"ledger": {"sequence": 1, "commits": "", "stamps": "", "pauseMillis": 1.0000000001}}`,
	} {
		_, err := w.states.Patch(t.Context(), "shop", types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(t, apierrors.IsInvalid(err), "%s: %v", patch, err)
	}
}

// newLaxWorld has a cluster of its own, whose CRD admits what Go cannot decode. That CRD
// has no status.writeRate, as if it were older than the controller.
func newLaxWorld(t *testing.T) *world {
	t.Parallel()
	testenv.SkipIfShort(t)
	lax, err := testenv.Start()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, lax.Stop()) })
	w := worldOn(t, lax)
	_, err = lax.Kubectl(t.Context(), "", "apply", "--server-side", "--force-conflicts", "-k", "../config/default")
	require.NoError(t, err)
	var removals []string
	for _, path := range []string{"binaryData/additionalProperties/format", "leader/properties/term/x-kubernetes-validations", "status/properties/writeRate"} {
		removals = append(removals, `{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/`+path+`"}`)
	}
	w.kubectl("", "patch", "crd", "appstates.appstate.dev", "--type=json", "-p", "["+strings.Join(removals, ",")+"]")
	w.eventually(func(c *assert.CollectT) {
		_, err := lax.Kubectl(t.Context(), `{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: trial}, binaryData: {k: "!"}}`,
			"create", "--dry-run=server", "-f", "-")
		assert.NoError(c, err)
	})
	return w
}

func TestControllerOnAnotherCRD(t *testing.T) {
	lax := newLaxWorld(t)
	lax.start()
	lax.create("shop", shop)
	lax.ready("shop")

	t.Run("a pruned write rate does not loop", func(t *testing.T) {
		w := *lax
		w.T = t
		for i := range 5 {
			w.set("mode", fmt.Sprint(i))
		}
		assert.Empty(t, w.ready("shop").Status.WriteRate)
		w.awaitIdle()
	})

	t.Run("an undecodable AppState stalls alone", func(t *testing.T) {
		w := *lax
		w.T = t
		patch := func(name, patch string, flags ...string) {
			w.kubectl("", append([]string{"patch", "appstate", name, "--type=merge", "-p", patch}, flags...)...)
		}
		w.create("bytes", `{data: {k: v}, spec: {projections: [{name: kept, keys: [k]}]}}`)
		w.ready("bytes")
		w.create("number", `{}`)
		patch("bytes", `{"data": {"k": "later"}, "binaryData": {"logo": "!"}}`)
		patch("number", `{"leader": {"term": 1.0000000001}}`)
		w.eventually(func(c *assert.CollectT) {
			message, err := w.cluster.Kubectl(t.Context(), "", "-n", w.namespace, "get", "appstate", "bytes",
				"-o", `jsonpath={.status.conditions[?(@.type=="Stalled")].message}`)
			require.NoError(c, err)
			assert.Contains(c, message, `binaryData["logo"]`)
		})
		// The CRD's rules cannot read this one either, so the server refuses its status.
		w.event("number", corev1.EventTypeWarning, v1alpha1.ReasonUndecodable, `leader["term"]`)
		w.set("mode", "watched")
		w.holds("config", data{"mode": "watched"})

		w.stop()
		patch("shop", `{"status": {"keys": 1.0000000001}}`, "--subresource=status")
		patch("shop", `{"data": {"mode": "listed"}}`)
		w.start()
		w.holds("config", data{"mode": "listed"})
		w.awaitIdle()
		w.ready("shop")
		assert.Equal(t, data{"k": "v"}, w.configMap("kept").Data)

		patch("bytes", `{"binaryData": null}`)
		w.ready("bytes")
		assert.Equal(t, data{"k": "later"}, w.configMap("kept").Data)
	})
}
