//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
)

// killer lets the test kill a worker, which has no shell, and is its container's first process.
const killer = `{"spec": {"template": {"spec": {"shareProcessNamespace": true, "terminationGracePeriodSeconds": 3, "containers": [{
	"name": "killer", "image": "busybox:1.37", "command": ["sleep", "3600"],
	"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}}}`

func TestWorkersCountEachItemOnceWhileScaledRolledAndKilled(t *testing.T) {
	w, readme := example(t, "partitions")
	// cursors reads one instant, in which the count must be the sum of the cursors.
	cursors := func() map[string]int {
		var entries []struct{ Key, Value string }
		require.NoError(t, json.Unmarshal([]byte(w.run(readme.command("list stream")+" -o json")), &entries))
		values, sum := map[string]int{}, 0
		for _, entry := range entries {
			n, err := strconv.Atoi(entry.Value)
			require.NoError(t, err)
			if values[entry.Key] = n; entry.Key != "counted" {
				sum += n
			}
		}
		require.Equal(t, sum, values["counted"], "items were counted twice: %v", values)
		delete(values, "counted")
		return values
	}
	// settles waits until the live pods hold even shares, none under the session gone, and every cursor moves.
	settles := func(pods int, gone string) {
		t.Helper()
		readme.run("rollout status")
		var want []string
		for _, pod := range w.pods("consumer") {
			want = append(want, strconv.Itoa(12/pods)+" "+pod.Name)
		}
		require.Len(t, want, pods)
		slices.Sort(want)
		w.await(readme.command("locks stream")+` | awk '$2 == "holding" && $4 != "`+gone+`" {print $3}' | LC_ALL=C sort | uniq -c | sed 's/^ *//'`, strings.Join(want, "\n"))
		before := cursors()
		require.NoError(t, wait.PollUntilContextTimeout(interrupted, poll, patience/2, true, func(context.Context) (bool, error) {
			moved := cursors()
			maps.DeleteFunc(moved, func(key string, n int) bool { return n <= before[key] })
			return len(moved) == 12, nil
		}), "a partition stands still")
	}

	readme.run("| kubectl apply", "apply -f examples")
	settles(2, "")
	readme.run("scale")
	settles(3, "")
	readme.run("restart")
	settles(3, "")

	w.run(`kubectl patch deployment consumer -p '` + killer + `'`)
	settles(3, "")
	victim := w.pods("consumer")[0].Name
	session := w.run(`kubectl appstate locks stream | awk '$2 == "sharing" && $3 == "` + victim + `" {print $4}'`)
	require.NotEmpty(t, session)
	w.run(`kubectl exec ` + victim + ` -c killer -- sh -c 'kill -9 $(busybox pidof partitions)'`)
	settles(3, session)
	readme.run("protected", "delete -f examples", "| kubectl delete")
}
