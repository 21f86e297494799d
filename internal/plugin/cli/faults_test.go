package cli_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestIncrementWhoseReplyIsLostCountsOnce(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	link.Once(faults.Calls(http.MethodPut, "appstates"), faults.LoseReply(func() {}))
	assert.Equal(t, "1\n", s.through(link, cluster(t).Config).start("incr", "shop", "n").exits(0).stdout.String())
	assert.Zero(t, link.Pending())
}

func TestWriteInterruptedAfterItWasSentHasAnUnknownOutcome(t *testing.T) {
	s, link, puts := newShell(t), &faults.Link{}, faults.Calls(http.MethodPut, "appstates")
	link.Always(puts, faults.LoseRequest)
	writer := s.through(link, cluster(t).Config).start("set", "shop", "a=1", "--timeout", "0")
	require.Eventually(t, func() bool { return link.Count(puts) > 0 }, testenv.Patience, testenv.Poll)
	assert.Contains(t, writer.signal(os.Interrupt).exits(6).stderr.String(), "Read the state before you repeat it")
}

func TestWriteThatWaitsForTheBudgetSaysSoOnStandardError(t *testing.T) {
	s := newShell(t)
	// This budget saves up 100 KiB, so the first write leaves a debt of many minutes.
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"spec":{"writeBudget":"100"}}`)
	_, err := s.shop.Put(t.Context(), "large", []byte(strings.Repeat("x", 200<<10)))
	require.NoError(t, err)

	says := func(p *process) *process {
		require.Eventually(t, func() bool { return strings.Contains(p.stderr.String(), "Waiting for the write budget") }, testenv.Patience, testenv.Poll)
		return p
	}
	interrupted := says(s.start("set", "shop", "a=1", "--timeout", "0")).signal(os.Interrupt).exits(1)
	assert.Regexp(t, `error: .*raise spec.writeBudget`, interrupted.stderr.String())

	patient := says(s.start("set", "shop", "a=2", "--timeout", "0"))
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"spec":{"writeBudget":"0"}}`)
	assert.Empty(t, patient.exits(0).stdout.String())
	assert.Equal(t, "2", s.start("get", "shop", "a").exits(0).stdout.String())
}

func TestSilentServerEndsInATimeout(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	link.Always(faults.Any, faults.Hang)
	assert.Contains(t, s.through(link, cluster(t).Config).start("get", "shop", "a", "--timeout", "100ms").exits(1).stderr.String(), "raise --timeout")
}

func TestUnreachableServerIsReportedWithAdvice(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	link.Always(faults.Any, faults.LoseRequest)
	assert.Contains(t, s.through(link, cluster(t).Config).start("get", "shop", "a").exits(1).stderr.String(), "Check that the cluster is up")
}

func TestWaitEndsWhileWritesNeverStop(t *testing.T) {
	s := newShell(t)
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"spec":{"projections":[{"name":"shop","keys":["n"]}]}}`)
	s.startProgram("appstate-controller", "--namespaces", s.namespace)
	s.start("wait", "shop", "--timeout", "2m").exits(0)

	written, err := s.shop.Increment(t.Context(), "n", 1)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for tick := time.Tick(10 * testenv.Poll); ctx.Err() == nil; <-tick {
			_, _ = s.shop.Increment(ctx, "n", 1) // the last one is cancelled
		}
	})
	s.start("wait", "shop", "--timeout", "2m").exits(0)
	projected, err := strconv.ParseInt(s.kubectl("", "get", "configmap", "shop", "-o", "jsonpath={.data.n}"), 10, 64)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, projected, written)
}

func (s shell) backUpAndDelete(name string) {
	backup := s.start("export", name).exits(0).stdout.String()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, "backup.json"), []byte(backup), 0o600))
	s.kubectl("", "delete", "appstate", name)
}

func TestInterruptedRestoreIsFinishedByRunningItAgain(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	apply := func(mode string) {
		s.kubectl(`{"apiVersion":"appstate.dev/v1alpha1","kind":"AppState","metadata":{"name":"shop"},"spec":{"defaults":{"mode":"`+mode+`"}}}`,
			"apply", "--server-side", "-f", "-")
	}
	apply("blue")
	s.backUpAndDelete("shop")

	spoiled, restore := s.through(link, cluster(t).Config), []string{"import", "shop", "--from-export", "backup.json"}
	link.Once(faults.Calls(http.MethodPost, "appstates"), faults.LoseReply(func() {}))
	spoiled.start(restore...).exits(6)
	link.Once(faults.Calls(http.MethodPatch, "appstates"), faults.LoseRequest)
	assert.Contains(t, spoiled.start(restore...).exits(1).stderr.String(), "Run the same command again")
	s.start("set", "shop", "meanwhile=1").exits(0)
	spoiled.start(restore...).exits(0)

	apply("green")
	assert.Equal(t, "green 1", s.kubectl("", "get", "appstate", "shop", "-o", "jsonpath={.spec.defaults.mode} {.data.meanwhile}"))
	assert.NotContains(t, s.kubectl("", "get", "appstate", "shop", "-o", "jsonpath={.metadata.annotations}"), "appstate.dev/restoring")
}

func TestConfigMapEditedDuringAnAdoptionIsNotHandedOver(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	s.kubectl("", "create", "configmap", "old", "--from-literal", "mode=blue")
	link.Once(faults.Calls(http.MethodPut, "appstates"), func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if _, err := cluster(t).Kubectl(t.Context(), "", "-n", s.namespace, "patch", "configmap", "old", "-p", `{"data":{"mode":"green"}}`); err != nil {
			return nil, err
		}
		return send()
	})
	s.through(link, cluster(t).Config).start("import", "shop", "--from-configmap", "old", "--adopt").exits(4)
	assert.Empty(t, s.kubectl("", "get", "configmap/old", "appstate/shop", "-o", "jsonpath={.items[*].metadata.labels}{.items[*].spec}"))

	s.start("import", "shop", "--from-configmap", "old", "--adopt", "--overwrite").exits(0)
	assert.Equal(t, "green", s.start("get", "shop", "mode").exits(0).stdout.String())
}

func TestBackupsRestoreAtAnySize(t *testing.T) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	manyKeys := func(length int) map[string]string {
		data := map[string]string{}
		for i := range v1alpha1.MaxKeys - 1 {
			data[fmt.Sprintf("%0*d", length, i)] = string(every[i%128:][:1])
		}
		return data
	}
	for name, data := range map[string]map[string]string{
		"the most keys":                 manyKeys(40),
		"too large for managedFields":   manyKeys(120),
		"above the library's limit":     {"x": strings.Repeat("x", v1alpha1.MaxObjectBytes+90_000)},
		"six bytes of JSON a character": {"x": strings.Repeat("<", v1alpha1.MaxObjectBytes/6) + "\u0085\u2028\ufeff\U0001F600"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			states := cluster(t).AppStates.AppStates(s.namespace)
			saved, err := states.Create(t.Context(), &v1alpha1.AppState{
				ObjectMeta: metav1.ObjectMeta{Name: "big"}, Data: data, BinaryData: map[string][]byte{"bytes": every},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
			s.backUpAndDelete("big")
			s.start("import", "big", "--from-export", "backup.json", "--timeout", "2m").exits(0)

			restored, err := states.Get(t.Context(), "big", metav1.GetOptions{})
			require.NoError(t, err)
			assert.True(t, maps.Equal(saved.Data, restored.Data), "the data differs")
			assert.Equal(t, saved.BinaryData, restored.BinaryData)
			assert.Empty(t, restored.Annotations)
		})
	}
}
