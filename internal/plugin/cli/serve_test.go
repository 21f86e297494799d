//go:build unix

package cli_test

import (
	"crypto/rand"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"k8s.io/client-go/util/cert"

	"github.com/appstate-dev/appstate/internal/testing/faults"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

// logged waits for a field of the process's log, and returns its value.
func (p *process) logged(field string) string {
	p.t.Helper()
	pattern := regexp.MustCompile(` ` + field + `=(\S+)\n`)
	require.Eventually(p.t, func() bool { return pattern.MatchString(p.stderr.String()) }, testenv.Patience, testenv.Poll, "%s", &p.stderr)
	return pattern.FindStringSubmatch(p.stderr.String())[1]
}

// fetch returns the body of an answer, or else why there was none.
func fetch(t *testing.T, method, url, body string) string {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func TestServeHasProbesAndAnswersBlockingReadsOnSIGTERM(t *testing.T) {
	s := newShell(t)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "token"), []byte("\ufeffsesame\r\n"), 0o600))
	server := s.start("serve", "shop", "--listen", "127.0.0.1:0", "--health-addr", "127.0.0.1:0", "--token-file", "token")
	key, probes := server.logged("listen")+"/v1/kv/mode", server.logged("addr")
	assert.Equal(t, "ok\n", fetch(t, http.MethodGet, probes+"/readyz", ""))
	assert.Contains(t, fetch(t, http.MethodPut, key, "red"), "Permission denied")
	assert.Equal(t, "true", fetch(t, http.MethodPut, key+"?token=sesame", "green"))
	assert.Equal(t, "green", s.start("get", "shop", "mode").exits(0).stdout.String())

	blocked, index := make(chan string, 1), gjson.Get(fetch(t, http.MethodGet, key+"?token=sesame", ""), "0.ModifyIndex").Raw
	go func() { blocked <- fetch(t, http.MethodGet, key+"?token=sesame&raw&index="+index, "") }()
	require.Eventually(t, func() bool {
		return strings.Contains(fetch(t, http.MethodGet, probes+"/metrics", ""), "appstate_serve_blocking_reads 1")
	}, testenv.Patience, testenv.Poll)
	assert.Contains(t, fetch(t, http.MethodGet, probes+"/metrics", ""), "appstate_store_commits_total")
	server.signal(syscall.SIGTERM).exits(0)
	assert.Equal(t, "green", <-blocked)
	assert.NotContains(t, server.stderr.String(), "sesame")
}

func TestServeRefusesToStartUnsafelyOrWithoutItsAppState(t *testing.T) {
	s := newShell(t)
	// The AppState is missing, so none of these could get as far as listening.
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		assert.Contains(t, s.start("serve", "absent", "--listen", address).exits(2).stderr.String(), "needs --token-file")
	}
	assert.Contains(t, s.start("serve", "absent", "--listen", "127.0.0.1:0", "--token-file", os.DevNull).exits(1).stderr.String(), "empty")
	s.start("serve", "absent", "--listen", "127.0.0.1:0").exits(3)
}

func TestServeFollowsItsTokensAndItsCertificate(t *testing.T) {
	s := newShell(t)
	// issue replaces the credentials, and returns a client that trusts only the new certificate.
	issue := func(tokens string) *http.Client {
		certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		require.NoError(t, err)
		for name, content := range map[string][]byte{"tls.crt": certificate, "tls.key": key, "tokens": []byte(tokens)} {
			require.NoError(t, os.WriteFile(filepath.Join(s.dir, name), content, 0o600))
		}
		roots, err := cert.NewPoolFromBytes(certificate)
		require.NoError(t, err)
		return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	}
	client := issue("old\nboth\n")
	server := s.start("serve", "shop", "--listen", "127.0.0.1:0", "--token-file", "tokens", "--cert-dir", ".")
	address := server.logged("listen")
	answers := func(token string, status int) {
		t.Helper()
		require.Eventually(t, func() bool {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address+"/v1/kv/?keys&token="+token, nil)
			response, err := client.Do(request)
			return err == nil && response.Body.Close() == nil && response.StatusCode == status
		}, testenv.Patience, testenv.Poll, token)
	}
	answers("old", http.StatusOK)
	answers("new", http.StatusForbidden)

	client = issue("both\r\nnew")
	answers("new", http.StatusOK)
	answers("old", http.StatusForbidden)

	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "tokens"), nil, 0o600))
	require.Eventually(t, func() bool {
		answers("both", http.StatusOK)
		return strings.Contains(server.stderr.String(), "the file is empty")
	}, testenv.Patience, testenv.Poll)
	answers("", http.StatusForbidden)
}

func TestOnlyASharedServerIsUnreadyOutOfContact(t *testing.T) {
	s, link := newShell(t), &faults.Link{}
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "token"), []byte(rand.Text()), 0o600))
	probesOf := func(listen string) string {
		server := s.through(link, cluster(t).Config).start("serve", "shop", "--listen", listen, "--token-file", "token", "--health-addr", "127.0.0.1:0", "--read-only")
		server.logged("listen")
		return server.logged("addr")
	}
	sidecar, shared := probesOf("127.0.0.1:0"), probesOf(":0")
	says := func(url, text string) {
		t.Helper()
		require.Eventually(t, func() bool { return strings.Contains(fetch(t, http.MethodGet, url, ""), text) }, testenv.Patience, testenv.Poll, url)
	}
	heal := link.Always(faults.Any, faults.LoseRequest)
	says(shared+"/readyz", "no contact")
	says(shared+"/healthz", "ok")
	says(sidecar+"/readyz", "ok")
	heal()
	says(shared+"/readyz", "ok")
}
