package consulapi_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
)

func TestAWatchersIndexMovesOnlyForItsOwnKeys(t *testing.T) {
	for name, written := range map[string]bool{"written through serve": true, "never written through serve": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := w.sidecar()
			w.patch(`{"data":{"app/a":"1","other":"1"}}`)
			if written {
				s.put("app/b", "1")
			}
			for _, target := range []string{"app/?recurse", "app/?keys", "app/a?", "app/absent?", "none/?recurse"} {
				first := s.call("GET /v1/kv/"+target, "")
				w.patch(`{"data":{"other":"2"}}`)
				require.NoError(t, s.store.Delete(t.Context(), "other"))
				again := s.call(fmt.Sprintf("GET /v1/kv/%s&wait=50ms&index=%d", target, first.index), "")
				assert.Equal(t, first.index, again.index, target)
				assert.Equal(t, first.status, again.status, target)
			}
			for _, change := range []string{`{"app/new":"1"}`, `{"app/new":"2"}`, `{"app/new":null}`} {
				first := s.call("GET /v1/kv/app/?recurse", "")
				w.patch(`{"data":` + change + `}`)
				assert.Greater(t, s.call(fmt.Sprint("GET /v1/kv/app/?recurse&index=", first.index), "").index, first.index, change)
			}
		})
	}
}

func TestElectionsMoveNoIndex(t *testing.T) {
	w := newWorld(t)
	s := w.sidecar()
	s.put("app/a", "1")
	before := s.call("GET /v1/kv/app/?recurse", "")
	for range 3 {
		require.NoError(t, election.Try(t.Context(), s.store, election.Config{}, func(ctx context.Context, term *election.Term) error {
			return term.Publish(ctx, "web", "10.0.0.1")
		}))
	}
	after := w.sidecar().call("GET /v1/kv/app/?recurse", "")
	assert.Equal(t, before.body, after.body)
	assert.Equal(t, before.index, after.index)

	// A value that was changed and put back among them still fails an old condition.
	old := s.get("app/a").ModifyIndex
	w.patch(`{"data":{"app/a":"2"}}`)
	w.patch(`{"data":{"app/a":"1"}}`)
	assert.Equal(t, "false", w.sidecar().ok(fmt.Sprint("PUT /v1/kv/app/a?cas=", old), "3"))
}

func TestWhatClientsTakeForGranted(t *testing.T) {
	var log strings.Builder
	s := newWorld(t).sidecar(func(o *consulapi.Options) { o.Log = slog.New(slog.NewTextHandler(&log, nil)) })
	assert.Equal(t, "{}", s.ok("GET /v1/catalog/services", ""))
	id := s.session(`{"Node":"db-0","TTL":"1h"}`)
	assert.Contains(t, s.ok("GET /v1/session/info/"+id, ""), `"Node":"db-0"`)
	assert.Contains(t, s.ok("GET /v1/session/node/db-0", ""), id)
	assert.Equal(t, "[]", s.ok("GET /v1/session/node/shop", ""))

	for range 100 {
		s.refuses(http.StatusNotImplemented, "is not served", "GET /v1/health/service/web?token=secret", "")
	}
	s.stop()
	assert.InDelta(t, 22, strings.Count(log.String(), "path=/v1/health/service/web status=501"), 2)
	assert.NotContains(t, log.String(), "secret")
}
