package cli

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// healthHandler serves the probes and the metrics. An outage is no reason to restart anything, so
// only /readyz asks outOfContact, unless that is nil.
func healthHandler(ready *atomic.Bool, notYet string, outOfContact func() bool, metrics prometheus.Gatherer) http.Handler {
	probe := func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !ready.Load():
			http.Error(w, notYet, http.StatusServiceUnavailable)
		case r.URL.Path == "/readyz" && outOfContact != nil && outOfContact():
			http.Error(w, "no contact with the API server", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", probe)
	mux.HandleFunc("GET /healthz", probe)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	return mux
}

// serveProbes answers at the address of --health-addr, unless that is empty, until stop is called.
func serveProbes(address string, probes http.Handler, log *slog.Logger) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--health-addr: %w", err)
	}
	server := &http.Server{Handler: probes, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	log.Info("Serving probes", "addr", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
