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
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/segment"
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

func TestUnderAFullQuotaFailingWritesStoreNothingAndDeletesGoOn(t *testing.T) {
	t.Parallel()
	s := newPackedShop(t)
	st := s.open()
	put(t, st, job(0), "packs the prefix")
	quotas, none := cluster(t).Kube.CoreV1().ResourceQuotas(s.namespace), corev1.ResourceList{"count/appstatesegments.appstate.dev": resource.Quantity{}}
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "objects"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{})
	require.NoError(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
	require.NoError(t, errOf(quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})))
	api, err := kube.New(cluster(t).Config, kube.AppStates, s.namespace, "shop")
	require.NoError(t, err)
	eventually(t, func() bool { return segment.New(api).MayCreate(t.Context()) != nil })

	value := []byte(strings.Repeat("x", 20<<10))
	for i := 1; err == nil; i++ {
		_, err = st.Put(patient(t), job(i), value)
	}
	require.ErrorContains(t, err, "exceeded quota")
	st.Close()

	fresh, link := s.openLinked()
	require.ErrorContains(t, errOf(fresh.Put(patient(t), "jobs/more", value)), "exceeded quota")
	commits := link.Count(puts)
	for range 5 {
		assert.ErrorContains(t, errOf(fresh.Put(patient(t), "jobs/more", value)), "exceeded quota")
	}
	assert.Equal(t, commits, link.Count(puts))
	require.NoError(t, fresh.Delete(patient(t), job(0)))
	require.NoError(t, errOf(fresh.DeletePrefix(patient(t), "jobs/")))
	put(t, fresh, "jobs/more", "fits again")
}
