package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

const (
	// probeTimeout is how long a request may go unanswered before its connection is
	// probed, and how long the probe may then take.
	probeTimeout = 2 * time.Second
	// maxWarnings is how many different warnings are passed on.
	maxWarnings = 32
)

// connection is the way to the API server. It closes TCP connections that have gone
// silent, keeps the server's time, and passes its warnings on.
type connection struct {
	http     *http.Client
	root     *url.URL
	warnings rest.WarningHandlerWithContext

	// heard counts the responses and watch events so far.
	heard   atomic.Int64
	probing atomic.Bool

	mu sync.Mutex
	// earliest and latest bound the server's time.
	earliest, latest reading
	warned           map[string]bool
}

// ownDialer keeps our TCP connections apart from those of the app's other clients, which
// would otherwise share them, and lose their requests when we close one.
var ownDialer = &transport.DialHolder{Dial: (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext}

func newConnection(config *rest.Config) (*connection, error) {
	root, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	settings, err := config.TransportConfig()
	if err != nil {
		return nil, err
	}
	settings.DialHolder = cmp.Or(settings.DialHolder, ownDialer)
	roundTripper, err := transport.New(settings)
	if err != nil {
		return nil, err
	}
	c := &connection{
		http: &http.Client{Transport: roundTripper, CheckRedirect: keepMethod}, root: root,
		warnings: rest.WarningLogger{}, warned: map[string]bool{},
	}
	if config.WarningHandlerWithContext != nil {
		c.warnings = config.WarningHandlerWithContext
	} else if config.WarningHandler != nil {
		c.warnings = withoutContext{config.WarningHandler}
	}
	return c, nil
}

type withoutContext struct{ rest.WarningHandler }

func (h withoutContext) HandleWarningHeaderWithContext(_ context.Context, code int, agent, text string) {
	h.HandleWarningHeader(code, agent, text)
}

// keepMethod stops net/http from following a redirected write with a GET, whose
// reply would pass for that of the write.
func keepMethod(next *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	if next.Method != via[0].Method || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// do sends a request. If it goes out on a connection that was open already, and gets no
// answer for a while, that connection is probed.
func (c *connection) do(req *http.Request) (*http.Response, error) {
	patience := probeTimeout
	if deadline, ok := req.Context().Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	var reused atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { reused.Store(info.Reused) }}
	timer := time.AfterFunc(patience, func() {
		if reused.Load() {
			c.probe()
		}
	})
	defer timer.Stop()

	sent := time.Now()
	response, err := c.http.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err != nil {
		return nil, err
	}
	c.heard.Add(1)
	c.noteDate(DateOf(response), sent)
	c.warn(req.Context(), response.Header)
	return response, nil
}

// probe asks for something that even a busy server answers at once, and closes the
// connection if nothing comes. HTTP/2 would send every retry down a connection that a
// load balancer has dropped, until its own pings give up after 45 seconds.
func (c *connection) probe() {
	if !c.probing.CompareAndSwap(false, true) {
		return
	}
	defer c.probing.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	var used atomic.Pointer[net.Conn]
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { used.Store(&info.Conn) }}
	// The server's priority and fairness exempts /livez. A refusal is an answer too.
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), http.MethodGet, c.root.JoinPath("livez").String()+"?exclude=etcd", nil)
	if err != nil {
		return
	}
	heard := c.heard.Load()
	// This runs beside the request, which a full send buffer can block past its deadline.
	defer context.AfterFunc(ctx, func() {
		if conn := used.Load(); conn != nil && c.heard.Load() == heard {
			closeAtOnce(*conn)
		}
	})()
	if response, err := c.http.Do(req); err == nil {
		_ = response.Body.Close()
	}
}

// closeAtOnce skips TLS's goodbye, which would wait for the silent peer.
func closeAtOnce(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

// warn passes each warning on once, since every commit would repeat it.
func (c *connection) warn(ctx context.Context, header http.Header) {
	warnings, _ := utilnet.ParseWarningHeaders(header.Values("Warning"))
	for _, w := range warnings {
		c.mu.Lock()
		first := !c.warned[w.Text] && len(c.warned) < maxWarnings
		if first {
			c.warned[w.Text] = true
		}
		c.mu.Unlock()
		if first {
			c.warnings.HandleWarningHeaderWithContext(ctx, w.Code, w.Agent, w.Text)
		}
	}
}
