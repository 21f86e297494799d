package v1alpha1_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestKubectlShowsColumnsAndPatchesAnEmptyObject(t *testing.T) {
	namespace := cluster(t).Namespace(t)
	kubectl := func(stdin string, args ...string) string {
		out, err := cluster(t).Kubectl(t.Context(), stdin, append(args, "-n", namespace)...)
		require.NoError(t, err)
		return out
	}
	kubectl("apiVersion: appstate.dev/v1alpha1\nkind: AppState\nmetadata: {name: shop}\nleader: {term: 7, holder: shop-0}", "create", "-f-")
	kubectl("", "patch", "appstate/shop", "--type=json", "-p", `[{"op":"add","path":"/data/mode","value":"green"}]`)
	kubectl("", "patch", "appstate/shop", "--subresource=status", "--type=merge", "-p", `{"status":{"leader":"shop-0","keys":1,"size":"2Ki","conditions":[
		{"type":"Ready","status":"True","reason":"R","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)

	header, row, _ := strings.Cut(kubectl("", "get", "appstates"), "\n")
	assert.Equal(t, []string{"NAME", "READY", "KEYS", "SIZE", "LEADER", "TERM", "AGE"}, strings.Fields(header))
	assert.Equal(t, []string{"shop", "True", "1", "2Ki", "shop-0", "7"}, strings.Fields(row)[:6])
	assert.NotContains(t, kubectl("", "get", "all"), "shop")

	kubectl("", "patch", "appstate/shop", "--subresource=status", "--type=merge", "-p", `{"status":{"leader":null}}`)
	assert.NotContains(t, kubectl("", "get", "appstates"), "shop-0")
	assert.Contains(t, kubectl("", "get", "appstates", "-o", "wide"), "shop-0")
}

func TestKubectlExplainsEveryField(t *testing.T) {
	for _, path := range []string{
		"", ".spec", ".spec.types", ".spec.history", ".spec.projections", ".spec.projections.items", ".leader", ".ledger", ".status", ".status.projections",
	} {
		// The server publishes the schema a moment after it starts to serve the resource.
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			out, err := cluster(t).Kubectl(t.Context(), "", "explain", "appstate"+path)
			require.NoError(c, err)
			assert.Contains(c, out, "FIELDS:")
			assert.NotContains(c, out, "<no description>")
		}, testenv.Patience, testenv.Poll)
	}
}
