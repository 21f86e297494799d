package faults

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// ErrCut is what the client sees of a lost request or reply.
var ErrCut = errors.New("faults: the connection was cut")

// LoseRequest fails a request that never reaches the server.
func LoseRequest(*http.Request, func() (*http.Response, error)) (*http.Response, error) {
	return nil, ErrCut
}

// LoseReply lets the server handle a request, calls meanwhile unless it is nil,
// and fails the request.
func LoseReply(meanwhile func()) Fault {
	return func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if meanwhile != nil {
			meanwhile()
		}
		return nil, ErrCut
	}
}

// Hang neither delivers nor answers a request.
func Hang(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// Slow adds half of roundTrip to each direction.
func Slow(roundTrip time.Duration) Fault {
	return func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		time.Sleep(roundTrip / 2)
		defer time.Sleep(roundTrip / 2)
		return send()
	}
}

// Answer replies with a failure in the server's place, with a Retry-After header
// if retryAfterSeconds is positive.
func Answer(code, retryAfterSeconds int) Fault {
	return func(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
		header := http.Header{"Content-Type": {"application/json"}}
		if retryAfterSeconds > 0 {
			header.Set("Retry-After", fmt.Sprint(retryAfterSeconds))
		}
		body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","message":"injected %d","code":%[1]d}`, code)
		return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader(body)), Request: r}, nil
	}
}

// Held is a request that has been stopped on its way.
type Held struct {
	// Caught is closed when the request has been stopped.
	Caught chan struct{}

	send    func() (*http.Response, error)
	replies chan *http.Response
}

// Hold stops the next request that matches. The client waits until it gives up, or
// until Deliver.
func (l *Link) Hold(match Match) *Held {
	h := &Held{Caught: make(chan struct{}), replies: make(chan *http.Response, 1)}
	l.Once(match, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		h.send = send
		close(h.Caught)
		select {
		case response := <-h.replies:
			return response, nil
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	})
	return h
}

// Deliver waits for the request, passes it on, and returns the server's status code.
func (h *Held) Deliver() (int, error) {
	<-h.Caught
	response, err := h.send()
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	reply := *response
	reply.Body = io.NopCloser(strings.NewReader(string(body)))
	h.replies <- &reply
	return response.StatusCode, nil
}

// AfterRetention is a time for [DateAhead], by which retired segments are no longer kept.
const AfterRetention = 80 * time.Second

// DateAhead lets the server answer, as if its clock were ahead by some time, or behind.
func DateAhead(by time.Duration) Fault {
	return func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err == nil {
			response.Header.Set("Date", time.Now().Add(by).UTC().Format(http.TimeFormat))
		}
		return response, err
	}
}
