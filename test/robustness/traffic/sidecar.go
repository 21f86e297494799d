//go:build robustness

package traffic

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// sidecar runs the server of `kubectl appstate serve` on the client's store, and calls it over HTTP.
type sidecar struct {
	*client
	listener net.Listener
	http     http.Client
}

func newSidecar(c *client) (*sidecar, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &sidecar{client: c, listener: listener, http: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * c.Workers()}}}, err
}

func (s *sidecar) serve(ctx context.Context) error {
	return consulapi.Serve(ctx, s.listener, consulapi.Options{
		Store: engine.Of(s.store).Engine, Writer: engine.Of(s.store), MaxConnections: consulapi.DefaultMaxConnections, Metrics: prometheus.NewRegistry(), Log: slog.Default(),
	})
}

// answer is a status, and its body. The status is 0 if the request failed.
type answer struct {
	status int
	body   []byte
}

func (a answer) String() string { return fmt.Sprintf("%d: %s", a.status, a.body) }

func (a answer) is(word string) bool {
	return a.status == http.StatusOK && string(bytes.TrimSpace(a.body)) == word
}

func (s *sidecar) call(ctx context.Context, method, path string, body []byte) answer {
	request, err := http.NewRequestWithContext(ctx, method, fmt.Sprintf("http://%s/v1/%s", s.listener.Addr(), path), bytes.NewReader(body))
	if err != nil {
		return answer{body: []byte(err.Error())}
	}
	response, err := s.http.Do(request)
	if err != nil {
		return answer{body: []byte(err.Error())}
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return answer{body: []byte(err.Error())}
	}
	return answer{response.StatusCode, body}
}

// kv is an entry in an answer, or an operation of a transaction.
type kv struct {
	Verb, Session      string `json:",omitempty"`
	Key                string
	Value              []byte
	Index, ModifyIndex uint64 `json:",omitempty"`
}

func (s *sidecar) transact(ctx context.Context, operations ...kv) answer {
	wrapped := make([]struct{ KV kv }, len(operations))
	for i := range operations {
		wrapped[i].KV = operations[i]
	}
	body, _ := json.Marshal(wrapped) // strings and numbers cannot fail to encode
	return s.call(ctx, http.MethodPut, "txn", body)
}

// contend takes one of Consul's locks again and again, and writes under it with check-session.
// It gives the lock up in each of the three ways, and then tries to write once more. Answers
// hardly matter, since the stored revisions show what each write did.
func (s *sidecar) contend(running context.Context) error {
	random := rand.New(rand.NewPCG(s.Seed, uint64(s.Workers())+1))
	for running.Err() == nil {
		time.Sleep(between(random, 0, s.Lease()/8))
		var session struct{ ID string }
		if json.Unmarshal(s.call(running, http.MethodPut, "session/create", fmt.Appendf(nil, `{"TTL":"%s","LockDelay":"1ms"}`, s.Lease()/2)).body, &session) != nil {
			continue
		}
		write := func() bool {
			return s.transact(running, kv{Verb: "check-session", Key: history.ConsulLockKey, Session: session.ID},
				kv{Verb: "set", Key: history.ConsulGuardedKey, Value: fmt.Appendf(nil, "%s %d", session.ID, s.calls.Add(1))}).status == http.StatusOK
		}
		acquire := func() answer {
			return s.call(running, http.MethodPut, "kv/"+history.ConsulLockKey+"?acquire="+session.ID, []byte(session.ID))
		}
		for acquire().is("false") {
			time.Sleep(Lease / 16)
		}
		if !write() {
			continue
		}
		switch random.IntN(3) {
		case 0:
			s.call(running, http.MethodPut, "kv/"+history.ConsulLockKey+"?release="+session.ID, nil)
		case 1:
			s.call(running, http.MethodPut, "session/destroy/"+session.ID, nil)
			time.Sleep(Lease / 4)
		default:
			for write() { // until the session has expired
				time.Sleep(Lease / 16)
			}
		}
		write()
		s.report(Report{WroteUnlocked: true})
	}
	return nil
}
