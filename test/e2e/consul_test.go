//go:build e2e

package e2e

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShellAppsTakeTurnsAtAConsulLockThroughTheirSidecars(t *testing.T) {
	w, readme := example(t, "consul")
	readme.run("| kubectl apply", "apply -f examples", "rollout status")
	// Each pod has sold at least three.
	w.await(readme.command("logs")+` | cut -d ' ' -f 1 | sort | uniq -c`, `(\s*([3-9]|\d\d+) \S+){2}`)

	tickets := map[int]bool{}
	for _, match := range regexp.MustCompile(`sold ticket (\d+)`).FindAllStringSubmatch(readme.run("logs"), -1) {
		ticket, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		require.False(t, tickets[ticket], "ticket %d was sold twice", ticket)
		tickets[ticket] = true
	}
	sold, err := strconv.Atoi(readme.run("get tickets"))
	require.NoError(t, err)
	assert.GreaterOrEqual(t, len(tickets), 6)
	assert.GreaterOrEqual(t, sold, len(tickets))
	for _, pod := range w.pods("tickets") {
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
		assert.Zero(t, pod.Status.InitContainerStatuses[0].RestartCount)
	}
	readme.run("protected", "delete -f examples", "| kubectl delete")
}
