package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
)

type serveFlags struct {
	listen, tokenFile, certDir, healthAddr string
	readOnly                               bool
	maxConnections                         int
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve NAME",
		Short: "Answer Consul's API for keys and sessions from an AppState",
		Long: `Answer Consul's HTTP API for keys and sessions from an AppState.

Any Consul client can then read, write, watch and lock the AppState's keys. Whoever
reaches the address has this command's rights, so one that is not loopback needs
--token-file. Such a server is shared: it is not ready while it is out of contact,
and its sessions without a TTL outlive it. On SIGTERM, serve answers the blocking
reads and finishes the writes.`,
		Example: `  # As a sidecar, with a startup probe on /readyz
  kubectl-appstate serve shop --health-addr :8081

  # On a laptop
  kubectl appstate serve shop &
  consul kv put mode green`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return untilInterrupted(cmd.Context(), func(ctx context.Context) error { return a.serve(ctx, args[0], f) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8500", "Answer at this address")
	flags.StringVar(&f.tokenFile, "token-file", "", "Refuse requests that lack one of the tokens in this file")
	flags.StringVar(&f.certDir, "cert-dir", "", "Serve TLS with tls.crt and tls.key from this directory")
	flags.BoolVar(&f.readOnly, "read-only", false, "Refuse every write")
	flags.StringVar(&f.healthAddr, "health-addr", "", "Serve /readyz, /healthz and /metrics at this address, such as :8081")
	flags.IntVar(&f.maxConnections, "max-connections", consulapi.DefaultMaxConnections, "Refuse connections beyond this many")
	return cmd
}

func (a *app) serve(ctx context.Context, name string, f serveFlags) error {
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	switch {
	case err != nil:
		return usagef("--listen: %w", err)
	case !address.IP.IsLoopback() && f.tokenFile == "":
		return usagef("--listen %q is not a loopback address, so it needs --token-file", f.listen)
	case f.maxConnections < 1:
		return usagef("--max-connections must be positive")
	}
	registry, log := prometheus.NewRegistry(), slog.New(slog.NewTextHandler(a.ErrOut, nil))
	options := consulapi.Options{MaxConnections: f.maxConnections, Metrics: registry, Log: log, Shared: !address.IP.IsLoopback()}
	if f.tokenFile != "" {
		if options.Tokens, err = a.tokens(f.tokenFile, log); err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
	}
	var secure *tls.Config
	if f.certDir != "" {
		if secure, err = serverTLS(f.certDir, log); err != nil {
			return fmt.Errorf("--cert-dir: %w", err)
		}
	} else if options.Shared {
		log.Warn("Without --cert-dir, tokens and values cross the network in clear")
	}

	var ready atomic.Bool
	// options.Store is set before ready is.
	outOfContact := func() bool { return options.Shared && options.Store.Staleness() >= consulapi.ContactLimit }
	stopProbes, err := serveProbes(f.healthAddr, healthHandler(&ready, "opening the AppState", outOfContact, registry), log)
	if err != nil {
		return err
	}
	defer stopProbes()

	storeOptions := []store.Option{store.WithResync(consulapi.Resync), store.WithMetrics(registry), store.WithLogger(logr.FromSlogHandler(log.Handler()))}
	var (
		st     *store.Store
		handle writer
	)
	if f.readOnly {
		st, err = a.open(ctx, name, storeOptions...)
	} else {
		st, handle, err = a.openForWriting(ctx, name, false, storeOptions...)
	}
	if err != nil {
		return err
	}
	defer st.Close()
	if options.Store = engine.Of(st).Engine; handle != nil {
		options.Writer = engine.Of(handle)
	}
	var listener net.Listener
	if listener, err = net.ListenTCP("tcp", address); err != nil {
		return fmt.Errorf("--listen: %w", err)
	} else if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	ready.Store(true)
	log.Info("Ready", "listen", listener.Addr().String())
	return consulapi.Serve(ctx, listener, options)
}
