package controller

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func (w *world) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w, err)
	defer listener.Close()
	return listener.Addr().String()
}

// token returns that of a new service account, with or without the right to read metrics.
func (w *world) token(name string, reader bool) string {
	accounts := cluster(w.T).Kube.CoreV1().ServiceAccounts(w.namespace)
	_, err := accounts.Create(w.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(w, err)
	if reader {
		w.kubectl("", "create", "clusterrolebinding", w.namespace, "--clusterrole=appstate-metrics-reader", "--serviceaccount="+w.namespace+":"+name)
	}
	request, err := accounts.CreateToken(w.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(w, err)
	return request.Status.Token
}

// answers waits until a GET has this status, and returns the body.
func (w *world) answers(url, token string, code int) (body string) {
	w.Helper()
	// The controller's certificate is self-signed.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	w.eventually(func(c *assert.CollectT) {
		request, err := http.NewRequestWithContext(w.Context(), http.MethodGet, url, nil)
		require.NoError(c, err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		reply, err := client.Do(request)
		require.NoError(c, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		require.NoError(c, err)
		require.Equal(c, code, reply.StatusCode)
		body = string(text)
	})
	return body
}

func TestMetricsAreOnlyForThoseWithTheRole(t *testing.T) {
	w := newIdleWorld(t)
	reader, stranger, address := w.token("reader", true), w.token("stranger", false), w.freeAddress()
	w.start("--metrics-bind-address", address)
	url := "https://" + address + "/metrics"
	assert.Contains(t, w.answers(url, reader, http.StatusOK), "appstate_size_limit_bytes")
	w.answers(url, "", http.StatusUnauthorized)
	w.answers(url, stranger, http.StatusForbidden)
}

func TestMetricsFollowTheState(t *testing.T) {
	w := newIdleWorld(t)
	address := w.freeAddress()
	w.start("--metrics-bind-address", address, "--metrics-secure=false")
	scrape := func() string { return w.answers("http://"+address+"/metrics", "", http.StatusOK) }
	w.create("shop", `{data: {a: b}, spec: {defaults: {c: d}, projections: [{name: sound}, {name: stuck, keys: [a/b]}]}}`)
	w.reports("shop", v1alpha1.ReasonInvalidKey)

	metrics, labels := scrape(), fmt.Sprintf(`{name="shop",namespace=%q`, w.namespace)
	assert.Contains(t, metrics, "appstate_projection_stalled"+labels+`,projection="stuck"} 1`)
	assert.Contains(t, metrics, "appstate_projection_stalled"+labels+`,projection="sound"} 0`)
	assert.Contains(t, metrics, "appstate_projection_ready"+labels+`,projection="stuck"} 0`)
	assert.Contains(t, metrics, "appstate_keys"+labels+"} 1\n")
	assert.Regexp(t, "appstate_size_bytes"+regexp.QuoteMeta(labels)+`} 1\d{3}\n`, metrics)
	assert.Contains(t, w.kubectl("", "kustomize", "../config/prometheus"), "alert: AppStateProjectionStalled")

	w.patch("shop", `spec: {projections: [{name: sound}]}`)
	w.ready("shop")
	assert.NotContains(t, scrape(), labels+`,projection="stuck"`)
	w.delete(metav1.DeleteOptions{})
	w.eventually(func(c *assert.CollectT) { assert.NotContains(c, scrape(), labels) })
}

func TestControllerIsReadyOnceItsCachesAreFilled(t *testing.T) {
	w := newIdleWorld(t)
	address := w.freeAddress()
	w.wire.fail(func(r *http.Request) error {
		if r.URL.Path == "/api/v1/namespaces/"+w.namespace+"/configmaps" {
			return io.ErrClosedPipe
		}
		return nil
	})
	w.start("--health-probe-bind-address", address)
	w.answers("http://"+address+"/healthz", "", http.StatusOK)
	w.answers("http://"+address+"/readyz", "", http.StatusInternalServerError)
	w.wire.fail(nil)
	w.answers("http://"+address+"/readyz", "", http.StatusOK)
}
