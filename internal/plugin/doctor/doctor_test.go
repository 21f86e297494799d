package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

var cluster = testenv.Shared

func TestMain(m *testing.M) { testenv.Main(m, (*testenv.Cluster).InstallPolicies) }

// later makes the server's replies look as if they came after some time. It fails the test on any write.
type later struct {
	t    *testing.T
	by   time.Duration
	next http.RoundTripper
}

func (l later) RoundTrip(r *http.Request) (*http.Response, error) {
	assert.Equal(l.t, http.MethodGet, r.Method)
	response, err := l.next.RoundTrip(r)
	if err == nil {
		response.Header.Set("Date", time.Now().Add(l.by).UTC().Format(http.TimeFormat))
	}
	return response, err
}

// findings returns those of one check, a line for each, as they would be after some time.
func findings(t *testing.T, namespace, check string, after time.Duration) (lines string) {
	config := rest.CopyConfig(cluster(t).Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return later{t, after, next} })
	report, err := Examine(t.Context(), config, Options{Namespace: namespace})
	assert.NoError(t, err)
	for _, f := range report.Findings {
		assert.NotEmpty(t, f.Remedy)
		if f.Check == check {
			lines += fmt.Sprintf("%s: %s\n", f.Level, f.Message)
		}
	}
	return lines
}

// shop applies an AppState with some fields as a manager, in a new namespace, which it returns.
func shop(t *testing.T, manager, metadata, fields string) string {
	namespace := cluster(t).Namespace(t)
	manifest := `{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop, ` + metadata + `}, ` + fields + `}`
	_, err := cluster(t).AppStates.AppStates(namespace).Patch(t.Context(), "shop", types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: manager})
	require.NoError(t, err)
	return namespace
}

func patch(t *testing.T, namespace, manager, text string, subresource ...string) {
	body, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	_, err = cluster(t).AppStates.AppStates(namespace).Patch(t.Context(), "shop", types.MergePatchType, body, metav1.PatchOptions{FieldManager: manager}, subresource...)
	require.NoError(t, err)
}

const (
	projected = `spec: {projections: [{name: c}]}`
	readyNow  = `{type: Ready, status: "True", reason: Projected, message: "", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}`
)

func TestTheShippedInstallationPassesAndHasNoPolicyThatIsNotChecked(t *testing.T) {
	namespace := cluster(t).Namespace(t)
	// The server publishes the schema a moment after it starts to serve the resource.
	require.Eventually(t, func() bool { return findings(t, namespace, "crds", 0) == "" }, testenv.Patience, testenv.Poll)
	assert.Empty(t, findings(t, namespace, "policies", 0))

	list, err := cluster(t).Kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	shipped := map[string]int{}
	for _, policy := range list.Items {
		if strings.HasPrefix(policy.Name, "appstate-") {
			shipped[policy.Name] = revisionOf(&policy)
		}
	}
	assert.Equal(t, shipped, policies, "installation.go must list the policies of config/crd")
}

func TestAControllerThatIsGoneIsFoundThoughStatusSaysReady(t *testing.T) {
	assert.Empty(t, findings(t, shop(t, "git", "", `data: {k: v}`), "controller", 0), "this AppState needs none")
	namespace := shop(t, "git", "", projected)
	patch(t, namespace, "appstate", `status: {conditions: [`+readyNow+`]}`, "status")
	assert.Regexp(t, `^warning: no Lease shows`, findings(t, namespace, "controller", 0))

	leases := cluster(t).Kube.CoordinationV1().Leases(cluster(t).Namespace(t))
	lease, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: controllerLease}, Spec: coordinationv1.LeaseSpec{HolderIdentity: new("pod"), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, leases.Delete(context.Background(), lease.Name, metav1.DeleteOptions{})) })
	assert.Empty(t, findings(t, namespace, "controller", 0))
	assert.Regexp(t, `^problem: no controller .* says Ready`, findings(t, namespace, "controller", time.Hour))

	lease.Spec.HolderIdentity = new("")
	_, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Regexp(t, `^problem: no controller`, findings(t, namespace, "controller", 0), "it has shut down")
}

func TestStatusThatIsStalledOrLongBehindIsAProblem(t *testing.T) {
	namespace := shop(t, "git", "", projected)
	patch(t, namespace, "appstate", `status: {conditions: [`+readyNow+`]}`, "status")
	assert.Empty(t, findings(t, namespace, "status", time.Hour))
	patch(t, namespace, "appstate", `data: {k: v}`)
	assert.Empty(t, findings(t, namespace, "status", 0))
	assert.Regexp(t, `^problem: the controller has not reported`, findings(t, namespace, "status", time.Hour))

	patch(t, namespace, "appstate", `status: {projections: [{name: c, ready: false, reason: NotOwned, message: label it},
  {name: d, ready: true, reason: KeysSkipped, message: rename it}, {name: e, ready: true}]}`, "status")
	assert.Regexp(t, `^problem: ConfigMap c .*label it\nwarning: ConfigMap d .*rename it\n$`, findings(t, namespace, "status", 0))
	patch(t, namespace, "appstate", `status: {projections: null, conditions: [`+readyNow+`,
  {type: HistoryComplete, status: "False", reason: TooLarge, message: select less, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`, "status")
	assert.Regexp(t, `^warning: HistoryComplete is false .*select less\n$`, findings(t, namespace, "status", 0))
}

func TestWriteOfUnknownAgeIsNotCalledOverdue(t *testing.T) {
	namespace := shop(t, "git", "", projected)
	patch(t, namespace, "appstate", `status: {conditions: [`+readyNow+`]}`, "status")
	patch(t, namespace, "app", `{metadata: {managedFields: [{}]}, data: {k: v}}`)
	assert.Empty(t, findings(t, namespace, "status", time.Hour))
}

func TestAppStateThatCannotBeReadDoesNotEndTheExamination(t *testing.T) {
	for extension, want := range map[string]string{
		"sessions: junk": `^problem: .*extensions.sessions`, "revisions: junk": `^problem: .*extensions.revisions`,
		"readers: future": `^unchecked: .*"future"`, "journal: junk": `^problem: its packed keys cannot be read`,
	} {
		namespace := shop(t, "git", "", projected+`, extensions: {sequence: 1, tokens: 0, `+extension+`}`)
		assert.Regexp(t, want, findings(t, namespace, "packed", 0))
	}
}

func TestConfigMapThatTrailsABusyAppStateIsNoProblem(t *testing.T) {
	namespace := shop(t, "git", "", `spec: {projections: [{name: c, keys: [count]}]}, data: {count: "1"}`)
	patch(t, namespace, "appstate", `status: {conditions: [`+readyNow+`]}`, "status")
	_, err := cluster(t).Kubectl(t.Context(), `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {volumes: [{name: v, configMap: {name: c}}],
  containers: [{name: app, image: app, volumeMounts: [{name: v, mountPath: /v}]}]}}`, "create", "-n", namespace, "-f-")
	require.NoError(t, err)
	assert.Regexp(t, `^problem: pod web runs on an old value of "count"`, findings(t, namespace, "consumers", 0))

	busy := rest.CopyConfig(cluster(t).Config)
	busy.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return faults.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/pods") {
				patch(t, namespace, "app", `data: {count: "2"}`)
			}
			return next.RoundTrip(r)
		})
	})
	report, err := Examine(t.Context(), busy, Options{Namespace: namespace})
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(report.Findings), "pod web")
}

func TestSizeNearALimitNamesTheHeaviestKeys(t *testing.T) {
	namespace := shop(t, "git", "", `data: {a: x, b: x, c: x, medium: `+strings.Repeat("x", 100_000)+`}`)
	assert.Empty(t, findings(t, namespace, "size", 0))
	patch(t, namespace, "app", `data: {large: `+strings.Repeat("x", 1_100_000)+`}`)
	assert.Regexp(t, `^warning: it is at 81% .* "large" \(1100005 bytes\), "medium" \(100006 bytes\), "a" \(2 bytes\)\n$`, findings(t, namespace, "size", 0))

	var keys []string
	for i := range v1alpha1.MaxKeys {
		keys = append(keys, fmt.Sprintf("k%d: x", i))
	}
	namespace = shop(t, "git", "", "spec: {}")
	patch(t, namespace, "app", "data: {"+strings.Join(keys, ",")+"}")
	assert.Equal(t, "problem: it is at 100% of its 10000 keys\n", findings(t, namespace, "size", 0))
}

func TestMissingAndAlteredSegmentsAreFound(t *testing.T) {
	namespace := shop(t, "git", "", `spec: {packed: [jobs/]}, data: {jobs/7: x}`)
	assert.Regexp(t, `^warning: spec.packed has \["jobs/"\], but the keys under \[\] are packed`, findings(t, namespace, "packed", 0))
	st, err := store.Open(t.Context(), cluster(t).Config, namespace, "shop")
	require.NoError(t, err)
	_, err = st.Put(t.Context(), "jobs/large", make([]byte, 1<<20))
	require.NoError(t, errors.Join(err, st.Compact(t.Context())))
	st.Close()
	assert.Empty(t, findings(t, namespace, "packed", 0))

	patch(t, namespace, "git", `metadata: {labels: {app: shop}}`)
	assert.Regexp(t, `^warning: its segments do not have its labels`, findings(t, namespace, "packed", 0))
	patch(t, namespace, "git", `metadata: {labels: null}`)

	_, err = cluster(t).Kubectl(t.Context(), "", "annotate", "appstatesegments", "--all", "-n", namespace, "appstate.dev/allow-deletion=true")
	require.NoError(t, err)
	names, err := cluster(t).Kubectl(t.Context(), "", "delete", "appstatesegments", "--all", "-n", namespace, "-o", "name")
	require.NoError(t, err)
	name := "shop." + engine.Of(st).Snapshot().Object().Keys.Packed.Runs[0].ID.Suffix(0)
	assert.Regexp(t, `^problem: .* missing or altered: .*"`+name+`".*\n$`, findings(t, namespace, "packed", 0))

	for name := range strings.FieldsSeq(strings.ReplaceAll(names, "appstatesegment.appstate.dev/", "")) {
		_, err = cluster(t).Kubectl(t.Context(), `{apiVersion: appstate.dev/v1alpha1, kind: AppStateSegment, metadata: {name: `+name+`}, data: AAAA}`,
			"create", "-n", namespace, "-f-")
		require.NoError(t, err)
	}
	report, err := Examine(t.Context(), cluster(t).Config, Options{Namespace: namespace, Name: "shop"})
	require.NoError(t, err)
	assert.Regexp(t, `missing or altered: .*--drop-missing`, fmt.Sprint(report.Findings))
}

func TestPackedKeysNearTheirLimitAreNamed(t *testing.T) {
	namespace := shop(t, "git", "", `spec: {packed: [""], writeBudget: 0, protected: false}`)
	st, err := store.Open(t.Context(), cluster(t).Config, namespace, "shop")
	require.NoError(t, err)
	for key, mebibytes := range map[string]int{"a": 12, "b": 15, "c": 13, "d": 14} {
		_, err = st.Put(t.Context(), key, make([]byte, mebibytes<<20))
		require.NoError(t, err)
	}
	require.NoError(t, st.Compact(t.Context()))
	st.Close()
	assert.Regexp(t, `^warning: it is at 84% of its 64 MiB .* "b" .* "d" .* "c" `, findings(t, namespace, "packed", 0))
	require.NoError(t, cluster(t).AppStates.AppStates(namespace).Delete(t.Context(), "shop", metav1.DeleteOptions{}))
}

func TestTheReasonWhyFoldersAreNotPackedIsNamed(t *testing.T) {
	large := `data: {a/b: ` + strings.Repeat("x", 40000) + `}`
	assert.Contains(t, findings(t, shop(t, "cron", "", large), "packed", 0), `the field manager "cron" owns`)
	assert.Contains(t, findings(t, shop(t, "appstate", "", large), "packed", 0), "no writer that may create segments")
	assert.Contains(t, findings(t, shop(t, "appstate", "", large+`, ledger: {sequence: 1, commits: "", stamps: ""}`), "packed", 0), "an earlier release")
	assert.Empty(t, findings(t, shop(t, "cron", "", large+`, spec: {packed: []}`), "packed", 0))
}

func TestWriteRateIsHeldAgainstTheBudget(t *testing.T) {
	namespace := shop(t, "git", "", `spec: {}`)
	patch(t, namespace, "appstate", `status: {writeRate: 100Ki}`, "status")
	assert.Empty(t, findings(t, namespace, "write-rate", 0))
	patch(t, namespace, "appstate", `status: {writeRate: 300Ki}`, "status")
	assert.Regexp(t, `^warning: .* 300Ki .* 256Ki`, findings(t, namespace, "write-rate", 0))
	patch(t, namespace, "git", `spec: {writeBudget: 0}`)
	assert.Regexp(t, `^warning: .* no write budget`, findings(t, namespace, "write-rate", 0))

	namespace = shop(t, "git", "", `spec: {writeBudget: 1}`)
	st, err := store.Open(t.Context(), cluster(t).Config, namespace, "shop")
	require.NoError(t, err)
	defer st.Close()
	_, err = st.Put(t.Context(), "k", make([]byte, 2000))
	require.NoError(t, err)
	assert.Regexp(t, `^problem: its writers wait.*"k"`, findings(t, namespace, "write-rate", 0))
	assert.Empty(t, findings(t, namespace, "write-rate", 24*time.Hour))
}

func TestALeaderIsDeadOnceItsHeartbeatHasStoodStill(t *testing.T) {
	namespace := shop(t, "git", "", `spec: {}`)
	st, err := store.Open(t.Context(), cluster(t).Config, namespace, "shop")
	require.NoError(t, err)
	defer st.Close()
	require.NoError(t, election.Run(t.Context(), st, election.Config{Identity: "shop-0"}, func(context.Context, *election.Term) error {
		assert.Empty(t, findings(t, namespace, "leader", 0))
		assert.Regexp(t, `^problem: its leader "shop-0" of term 1 has been silent`, findings(t, namespace, "leader", time.Hour))
		return nil
	}))
	assert.Empty(t, findings(t, namespace, "leader", time.Hour), "it has released its term")
	assert.Regexp(t, `^problem: .* has no heartbeat`, findings(t, shop(t, "git", "", `leader: {term: 3, holder: a}`), "leader", 0))
}

func TestDataThatFluxWouldRemoveIsFound(t *testing.T) {
	const safe = `annotations: {kustomize.toolkit.fluxcd.io/ssa: merge}`
	for _, c := range []struct{ applier, metadata, fields, writer, want string }{
		{"git", "", `spec: {defaults: {a: b}}`, "kubectl-patch", `^$`},
		{fluxManager, safe, `spec: {defaults: {a: b}}`, "kubectl-patch", `^$`},
		{fluxManager, "", `spec: {protected: true}`, "appstate", `^$`},
		{fluxManager, "", `spec: {protected: true}`, "kubectl-patch", `^problem: Flux would take over "k" .*\n$`},
		{fluxManager, "", `spec: {defaults: {a: b}}`, "appstate", `^$`},
		{fluxManager, safe, `data: {seed: x}`, "appstate", `^warning: Flux applies "seed" .*\n$`},
	} {
		namespace := shop(t, c.applier, c.metadata, c.fields)
		patch(t, namespace, c.writer, `data: {k: v}`)
		assert.Regexp(t, c.want, findings(t, namespace, "flux", 0), c)
	}
}

func TestAllNamespacesAreExaminedPageByPage(t *testing.T) {
	for range pageSize + 1 {
		shop(t, "git", "", `leader: {term: 41, holder: paged}`)
	}
	assert.Equal(t, pageSize+1, strings.Count(findings(t, metav1.NamespaceAll, "leader", 0), `"paged"`))
}

func TestAQuotaThatAllowsNoMoreSegmentsIsAProblem(t *testing.T) {
	const segments = "count/appstatesegments.appstate.dev"
	namespace := shop(t, "git", "", `spec: {packed: [p/]}`)
	quotas, limit := cluster(t).Kube.CoreV1().ResourceQuotas(namespace), corev1.ResourceList{segments: resource.MustParse("2")}
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "objects"}, Spec: corev1.ResourceQuotaSpec{Hard: limit}}, metav1.CreateOptions{})
	require.NoError(t, err)
	for used, want := range map[string]string{"1": "^$", "2": "^problem: the ResourceQuota objects allows no more appstatesegments"} {
		quota.Status = corev1.ResourceQuotaStatus{Hard: limit, Used: corev1.ResourceList{segments: resource.MustParse(used)}}
		quota, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.Regexp(t, want, findings(t, namespace, "quota", 0))
	}
}
