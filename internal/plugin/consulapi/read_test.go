package consulapi_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestBlockingReadsWakeForEveryWriterOfTheirKeysAndForNoOtherKeys(t *testing.T) {
	for name, target := range map[string]string{"key": "/v1/kv/conf/a?raw", "tree": "/v1/kv/conf/?recurse", "names": "/v1/kv/conf/?keys"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			reader, writer := w.sidecar(readOnly), w.sidecar()
			goPut := func(key, value string) {
				_, err := writer.store.Put(t.Context(), key, []byte(value))
				require.NoError(t, err)
			}
			// The first changes come before any client has had revisions stored.
			for i, change := range []func(key string){
				func(key string) { goPut(key, "go") },
				func(key string) { w.patch(`{"data":{"` + key + `":"patched"}}`) },
				func(key string) { w.patch(`{"data":{"` + key + `":null}}`) },
				func(key string) { writer.put(key, "put") },
				func(key string) { writer.put(key+"?flags=7", "put") },
				func(key string) { w.patch(`{"data":{"` + key + `":"patched"}}`) },
				func(key string) { goPut(key, "go") },
				func(key string) { writer.ok("DELETE /v1/kv/"+key, "") },
				func(key string) { w.patch(`{"data":{"` + key + `":"patched"}}`) },
				func(key string) { w.patch(`{"data":{"` + key + `":null}}`) },
				func(key string) { w.patch(`{"spec":{"defaults":{"` + key + `":"default"}}}`) },
				func(key string) { writer.put(key, "put") },
				func(key string) { writer.ok("DELETE /v1/kv/"+key, "") },
			} {
				before, woken := reader.block(target)
				change("other")
				reader.call("GET /v1/kv/other", "")
				require.Empty(t, woken, "change %d of another key", i)

				change("conf/a")
				after := receive(t, woken)
				now := writer.call("GET "+target, "")
				require.Equal(t, now.body, after.body, "change %d", i)
				require.Equal(t, now.index, after.index, "change %d", i)
				require.Greater(t, after.index, before.index, "change %d", i)
				// A client that was not waiting at the time is told at once.
				require.Equal(t, now.body, writer.call(fmt.Sprintf("GET %s&index=%d", target, before.index), "").body)
			}
		})
	}
}

func TestAThousandBlockingReadsCostTheAPIServerNothing(t *testing.T) {
	const reads = 1000
	w := newWorld(t)
	reader, writer := w.sidecar(readOnly), w.sidecar()
	writer.put("a", "old")
	index := reader.get("a").ModifyIndex

	start, before := time.Now(), reader.link.Count(faults.Calls("", ""))
	answers := make(chan answer, reads)
	for range reads {
		go func() { answers <- reader.call(fmt.Sprint("GET /v1/kv/a?raw&consistent&index=", index), "") }()
	}
	reader.awaitBlocked(reads)
	blocked := time.Now()
	eventually(t, func() bool { return reader.store.Staleness() < time.Since(blocked)-consulapi.Resync/10 }, "the store should resync")
	writer.put("a", "new")
	for range reads {
		require.Equal(t, "new", receive(t, answers).body)
	}
	// A resync is one request, or two if it finds a change.
	assert.LessOrEqual(t, reader.link.Count(faults.Calls("", ""))-before, 2+int(time.Since(start)/(consulapi.Resync/2)))
}

func TestReadsAreLinearizableUnlessTheyAskToBeStale(t *testing.T) {
	w := newWorld(t)
	reader, writer := w.sidecar(readOnly), w.sidecar()
	eventually(t, func() bool { return reader.link.OpenWatches() > 0 }, "the store should watch")
	for i := range 10 {
		reader.link.StallWatches()
		value := fmt.Sprint(i)
		writer.put("a", value)
		switch i % 3 {
		case 0:
			assert.Equal(t, value, reader.ok("GET /v1/kv/a?raw", ""))
		case 1:
			assert.Contains(t, reader.ok("PUT /v1/txn", `[{"KV":{"Verb":"get","Key":"a"}}]`), fmt.Sprint(`"ModifyIndex":`, writer.get("a").ModifyIndex))
		case 2: // not even a stale read goes back behind the client's index
			assert.Equal(t, value, reader.ok(fmt.Sprint("GET /v1/kv/a?raw&stale&wait=1ms&index=", writer.get("a").ModifyIndex), ""))
		}
	}
}

func TestAReadThatWaitsInVainGetsTheSameAnswerAgain(t *testing.T) {
	s := newWorld(t).sidecar()
	s.put("a", "1")
	before, start := s.call("GET /v1/kv/a", ""), time.Now()
	after := s.call(fmt.Sprint("GET /v1/kv/a?wait=200ms&index=", before.index), "")
	assert.GreaterOrEqual(t, time.Since(start), 200*time.Millisecond)
	assert.Equal(t, before.body, after.body)
	assert.Equal(t, before.index, after.index)
}

func TestADeletedAppStateIsAnErrorAndNotAnAbsentKey(t *testing.T) {
	w := newWorld(t)
	s := w.sidecar()
	s.put("a", "1")
	w.patch(`{"spec":{"protected":false}}`)
	before, blocked := s.block("/v1/kv/a?raw")
	require.NoError(t, cluster(t).AppStates.AppStates(w.namespace).Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	assert.Equal(t, http.StatusInternalServerError, receive(t, blocked).status)
	for _, line := range []string{"GET /v1/kv/a?stale", "GET /v1/kv/?keys", "PUT /v1/kv/a?cas=0", "GET /v1/session/list"} {
		s.refuses(http.StatusInternalServerError, "does not exist", line, "")
	}

	// An index of the old AppState, however high, hides no change of the new one.
	w.create()
	s.put("a", "2")
	woken := make(chan answer, 1)
	go func() { woken <- s.call(fmt.Sprint("GET /v1/kv/a?raw&index=", before.index+1<<40), "") }()
	assert.Equal(t, "2", receive(t, woken).body)
}

func TestAKeysExpiryIsAChangeEvenWhereItCannotBeCommitted(t *testing.T) {
	for _, mayCommit := range []bool{true, false} {
		for _, fallback := range []string{"", "default"} {
			t.Run(fmt.Sprint(mayCommit, fallback), func(t *testing.T) {
				w := newWorld(t)
				if fallback != "" {
					w.patch(`{"spec":{"defaults":{"code":"default"}}}`)
				}
				s, writer := w.sidecar(readOnly), w.sidecar()
				if !mayCommit {
					s.link.Always(commits, faults.Answer(http.StatusForbidden, 0))
				}
				writer.put("code", "7")
				_, err := writer.store.Put(t.Context(), "code", []byte("7"), store.TTL(2*time.Second))
				require.NoError(t, err)
				writer.stop()
				for last := (answer{body: "7"}); last.body != fallback; {
					next := s.call(fmt.Sprint("GET /v1/kv/code?raw&wait=1m&index=", last.index), "")
					require.Greater(t, next.index, last.index, next.body)
					last = next
				}
			})
		}
	}
}
