package controller

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// request is one that the controller sent. Code is zero if no reply came.
type request struct {
	method string
	url    *url.URL
	code   int
}

// wire sits between the controller and the API server. It records requests, and can
// hold up watches and fail requests.
type wire struct {
	mutex    sync.Mutex
	requests []request
	held     map[string]chan struct{}
	fault    func(*http.Request) error
	// received counts the bytes of all replies and watch events.
	received atomic.Int64
}

func (w *wire) wrap(next http.RoundTripper) http.RoundTripper {
	return faults.RoundTripper(func(r *http.Request) (reply *http.Response, err error) {
		w.mutex.Lock()
		fault := w.fault
		w.mutex.Unlock()
		if fault != nil {
			err = fault(r)
		}
		sent := request{method: r.Method, url: r.URL}
		if err == nil {
			reply, err = next.RoundTrip(r)
		}
		if err == nil {
			sent.code = reply.StatusCode
			reply.Body = &replyBody{
				Closer: reply.Body, reader: bufio.NewReader(reply.Body), wire: w, request: r,
				json: strings.HasPrefix(reply.Header.Get("Content-Type"), "application/json"),
			}
		}
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.requests = append(w.requests, sent)
		return reply, err
	})
}

// fail makes each request fail for which fault returns an error. Nil ends that.
func (w *wire) fail(fault func(*http.Request) error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.fault = fault
}

// hold delays the events of a resource until release is called.
func (w *wire) hold(resource string) (release func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	released := make(chan struct{})
	w.held[resource] = released
	return func() { close(released) }
}

// step lets the next event of a held resource through.
func (w *wire) step(resource string) {
	w.mutex.Lock()
	held := w.held[resource]
	w.mutex.Unlock()
	held <- struct{}{}
}

// sent returns the requests that have one of some methods, and part in their path.
func (w *wire) sent(part string, methods ...string) []request {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(w.requests), func(r request) bool {
		return !strings.Contains(r.url.Path, part) || len(methods) > 0 && !slices.Contains(methods, r.method)
	})
}

// changes returns the attempts to change anything that has part in its path, but for events.
func (w *wire) changes(part string) []request {
	changes := w.sent(part, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete)
	return slices.DeleteFunc(changes, func(r request) bool { return strings.Contains(r.url.Path, "/events") })
}

func (w *wire) writes(part string) int { return len(w.changes(part)) }

type replyBody struct {
	io.Closer
	reader  *bufio.Reader
	wire    *wire
	request *http.Request
	// midLine is true while part of an event in JSON has been read.
	json, midLine bool
}

// Read stops at the end of a line, which is the end of an event in a watch of AppStates.
func (b *replyBody) Read(p []byte) (int, error) {
	if _, err := b.reader.Peek(1); err != nil {
		return 0, err
	}
	b.wire.mutex.Lock()
	released := b.wire.held[path.Base(b.request.URL.Path)]
	b.wire.mutex.Unlock()
	if released != nil && !b.midLine && b.request.URL.Query().Has("watch") {
		select {
		case <-released:
		case <-b.request.Context().Done():
		}
	}
	buffered, _ := b.reader.Peek(min(len(p), b.reader.Buffered()))
	line, _, ended := bytes.Cut(buffered, []byte("\n"))
	n := len(line)
	if ended {
		n++
	}
	b.midLine = !ended && b.json
	b.wire.received.Add(int64(n))
	return b.reader.Read(p[:n])
}
