package store_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// quotaRace answers as quota admission does when it cannot update the quota's status.
func quotaRace(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
	status := apierrors.NewConflict(corev1.Resource("resourcequotas"), "objects", errors.New("the object has been modified")).ErrStatus
	status.Kind = "Status"
	body, err := json.Marshal(status)
	return &http.Response{StatusCode: http.StatusConflict, Body: io.NopCloser(strings.NewReader(string(body))), Request: r}, err
}

func TestACreationThatLosesARaceAtAResourceQuotaIsTriedAgain(t *testing.T) {
	t.Parallel()
	s, link := noShop(t), &faults.Link{}
	for _, resource := range []string{"appstates", "appstatesegments", "appstateheartbeats"} {
		for range 2 {
			link.Once(faults.Calls(http.MethodPost, resource), quotaRace)
		}
	}
	st := s.openWith(link.Config(cluster(t).Config), store.CreateIfMissing())
	s.patch(`{"spec":{"packed":["jobs/"]}}`)
	require.NoError(t, st.Compact(patient(t)))
	fill(t, st, 1, 100<<10)
	assert.Len(t, s.segments(), 1)
	live, err := session.Open(patient(t), st, session.Config{})
	require.NoError(t, err)
	live.Close()
}
