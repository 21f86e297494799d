// Package consulapi answers Consul's HTTP API for keys and sessions from one AppState.
// docs/design/consul.md says what is served, and where the answers differ from Consul's.
//
// It only translates. Each write is one transaction of the store, each read is made from one
// snapshot, and indexes and sessions are stored in the AppState. So any server can
// take over from another.
package consulapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/sessions"
)

const (
	// Resync is what the store's [store.WithResync] must be. It keeps an idle store well
	// within ContactLimit.
	Resync = 3 * time.Second
	// DefaultMaxConnections leaves room beside a thousand blocking reads.
	DefaultMaxConnections = 2048

	// maxBodyBytes and maxOperations are Consul's own limits, which clients split their work by.
	maxBodyBytes   = 512 << 10
	maxOperations  = 128
	maxHeaderBytes = 16 << 10

	headerTimeout = 10 * time.Second
	// transferTimeout bounds receiving a request, and again sending its answer.
	transferTimeout = 30 * time.Second
	idleTimeout     = 5 * time.Minute
	// writeTimeout bounds how long a write is retried, or waits for the write budget.
	writeTimeout = 30 * time.Second
	// stopTimeout bounds each of the two steps of a stop. Together they fit a pod's default grace period.
	stopTimeout = 10 * time.Second
)

// Options configures [Serve].
type Options struct {
	// Store is the AppState, opened whole and with [Resync].
	Store *engine.Engine
	// Writer is a handle of Store, which may be fenced. If it is nil, writes are refused.
	Writer Writer
	// Tokens, unless it is nil, returns those of which one must come with every request.
	Tokens func() []string
	// Shared is for a server whose clients run elsewhere, so that their sessions must outlive it.
	Shared         bool
	MaxConnections int
	Metrics        prometheus.Registerer
	Log            *slog.Logger
}

type server struct {
	Options
	// sessions is nil if Writer is.
	sessions *sessions.Manager
	served   served
	// refusals limits how many are logged.
	refusals *rate.Limiter
	metrics  *metrics
	// stopping is closed when blocking reads must end.
	stopping <-chan struct{}
}

// Serve answers requests until ctx ends, and closes the listener. It then answers the blocking
// reads, lets the writes in progress finish, and ends the sessions without a TTL that it made.
func Serve(ctx context.Context, listener net.Listener, options Options) (err error) {
	defer listener.Close()
	s := &server{Options: options, stopping: ctx.Done(), served: newServed(), refusals: rate.NewLimiter(rate.Every(10*time.Second), 20)}
	if s.metrics, err = newMetrics(options.Metrics); err != nil {
		return err
	}
	if s.Writer != nil {
		if s.sessions, err = sessions.Start(s.Store, s.Shared, logr.FromSlogHandler(s.Log.Handler())); err != nil {
			return err
		}
		defer func() {
			closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
			defer cancel()
			s.sessions.Close(closing)
		}()
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	workers.Go(func() { s.keepContact(running) })

	limit := &connectionLimit{max: int64(s.MaxConnections), gauge: s.metrics.connections}
	web := &http.Server{
		Handler: s, ConnContext: limit.opened, ConnState: limit.changed,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, ReadTimeout: transferTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	defer web.Close()
	failed := make(chan error, 1)
	workers.Go(func() { failed <- web.Serve(listener) })
	select {
	case err := <-failed:
		return fmt.Errorf("accept connections: %w", err)
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(running, stopTimeout)
	defer cancel()
	if web.Shutdown(draining) != nil {
		s.Log.Warn("Cutting off the requests that are still in progress")
	}
	return nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := s.answer(w, r)
	if err != nil {
		answer = failure(err)
		// A client that has gone needs no answer, and is no fault of the server's.
		if r.Context().Err() != nil {
			panic(http.ErrAbortHandler)
		}
		if answer.status >= http.StatusBadRequest && s.refusals.Allow() {
			s.Log.Warn("A request failed", "method", r.Method, "path", fmt.Sprintf("%.600s", r.URL.Path), "status", answer.status, "err", err)
		}
	}
	s.metrics.answered(r, answer.status)
	answer.send(w, r)
}

func (s *server) answer(w http.ResponseWriter, r *http.Request) (reply, error) {
	if isExcess(r.Context()) {
		return reply{}, refuse(http.StatusTooManyRequests, "too many open connections: --max-connections is %d", s.MaxConnections).
			with("Connection", "close")
	}
	if err := admit(r, s.Tokens); err != nil {
		return reply{}, err
	}
	body, err := readBody(w, r)
	if err != nil {
		return reply{}, err
	}
	req, err := parse(r.Method, r.URL, body)
	if err != nil {
		return reply{}, err
	}
	ctx := r.Context()
	if req.writes() {
		if s.Writer == nil {
			return reply{}, refuse(http.StatusForbidden, "Permission denied: the server runs with --read-only")
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, writeTimeout)
		defer cancel()
	}
	return req.serve(ctx, s)
}

// readBody refuses a body that says it is too large without reading any of it.
func readBody(w http.ResponseWriter, r *http.Request) (body []byte, err error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	if r.ContentLength <= maxBodyBytes {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	}
	switch {
	case r.ContentLength > maxBodyBytes, errors.As(err, new(*http.MaxBytesError)):
		// OpenTofu splits its state when it sees the words "too large".
		return nil, refuse(http.StatusRequestEntityTooLarge, "the request's body is too large: the limit is %d bytes", maxBodyBytes)
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "read the request's body: %v", err)
	}
	return body, nil
}
