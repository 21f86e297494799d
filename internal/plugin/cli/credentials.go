package cli

import (
	"crypto/tls"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/appstate-dev/appstate/internal/plugin/consulapi"
)

// rereadEvery is how old the credentials of serve may be when they are used.
const rereadEvery = time.Second

// reread returns a function that gives the result of a recent load. After the first, a load that
// fails is logged and changes nothing.
func reread[T any](log *slog.Logger, flag string, load func() (T, error)) (func() T, error) {
	latest, err := load()
	var (
		mu     sync.Mutex
		loaded = time.Now()
		failed bool
	)
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) >= rereadEvery {
			next, err := load()
			if err == nil {
				latest = next
			} else if !failed {
				log.Error("Keeping what was read before", "flag", flag, "err", err)
			}
			loaded, failed = time.Now(), err != nil
		}
		return latest
	}, err
}

// tokens follows a file. A pipe is read only once.
func (a *app) tokens(path string, log *slog.Logger) (func() []string, error) {
	load := func() ([]string, error) {
		content, err := a.input.Read(path, consulapi.MaxTokenFileBytes)
		if err != nil {
			return nil, err
		}
		return consulapi.ParseTokens(content)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		load = sync.OnceValues(load)
	}
	return reread(log, "--token-file", load)
}

// serverTLS follows the two files of a mounted TLS Secret. It offers no HTTP/2, so that --max-connections also bounds the requests.
func serverTLS(dir string, log *slog.Logger) (*tls.Config, error) {
	certificate, err := reread(log, "--cert-dir", func() (tls.Certificate, error) {
		return tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	})
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return new(certificate()), nil }}, err
}
