package consulapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

var commits = faults.Calls(http.MethodPut, "appstates")

func TestCASIncrementsAreExactThroughRestartsAndLostReplies(t *testing.T) {
	const clients, increments = 3, 15
	w := newWorld(t)
	var sidecars [clients]atomic.Pointer[sidecar]
	for i := range sidecars {
		sidecars[i].Store(w.sidecar())
	}
	sidecars[0].Load().put("count", "0")

	var workers sync.WaitGroup
	landed := make(chan struct{}, clients*increments)
	for client := range clients {
		workers.Go(func() {
			for done, attempt := 0, 0; done < increments && t.Context().Err() == nil; attempt++ {
				// An index from one sidecar is good at the next.
				read := sidecars[(client+attempt)%clients].Load().call("GET /v1/kv/count?raw", "")
				count, err := strconv.Atoi(read.body)
				if err != nil {
					continue
				}
				s := sidecars[(client+attempt+1)%clients].Load()
				if attempt%3 == 0 {
					s.link.Once(commits, faults.LoseReply(nil))
				}
				// A stopping server answers every request that it has begun, so no answer means no write.
				if s.call(fmt.Sprint("PUT /v1/kv/count?cas=", read.index), strconv.Itoa(count+1)).body == "true" {
					done++
					landed <- struct{}{}
				}
			}
		})
	}
	for i := range clients * increments {
		if receive(t, landed); i%10 == 5 {
			restarted := &sidecars[i/10%clients]
			restarted.Load().stop()
			restarted.Store(w.sidecar())
		}
	}
	workers.Wait()
	assert.Equal(t, strconv.Itoa(clients*increments), sidecars[0].Load().ok("GET /v1/kv/count?raw", ""))
}

// impatient gives up on a write when it is told to, as the server does after 30 seconds.
type impatient struct {
	consulapi.Writer
	giveUp context.Context
}

func (c impatient) ApplyReading(ctx context.Context, urgency engine.Urgency, reads state.Reads, edit func(*state.Draft) error) (uint64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.giveUp, cancel)()
	return c.Writer.ApplyReading(ctx, urgency, reads, edit)
}

func TestAnUnknownOutcomeIsAnErrorAndNeverFalse(t *testing.T) {
	w := newWorld(t)
	for line, body := range map[string]string{"PUT /v1/kv/a?cas=0": "1", "PUT /v1/txn": `[{"KV":{"Verb":"cas","Key":"b"}}]`} {
		ctx, giveUp := context.WithCancel(t.Context())
		s := w.sidecar(func(o *consulapi.Options) { o.Writer = impatient{o.Writer, ctx} })
		s.link.StallWatches()
		held := s.link.Hold(commits)
		answers := make(chan answer, 1)
		go func() { answers <- s.call(line, body) }()
		receive(t, held.Caught)
		giveUp()
		a := receive(t, answers)
		assert.Equal(t, http.StatusInternalServerError, a.status)
		assert.Contains(t, a.body, "outcome unknown")
	}
}

func TestCASFailsAfterAnyWritersChange(t *testing.T) {
	w := newWorld(t)
	w.patch(`{"data":{"a":"from before"}}`)
	s := w.sidecar()
	for i, change := range []func(){
		func() { w.patch(`{"data":{"a":"patched"}}`) },
		func() { w.patch(`{"data":{"a":"patched again"}}`) },
		func() { _, _ = s.store.Put(t.Context(), "a", []byte("go")) },
		func() { w.patch(`{"data":{"a":null}}`) },
	} {
		stale := s.get("a").ModifyIndex
		change()
		require.Equal(t, "false", s.ok(fmt.Sprint("PUT /v1/kv/a?cas=", stale), "lost"), "change %d", i)
		if read := s.call("GET /v1/kv/a", ""); read.status == http.StatusOK {
			s.put(fmt.Sprint("a?cas=", read.index), "kept")
		}
	}
}

func TestAFailedCASEndsTheNeedlessFailuresThatOtherKeysCause(t *testing.T) {
	w := newWorld(t)
	w.patch(`{"data":{"a":"from before"}}`)
	s := w.sidecar()
	for _, want := range []string{"false", "true"} {
		index := s.get("a").ModifyIndex
		_, err := s.store.Increment(t.Context(), "other", 1)
		require.NoError(t, err)
		assert.Equal(t, want, s.ok(fmt.Sprint("PUT /v1/kv/a?cas=", index), "new"))
	}
}

func TestATransactionReportsTheIndexesThatReadsThenShow(t *testing.T) {
	w := newWorld(t)
	s, other := w.sidecar(), w.sidecar()
	var writers sync.WaitGroup
	results := make([]answer, 16)
	for i := range results {
		writers.Go(func() {
			results[i] = []*sidecar{s, other}[i%2].call("PUT /v1/txn", fmt.Sprintf(`[{"KV":{"Verb":"set","Key":"k%d"}}]`, i))
		})
	}
	writers.Wait()
	indexes := map[uint64]bool{}
	for i, result := range results {
		index := s.get(fmt.Sprint("k", i)).ModifyIndex
		assert.Contains(t, result.body, fmt.Sprintf(`"CreateIndex":%d,"ModifyIndex":%[1]d}`, index))
		assert.Less(t, index, uint64(1<<53))
		indexes[index] = true
	}
	assert.Len(t, indexes, len(results), "transactions that share a commit must not share an index")
}

func TestWritesThatChangeNothingCommitNothing(t *testing.T) {
	s := newWorld(t).sidecar()
	s.put("a?flags=3", "1")
	assert.Equal(t, "false", s.ok("PUT /v1/kv/a?cas=5", "1"))
	s.put("a?flags=3", "1")
	s.ok("DELETE /v1/kv/absent", "")
	s.ok("DELETE /v1/kv/absent/?recurse", "")
	s.refuses(http.StatusConflict, "doesn't exist", "PUT /v1/txn", `[{"KV":{"Verb":"set","Key":"b"}},{"KV":{"Verb":"get","Key":"c"}}]`)
	assert.Equal(t, 1, s.link.Count(commits))
}

func TestDefaultsAndTypesApply(t *testing.T) {
	w := newWorld(t)
	w.patch(`{"spec":{"defaults":{"workers":"4","script":"true"},"types":[{"key":"workers","type":"Integer"},{"key":"script","readOnly":true}]}}`)
	s := w.sidecar()
	assert.Equal(t, "4", s.ok("GET /v1/kv/workers?raw", ""))
	assert.Equal(t, "false", s.ok("PUT /v1/kv/workers?cas=0", "5"))
	s.refuses(http.StatusBadRequest, "integer", "PUT /v1/kv/workers", "many")
	s.refuses(http.StatusBadRequest, "readOnly", "PUT /v1/kv/script", "true")
	s.refuses(http.StatusConflict, "integer", "PUT /v1/txn", `[{"KV":{"Verb":"set","Key":"a"}},{"KV":{"Verb":"set","Key":"workers"}}]`)
	s.refuses(http.StatusNotFound, "", "GET /v1/kv/a", "")

	// A put of the default's value is the app's own from then on.
	s.put("workers", "4")
	w.patch(`{"spec":{"defaults":{"workers":"8"}}}`)
	assert.Equal(t, "4", s.ok("GET /v1/kv/workers?raw", ""))
	s.ok("DELETE /v1/kv/workers", "")
	assert.Equal(t, "8", s.ok("GET /v1/kv/workers?raw", ""))
}

func TestOddKeysAndValuesAreKeptExactlyOrRefusedWithTheReason(t *testing.T) {
	w := newWorld(t)
	s, other := w.sidecar(), w.sidecar()
	for key, value := range map[string]string{"a b": "", "100%": "\xff\x00", "dir/": "<script>", "a+b?c#d": "\r\n", "..a/b..": "é", "ключ": "1"} {
		path := (&url.URL{Path: key}).EscapedPath()
		s.put(path+"?flags=18446744073709551615", value)
		e := other.get(path)
		assert.Equal(t, []any{key, value, uint64(1<<64 - 1)}, []any{e.Key, string(e.Value), e.Flags})
		stored, err := other.store.Get(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, value, string(stored.Value))
	}
	assert.Equal(t, "text/plain; charset=utf-8", s.call("GET /v1/kv/dir/?raw", "").header.Get("Content-Type"))

	for _, line := range []string{"PUT /v1/kv/a//b", "PUT /v1/kv//a", "PUT /v1/kv/a/./b", "DELETE /v1/kv/a/..?recurse", "PUT /v1/kv/a/%2e%2e/b"} {
		s.refuses(http.StatusBadRequest, "would be read as", line, "")
	}
	s.refuses(http.StatusBadRequest, "not UTF-8", "PUT /v1/kv/%ff", "")
	s.refuses(http.StatusBadRequest, "control character", "PUT /v1/kv/a%0ab", "")
	s.refuses(http.StatusBadRequest, "limit is 512", "PUT /v1/kv/"+strings.Repeat("k", 513), "")
	s.refuses(http.StatusBadRequest, "malformed", "PUT /v1/kv/a?cas=1;x", "")
}

func TestDeletingEverythingLeavesReservedKeys(t *testing.T) {
	s := newWorld(t).sidecar()
	_, err := s.store.Put(t.Context(), ".appstate/ha/pointer", []byte("1"))
	require.NoError(t, err)
	s.put("a", "1")
	s.ok("DELETE /v1/kv/?recurse", "")
	s.ok("PUT /v1/txn", `[{"KV":{"Verb":"set","Key":"b"}},{"KV":{"Verb":"delete-tree"}}]`)
	assert.Equal(t, "[]", s.ok("GET /v1/kv/?keys", ""))
	assert.Equal(t, "1", s.ok("GET /v1/kv/.appstate/ha/pointer?raw", ""))
}

func TestLocksChangeHandsWhileOtherWritesWaitForTheBudget(t *testing.T) {
	w := newWorld(t)
	s := w.sidecar()
	id := s.session(`{"TTL":"1h"}`)
	w.patch(fmt.Sprintf(`{"spec":{"writeBudget":"1"},"metadata":{"annotations":{%q:%q}}}`,
		format.BalanceAnnotation, format.Balance{Bytes: -1 << 20, Time: time.Now()}))
	s.call("GET /v1/kv/lock", "")

	s.put("lock?acquire="+id, "mine")
	s.put("lock?release="+id, "")
	s.client.Timeout = 500 * time.Millisecond
	s.refuses(0, "Timeout", "PUT /v1/kv/a", "1")
}

func TestASidecarsWritesTravelInProposalsAndGetTheirIndexes(t *testing.T) {
	w := newWorld(t)
	committer, s := w.sidecar(), w.sidecar()
	committer.link.PassTwice(func() { s.put("recreated", fmt.Sprint(time.Now())) })
	committer.put("tree/a", "1")
	s.link.KeepProposing(func() { committer.put("busy", fmt.Sprint(time.Now())) })
	s.link.Always(faults.Proposals, func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		committer.put("busy", fmt.Sprint(time.Now()))
		return send()
	})

	var reply struct{ Results []struct{ KV entry } }
	require.NoError(t, json.Unmarshal([]byte(s.ok("PUT /v1/txn", `[{"KV":{"Verb":"delete","Key":"recreated"}}, {"KV":{"Verb":"delete-tree","Key":"tree/"}},
		{"KV":{"Verb":"set","Key":"recreated","Flags":7}}]`)), &reply))
	assert.Positive(t, s.link.Count(faults.Proposals))
	stored := committer.get("recreated")
	assert.Equal(t, stored, reply.Results[0].KV)
	assert.Equal(t, stored.ModifyIndex, stored.CreateIndex)
	assert.Equal(t, http.StatusNotFound, committer.call("GET /v1/kv/tree/a", "").status)
	assert.Equal(t, "false", strings.TrimSpace(s.ok(fmt.Sprint("PUT /v1/kv/recreated?cas=", stored.ModifyIndex-1), "")))

	session := s.session(`{"TTL":"1h"}`)
	assert.True(t, s.acquires("lock", session))
	assert.Equal(t, session, committer.get("lock").Session)
	assert.False(t, committer.acquires("lock", committer.session(`{"TTL":"1h"}`)))
}
