package consulapi_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
)

func TestWebPagesAreKeptOut(t *testing.T) {
	s := newWorld(t).sidecar()
	for _, header := range [][]string{
		{"Origin", "https://example.com"}, {"Origin", "null"}, {"Origin", "http://" + s.address}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
		{"Host", "example.com:8500"}, {"Host", "localhost.example.com"}, {"Host", "127.0.0.1.example.com"}, {"Host", "0.0.0.0:8500"},
	} {
		for _, line := range []string{"GET /v1/kv/?keys", "PUT /v1/kv/a", "OPTIONS /v1/kv/a"} {
			s.refuses(http.StatusForbidden, "Permission denied", line, "", header...)
		}
	}
	// Node's fetch sends Sec-Fetch-Mode, and "none" is an address that the user typed.
	for _, header := range [][]string{{"Host", "LocalHost:1"}, {"Host", "[::1]:8500"}, {"Host", "127.0.0.1"}, {"Sec-Fetch-Mode", "cors"}, {"Sec-Fetch-Site", "none"}} {
		assert.Equal(t, "[]", s.call("GET /v1/kv/?keys", "", header...).body, header)
	}
}

func TestATokenIsNeededForEveryRequestOnceItIsSet(t *testing.T) {
	s := newWorld(t).sidecar(func(o *consulapi.Options) { o.Tokens = func() []string { return []string{"other", "sesame"} } })
	for _, header := range [][]string{nil, {"X-Consul-Token", "sesam"}, {"Authorization", "Basic sesame"}, {"X-Consul-Token", "sesame", "Origin", "null"}} {
		for _, line := range []string{"GET /v1/kv/?keys", "PUT /v1/kv/a", "GET /v1/agent/self"} {
			s.refuses(http.StatusForbidden, "Permission denied", line, "", header...)
		}
	}
	assert.Equal(t, "[]", s.call("GET /v1/kv/?keys&token=sesame", "").body)
	assert.Equal(t, "[]", s.call("GET /v1/kv/?keys", "", "Authorization", "bearer sesame").body)
	assert.Equal(t, "[]", s.call("GET /v1/kv/?keys", "", "X-Consul-Token", "sesame", "Host", "shop.default.svc").body)
}

func TestATokenFileIsReadAsEditorsSaveIt(t *testing.T) {
	for _, content := range []string{"abc", "abc\n", "abc\r\n", "\ufeffabc\r\n\r\n", " abc \n", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00"} {
		tokens, err := consulapi.ParseTokens([]byte(content))
		assert.NoError(t, err, "%q", content)
		assert.Equal(t, []string{"abc"}, tokens, "%q", content)
	}
	tokens, err := consulapi.ParseTokens([]byte("abc\r\n\r\ndef"))
	assert.NoError(t, err)
	assert.Equal(t, []string{"abc", "def"}, tokens)
	for content, reason := range map[string]string{"": "empty", "\ufeff\r\n": "empty", "abc\nd ef": "line 2", "ab\u00a0c": "ASCII", "ab\xe9": "UTF-8"} {
		_, err := consulapi.ParseTokens([]byte(content))
		assert.ErrorContains(t, err, reason, "%q", content)
	}
}

func TestAReadOnlyServerRefusesEveryWrite(t *testing.T) {
	w := newWorld(t)
	s, writer := w.sidecar(readOnly), w.sidecar()
	id := writer.session(`{"TTL":"1h"}`)
	writer.put("a", "1")
	for _, line := range []string{"PUT /v1/kv/a", "DELETE /v1/kv/a", "PUT /v1/session/create", "PUT /v1/session/renew/" + id, "PUT /v1/session/destroy/" + id} {
		s.refuses(http.StatusForbidden, "--read-only", line, "")
	}
	s.refuses(http.StatusForbidden, "--read-only", "PUT /v1/txn", `[{"KV":{"Verb":"get","Key":"a"}},{"KV":{"Verb":"delete-tree"}}]`)
	assert.Contains(t, s.ok("PUT /v1/txn", `[{"KV":{"Verb":"get","Key":"a"}},{"KV":{"Verb":"get-or-empty","Key":"b"}}]`), `"Key":"b"`)
	assert.Contains(t, s.ok("GET /v1/session/info/"+id, ""), id)
}

func TestWhatIsNotServedIsRefusedWithTheReason(t *testing.T) {
	s := newWorld(t).sidecar()
	for _, line := range []string{"GET /", "GET /v1/health/service/web", "PUT /v1/agent/service/register", "GET /v1/session/listing"} {
		s.refuses(http.StatusNotImplemented, "is not served", line, "")
	}
	s.refuses(http.StatusNotImplemented, "only the KV operations", "PUT /v1/txn", `[{"KV":{"Verb":"set","Key":"a"}},{"Node":{"Verb":"get"}}]`)
	s.refuses(http.StatusBadRequest, "not a list", "PUT /v1/txn", `[{"KV":{"Verb":"set","Key":"a"}}`)
	s.refuses(http.StatusBadRequest, "ns is not served", "PUT /v1/txn", `[{"KV":{"Verb":"set","Key":"a","Namespace":"team"}}]`)
	s.refuses(http.StatusInternalServerError, "health checks", "PUT /v1/session/create", `{"Checks":["service:web"]}`)
	s.refuses(http.StatusNotFound, "", "GET /v1/kv/a", "")

	metrics := httptest.NewRecorder()
	promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}).ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, count := range []string{`{api="kv",code="404"} 1`, `{api="other",code="501"} 3`, `{api="session",code="500"} 1`, `{api="txn",code="400"} 2`} {
		assert.Contains(t, metrics.Body.String(), "appstate_serve_requests_total"+count)
	}
}

// send writes some text to a new connection, which stays open, and returns the status of the answer.
func (s *sidecar) send(text string) (int, net.Conn) {
	conn, err := net.Dial("tcp", s.address)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, text)
	require.NoError(s.t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(s.t, err)
	defer response.Body.Close()
	return response.StatusCode, conn
}

func TestWhatPassesALimitIsRefusedWithoutWaitingForTheRest(t *testing.T) {
	const limit, start = 512 << 10, "PUT /v1/kv/a HTTP/1.1\r\nHost: localhost\r\n"
	s := newWorld(t).sidecar()
	for text, want := range map[string]int{
		start + "Content-Length: 1000000000\r\n\r\n":                                           http.StatusRequestEntityTooLarge,
		start + "Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + strings.Repeat("x", limit+1): http.StatusRequestEntityTooLarge,
		start + "X-Long: " + strings.Repeat("x", 32<<10):                                       http.StatusRequestHeaderFieldsTooLarge,
	} {
		status, conn := s.send(text)
		assert.Equal(t, want, status, "%.80s", text)
		conn.Close()
	}
	operations := strings.Repeat(`{"KV":{"Verb":"set","Key":"t"}},`, 127) + `{"KV":{"Verb":"get","Key":"t"}}`
	s.ok("PUT /v1/txn", "["+operations+"]")
	s.refuses(http.StatusRequestEntityTooLarge, "the limit is 128", "PUT /v1/txn", "["+operations+",{}]")

	s.put("a", strings.Repeat("x", limit))
	s.put("b", strings.Repeat("x", limit))
	s.refuses(http.StatusRequestEntityTooLarge, "the AppState would take", "PUT /v1/kv/c", strings.Repeat("x", limit))
}

func TestConnectionsBeyondTheLimitAreRefusedAtOnce(t *testing.T) {
	const request = "GET /v1/status/peers HTTP/1.1\r\nHost: localhost\r\n\r\n"
	s := newWorld(t).sidecar(func(o *consulapi.Options) { o.MaxConnections = 2 })
	var open []net.Conn
	for _, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests, http.StatusTooManyRequests} {
		status, conn := s.send(request)
		require.Equal(t, want, status)
		open = append(open, conn)
	}
	open[0].Close()
	eventually(t, func() bool { return s.gauge("connections") == 1 }, "the refused connections should be closed")
	status, _ := s.send(request)
	assert.Equal(t, http.StatusOK, status)
}

func TestAStopAnswersBlockingReadsAndFinishesWrites(t *testing.T) {
	w := newWorld(t)
	s := w.sidecar()
	s.put("a", "1")
	before, blocked := s.block("/v1/kv/a?raw")
	held, written := s.link.Hold(commits), make(chan answer, 1)
	go func() { written <- s.call("PUT /v1/kv/b", "2") }()
	receive(t, held.Caught)

	go s.stop()
	after := receive(t, blocked)
	assert.Equal(t, fmt.Sprint(before.status, before.body, before.index), fmt.Sprint(after.status, after.body, after.index))
	_, err := held.Deliver()
	require.NoError(t, err)
	assert.Equal(t, "true", receive(t, written).body)
}
