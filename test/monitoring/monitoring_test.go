// Package monitoring_test holds the alerts and the dashboard of config/prometheus to a real Prometheus.
package monitoring_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/controller"
	"github.com/appstate-dev/appstate/internal/plugin/cli"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/test/consul/peer"
)

// This binary is the plugin and the controller too, under their names.
func TestMain(m *testing.M) {
	switch os.Args[0] {
	case "kubectl-appstate":
		os.Exit(cli.Main(os.Args))
	case "appstate-controller":
		os.Exit(controller.Main(os.Args[1:]))
	}
	testenv.Main(m)
}

func program(t *testing.T, name string) string {
	prometheus, err := peer.Install(t.Context(), "prometheus")
	if errors.Is(err, peer.ErrUnavailable) {
		t.Skip(err)
	}
	require.NoError(t, err)
	return filepath.Join(filepath.Dir(prometheus), name)
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	require.NoError(t, err)
	return string(text)
}

// rules returns the alerts as a rule file in JSON.
func rules(t *testing.T) string {
	text, err := yaml.YAMLToJSON([]byte(read(t, "config/prometheus/alerts.yaml")))
	require.NoError(t, err)
	return gjson.GetBytes(text, "spec").Raw
}

func TestEachAlertFiresOnItsOwnTroubleAlone(t *testing.T) {
	const shop = `{namespace="a",name="shop"}`
	healthy := map[string]string{
		"appstate_size_limit_bytes": "100+0", "appstate_keys_limit": "100+0", "appstate_packed_limit_bytes": "100+0",
		"appstate_packed_keys_limit": "100+0", "appstate_sessions_limit": "100+0",
		"appstate_size_bytes" + shop: "79+0", "appstate_keys" + shop: "79+0", "appstate_packed_bytes" + shop: "79+0",
		"appstate_packed_keys" + shop: "79+0", "appstate_sessions" + shop: "79+0",
		"appstate_write_rate_bytes_per_second" + shop: "79+0", "appstate_write_budget_bytes_per_second" + shop: "100+0",
		"appstate_projection_ready" + shop: "1+0", "appstate_projection_stalled" + shop: "0+0",
		// A rollout has all of these for a moment.
		"appstate_has_leader" + shop: "1+0x56 0 0 1+0", "appstate_term" + shop: "1+0x56 3 5 7+0", "appstate_dead_sessions" + shop: "0+0x56 1 1 0+0",
		"appstate_unheld_partitions" + shop: "0+0x56 4 4 0+0", "appstate_store_refused_fences_total": "0+0x56 5 9 9+0",
	}
	troubles := map[string]map[string]string{
		"":                           {},
		"AppStateControllerDown":     {"appstate_size_limit_bytes": "_"},
		"AppStateProjectionStalled":  {"appstate_projection_ready" + shop: "0+0", "appstate_projection_stalled" + shop: "1+0"},
		"AppStateProjectionFailing":  {"appstate_projection_ready" + shop: "0+0"},
		"AppStateNearSizeLimit":      {"appstate_size_bytes" + shop: "81+0"},
		"AppStateNearKeyLimit":       {"appstate_keys" + shop: "81+0"},
		"AppStateNearPackedLimit":    {"appstate_packed_keys" + shop: "81+0"},
		"AppStateAtWriteBudget":      {"appstate_write_rate_bytes_per_second" + shop: "81+0"},
		"AppStateWritesMayFillEtcd":  {"appstate_write_rate_bytes_per_second" + shop: "2000000+0", "appstate_write_budget_bytes_per_second" + shop: "0+0"},
		"AppStateHasNoLeader":        {"appstate_has_leader" + shop: "0+0"},
		"AppStateLeaderChangesOften": {"appstate_term" + shop: "1+1"},
		"AppStateHasDeadSessions":    {"appstate_dead_sessions" + shop: "1+0"},
		"AppStateNearSessionLimit":   {"appstate_sessions" + shop: "81+0"},
		"AppStatePartitionsUnheld":   {"appstate_unheld_partitions" + shop: "1+0"},
		"AppStateFencesRefused":      {"appstate_store_refused_fences_total": "0+1"},
	}
	for _, alert := range gjson.Get(rules(t), "groups.#.rules.#.alert|@flatten").Array() {
		require.Contains(t, troubles, alert.Str)
	}

	cases := "rule_files: [rules.json]\ntests:\n"
	for alert, trouble := range troubles {
		cases += fmt.Sprintf("- name: %q\n  interval: 1m\n  input_series:\n", alert)
		for series, values := range healthy {
			cases += fmt.Sprintf("  - {series: %q, values: %sx60}\n", series, cmp.Or(trouble[series], values))
		}
		firing := fmt.Sprintf(`{labels: '{alertname="%s"}', value: 1}`, alert)
		if alert == "" {
			firing = ""
		}
		cases += fmt.Sprintf("  promql_expr_test:\n  - {expr: 'count by (alertname) (max_over_time(ALERTS{alertstate=\"firing\"}[1h]))', eval_time: 1h, exp_samples: [%s]}\n", firing)
	}
	dir := t.TempDir()
	require.NoError(t, errors.Join(
		os.WriteFile(filepath.Join(dir, "rules.json"), []byte(rules(t)), 0o600), os.WriteFile(filepath.Join(dir, "cases.yaml"), []byte(cases), 0o600)))
	for _, args := range [][]string{{"check", "rules", "rules.json"}, {"test", "rules", "cases.yaml"}} {
		_, err := testenv.Output(t.Context(), dir, append([]string{program(t, "promtool")}, args...)...)
		assert.NoError(t, err)
	}
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// start runs a program under a name until the test ends.
func start(t *testing.T, path, name string, args ...string) {
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Args[0], cmd.Env, cmd.Stderr = name, append(os.Environ(), "KUBECONFIG="+testenv.Shared(t).Kubeconfig), t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
}

func fetch(ctx context.Context, method, target string) string {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+target, nil)
	if err != nil {
		return err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// busyShop has a leader, a holder of a lock and of three partitions, and a waiter.
func busyShop(t *testing.T, namespace string) {
	cluster, ctx := testenv.Shared(t), t.Context()
	_, err := cluster.Kubectl(ctx, `{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop}, spec: {projections: [{name: shop}]}}`, "apply", "-n", namespace, "-f", "-")
	require.NoError(t, err)
	st, err := store.Open(ctx, cluster.Config, namespace, "shop")
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { running.Wait(); st.Close() })
	running.Go(func() {
		_ = election.Run(ctx, st, election.Config{Identity: "shop-0"}, func(ctx context.Context, _ *election.Term) error { <-ctx.Done(); return nil })
	})
	for range 2 {
		running.Go(func() {
			_ = session.Run(ctx, st, session.Config{}, func(ctx context.Context, s *session.Session) error {
				if _, err := s.Lock(ctx, "job"); err != nil {
					return err
				}
				return s.Share(ctx, "stream", 3, func(context.Context, *session.Partition) error { return nil })
			})
		})
	}
}

func TestTheDashboardsQueriesFindWhatTheProgramsExport(t *testing.T) {
	namespace, dir := testenv.Shared(t).Namespace(t), t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	busyShop(t, namespace)
	ofController, ofServe, ofSync, consul, prometheus := freeAddress(t), freeAddress(t), freeAddress(t), freeAddress(t), freeAddress(t)
	start(t, self, "appstate-controller", "--namespaces", namespace, "--metrics-bind-address", ofController, "--metrics-secure=false")
	start(t, self, "kubectl-appstate", "serve", "shop", "-n", namespace, "--listen", consul, "--health-addr", ofServe)
	start(t, self, "kubectl-appstate", "sync", "shop", t.TempDir(), "-n", namespace, "--health-addr", ofSync)
	config := fmt.Sprintf(`{global: {scrape_interval: 250ms}, scrape_configs: [{job_name: all, static_configs: [{targets: [%q, %q, %q]}]}]}`, ofController, ofServe, ofSync)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
	start(t, program(t, "prometheus"), "prometheus", "--config.file", filepath.Join(dir, "config.yaml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", prometheus)

	variables := strings.NewReplacer("$namespace", namespace, "$name", ".*", "$__rate_interval", "1m")
	finds := func(query string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			answer := fetch(t.Context(), http.MethodGet, prometheus+"/api/v1/query?query="+url.QueryEscape(variables.Replace(query)))
			assert.Positive(c, gjson.Get(answer, "data.result.#").Int(), "%s: %s", query, answer)
		}, testenv.Patience, 10*testenv.Poll)
	}
	require.Eventually(t, func() bool { return fetch(t.Context(), http.MethodPut, consul+"/v1/kv/a") == "true" }, testenv.Patience, testenv.Poll)
	for _, query := range []string{
		`appstate_leader_info{identity="shop-0"}`, "appstate_has_leader == 1", "appstate_term == 1", "appstate_sessions == 2", "appstate_dead_sessions == 0",
		"appstate_lock_waiters == 1", "appstate_partitions == 3", "appstate_unheld_partitions == 0",
	} {
		finds(query)
	}
	queries := gjson.Get(read(t, "config/prometheus/dashboard.json"), "panels.#.targets.#.expr|@flatten").Array()
	require.NotEmpty(t, queries)
	for _, query := range queries {
		finds(query.Str)
	}
	for _, name := range regexp.MustCompile(`\bappstate_[a-z_]+`).FindAllString(rules(t)+read(t, "docs/reference/metrics.md"), -1) {
		if name != "appstate_namespace" {
			finds(name)
		}
	}
}
