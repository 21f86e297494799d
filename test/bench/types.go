package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/scorecard"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func init() { benchmarks["types"] = typesRows }

const routesSchema = `{"type": "object", "required": ["routes"], "properties": {"revision": {"type": "integer"}, "routes": {"type": "array",
	"items": {"type": "object", "required": ["name", "url"], "additionalProperties": false, "properties": {
	"name": {"type": "string", "pattern": "^[a-z0-9-]+$"}, "url": {"type": "string", "format": "uri"},
	"timeout": {"type": "string", "format": "duration"}, "weight": {"type": "integer", "minimum": 0}}}}}}`

// typesRows compares a lone writer's puts with types and without.
func typesRows(ctx context.Context, cluster *testenv.Cluster, namespace string) (rows []scorecard.Row, _ error) {
	var globs, names []v1alpha1.KeyType
	for i := range 32 {
		globs = append(globs, v1alpha1.KeyType{Key: fmt.Sprintf("tenants/*/limit-%d", i), Type: v1alpha1.ValueTypeInteger})
		names = append(names, v1alpha1.KeyType{Key: fmt.Sprintf("tenants/b/limit-%d", i)})
	}
	route := `{"name": "route-1", "url": "https://backend-1.example.com/api/v1", "timeout": "30s", "weight": 100}`
	routes := strings.Repeat(route+",", 99) + route
	for _, c := range []struct {
		work, beside, key string
		types, others     []v1alpha1.KeyType
		value             func(n int) string
		mark              float64
	}{
		{"a put under 32 globs", "no types", "tenants/a/limit-31", globs, nil, strconv.Itoa, 1.1},
		{"the same", "32 entries that check nothing", "tenants/a/limit-31", globs, names, strconv.Itoa, 1.1},
		{
			"a put of 10 kB of JSON under a schema", "no types", "routes.json",
			[]v1alpha1.KeyType{{Key: "routes.json", Type: v1alpha1.ValueTypeJSON, Schema: &runtime.RawExtension{Raw: json.RawMessage(routesSchema)}}}, nil,
			func(n int) string { return fmt.Sprintf(`{"revision": %d, "routes": [%s]}`, n, routes) }, 1.2,
		},
	} {
		var counters []*counter
		for _, types := range [][]v1alpha1.KeyType{c.types, c.others} {
			s, n := site{cluster: cluster, namespace: namespace, clients: 1, others: 99, types: types}, 0
			name, err := s.appState(ctx)
			if err != nil {
				return nil, err
			}
			writer, err := s.storesOf(ctx, name, func(ctx context.Context, st *store.Store, _ int) error {
				n++
				_, err := st.Put(ctx, c.key, []byte(c.value(n)))
				return err
			})
			if err != nil {
				return nil, err
			}
			defer writer.close()
			counters = append(counters, writer)
		}
		var tallies [2]tally
		for round := range 40 {
			if err := tallies[round%2].round(ctx, counters[round%2], 1, writeRoundTime/5); err != nil {
				return nil, err
			}
		}
		with, without := scorecard.Median(tallies[0].latencies), scorecard.Median(tallies[1].latencies)
		rows = append(rows, durations(c.work, c.beside, with, without).AtMost(with.Seconds()/without.Seconds(), c.mark))
	}
	return rows, nil
}
