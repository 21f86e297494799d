//go:build robustness

package traffic

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// Fault is something that goes wrong between one client and the API servers.
type Fault string

// The faults. Those of requests hit elections too.
const (
	LostRequest      Fault = "lost request"
	LostReply        Fault = "lost reply"
	DelayedRequest   Fault = "delayed request"
	DelayedReply     Fault = "delayed reply"
	LateRequest      Fault = "request delivered after it failed"
	DoubledRequest   Fault = "request delivered twice"
	Throttled        Fault = "429"
	ServerError      Fault = "5xx"
	ErrorAfterCommit Fault = "5xx after the write"
	ThrottledCopy    Fault = "429 after the write"
	StalledWatch     Fault = "stalled watch"
	ExpiredWatch     Fault = "expired watch"
)

// Faults lists them all.
var Faults = []Fault{
	LostRequest, LostReply, DelayedRequest, DelayedReply, LateRequest, DoubledRequest,
	Throttled, ServerError, ErrorAfterCommit, ThrottledCopy, StalledWatch, ExpiredWatch,
}

type sender = func() (*http.Response, error)

// network sends each request to a random API server, through a link that can fail.
type network struct {
	setup   Setup
	link    faults.Link
	servers atomic.Pointer[[]string]

	mu     sync.Mutex
	random *rand.Rand
}

func newNetwork(setup Setup) *network {
	n := &network{setup: setup, random: rand.New(rand.NewPCG(^setup.Seed, 0))}
	n.servers.Store(&setup.Servers)
	return n
}

func (n *network) intN(limit int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.random.IntN(limit)
}

func (n *network) upTo(most time.Duration) time.Duration { return time.Duration(n.intN(int(most))) }

func (n *network) config() *rest.Config {
	config := &rest.Config{Host: "https://" + n.setup.Servers[0], BearerToken: n.setup.Token, Timeout: requestTimeout}
	config.CAData = n.setup.CA
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return faults.RoundTripper(func(r *http.Request) (*http.Response, error) {
			servers := *n.servers.Load()
			r = r.Clone(r.Context())
			r.URL.Host, r.Host = servers[n.intN(len(servers))], ""
			return next.RoundTrip(r)
		})
	})
	return n.link.Config(config)
}

// suffer returns when the fault has taken effect.
func (n *network) suffer(fault Fault) {
	if fault == StalledWatch || fault == ExpiredWatch {
		for n.link.OpenWatches() == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		if fault == ExpiredWatch {
			n.link.ExpireWatches()
			return
		}
		// The watches stay silent until the library replaces them.
		n.link.StallWatches()
		time.Sleep(resync / 4)
		return
	}

	spoil, hits := n.spoiler(fault)
	// Only the requests that the client lives by count, but half of all are spoiled,
	// so that a retry may meet the fault again or get through.
	counts := func(r *http.Request) bool {
		return faults.Calls(http.MethodPut, "appstates")(r) || faults.Proposals(r)
	}
	if n.setup.Role == Reader {
		counts = faults.Calls(http.MethodGet, "appstates")
	}
	hit := make(chan struct{}, hits)
	heal := n.link.Always(
		func(r *http.Request) bool { return !faults.Watches(r) && n.intN(2) == 0 },
		func(r *http.Request, send sender) (*http.Response, error) {
			response, err := spoil(r, send)
			if counts(r) {
				select {
				case hit <- struct{}{}:
				default:
				}
			}
			return response, err
		})
	defer heal()
	for range hits {
		<-hit
	}
}

// spoiler returns how to spoil a request, and how many to spoil.
func (n *network) spoiler(fault Fault) (spoil faults.Fault, hits int) {
	const many, few = 4, 1 // few, if each costs the client a second or more
	serverError := func(r *http.Request, _ sender) (*http.Response, error) {
		return faults.Answer([]int{500, 502, 503, 504}[n.intN(4)], 0)(r, nil)
	}
	switch fault {
	case LostRequest:
		return faults.LoseRequest, many
	case LostReply:
		return faults.LoseReply(nil), many
	case DelayedRequest:
		return func(r *http.Request, send sender) (*http.Response, error) {
			return delay(r, send, n.upTo(requestTimeout*3/2), 0)
		}, few
	case DelayedReply:
		return func(r *http.Request, send sender) (*http.Response, error) {
			return delay(r, send, 0, n.upTo(requestTimeout*3/2))
		}, few
	case LateRequest:
		// It races with the client's attempts to find out what became of it.
		return func(_ *http.Request, send sender) (*http.Response, error) {
			time.AfterFunc(n.upTo(60*time.Millisecond), func() { discard(send) })
			return nil, faults.ErrCut
		}, many
	case DoubledRequest:
		return func(_ *http.Request, send sender) (*http.Response, error) {
			discard(send)
			response, err := send()
			if err != nil {
				// It is a proxy that sends twice. The client's own dial did not fail.
				return nil, faults.ErrCut
			}
			return response, nil
		}, many
	case Throttled:
		return faults.Answer(http.StatusTooManyRequests, 1), few
	case ServerError:
		return serverError, many
	case ErrorAfterCommit:
		return afterDelivery(serverError), many
	case ThrottledCopy:
		return afterDelivery(faults.Answer(http.StatusTooManyRequests, 0)), many
	}
	panic("no such fault: " + fault)
}

// afterDelivery is a proxy that delivers a request, and gets answer to its retry.
func afterDelivery(answer faults.Fault) faults.Fault {
	return func(r *http.Request, send sender) (*http.Response, error) {
		discard(send)
		return answer(r, send)
	}
}

func discard(send sender) {
	if response, err := send(); err == nil {
		_ = response.Body.Close()
	}
}

// delay delivers a request even if the client has stopped waiting by then.
func delay(r *http.Request, send sender, before, after time.Duration) (*http.Response, error) {
	var (
		reply *http.Response
		err   error
		done  = make(chan struct{})
	)
	time.AfterFunc(before, func() {
		defer close(done)
		defer time.Sleep(after)
		response, sendErr := send()
		if err = sendErr; err != nil {
			return
		}
		defer response.Body.Close()
		var body []byte
		if body, err = io.ReadAll(response.Body); err == nil {
			reply = new(*response)
			reply.Body = io.NopCloser(bytes.NewReader(body))
		}
	})
	select {
	case <-done:
		return reply, err
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}
