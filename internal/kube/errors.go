package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/format"
)

// ErrNoCRD means that the server does not know the resource.
var ErrNoCRD = errors.New("the cluster has no AppState CRD: install it with `kubectl apply -k config/crd` from the AppState repository")

// errOldCRD means that the server knows AppStates, but not a kind or a field that was added since.
var errOldCRD = fmt.Errorf("%w by the cluster's CRDs: upgrade them with `kubectl apply --server-side -k config/crd` from the AppState repository",
	format.ErrUnsupported)

// failure turns a response that is no success into an error.
func (c *Client) failure(r request, response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16))
	err := &apierrors.StatusError{}
	if json.Unmarshal(body, &err.ErrStatus) != nil || err.ErrStatus.Kind != "Status" {
		// The API server's own 404 for an unknown resource is plain text too, but has this header.
		if response.StatusCode == http.StatusNotFound && response.Header.Get("Audit-Id") == "" {
			return fmt.Errorf("a %s was answered with a 404 that is not the API server's: check its address, %s, and any proxy in front of it",
				r.method, c.root.Redacted())
		}
		err = apierrors.NewGenericServerResponse(response.StatusCode, r.method, c.resource, "", "", 0, false)
	}
	status := &err.ErrStatus
	status.Code = int32(response.StatusCode)
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		status.Details.RetryAfterSeconds = int32(seconds)
	}

	switch {
	case lostQuotaRace(err):
		return errQuotaRace
	case status.Code/100 == 3:
		status.Message = fmt.Sprintf("a %s was answered with the redirect %d to %.200q: connect to the API server itself",
			r.method, status.Code, response.Header.Get("Location"))
	case status.Code == http.StatusNotFound && status.Details.Name == "" && c.resource == AppStates.GroupResource():
		return ErrNoCRD
	case status.Code == http.StatusNotFound && status.Details.Name == "" && c.resource.Group == AppStates.Group:
		return fmt.Errorf("%s are %w", c.resource.Resource, errOldCRD)
	case status.Code == http.StatusBadRequest && strings.Contains(status.Message, "strict decoding error: unknown field"):
		return fmt.Errorf("packed keys, sessions and expiry are %w", errOldCRD)
	case status.Code == http.StatusForbidden && strings.Contains(status.Message, " cannot "):
		target := c.resource.String()
		// A Role cannot limit a creation, or a list by label, to one name.
		if r.name != "" || r.query.Has("fieldSelector") {
			target += " " + strconv.Quote(c.name)
		}
		return fmt.Errorf("%w: grant that verb on %s in namespace %q (`kubectl appstate rbac` prints a Role)", err, target, c.namespace)
	}
	return err
}

func code(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// TooLarge reports whether the server or etcd refused a write for its size.
func TooLarge(err error) bool {
	return code(err) == http.StatusRequestEntityTooLarge ||
		code(err) == http.StatusInternalServerError &&
			(strings.Contains(err.Error(), "etcdserver: request is too large") || strings.Contains(err.Error(), "message larger than max"))
}

// Refused reports whether the server answered in a way that the same request
// would meet again.
func Refused(err error) bool {
	switch code(err) {
	case http.StatusMovedPermanently, http.StatusFound:
		return true
	case http.StatusRequestTimeout, http.StatusTooManyRequests, 499: // 499 is a proxy's "client closed request"
		return false
	}
	return code(err)/100 == 4 && !MayPass(err) || TooLarge(err) || errors.Is(err, ErrNoCRD) || errors.Is(err, errOldCRD)
}

// NotApplied reports whether a failed write is known to have had no effect, now
// or later. A 429 does not prove that: it may answer a proxy's second copy.
func NotApplied(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return true
	}
	return Refused(err) || errors.Is(err, errQuotaRace) || code(err) == http.StatusUnauthorized || code(err) == http.StatusForbidden
}
