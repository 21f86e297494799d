package store_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

// lateReply lets the server handle a request, and calls meanwhile before the client hears of it.
func lateReply(meanwhile func()) faults.Fault {
	return func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		defer meanwhile()
		return send()
	}
}

// openAsking returns a store that cannot list either, so that only its calls feed its cache.
func (s *shop) openAsking() (*store.Store, *faults.Link) {
	st, link := s.openBlind()
	link.Always(func(r *http.Request) bool { return r.URL.Query().Has("fieldSelector") }, faults.Hang)
	return st, link
}

func TestALateReplyBringsNoDeletedAppStateBack(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openAsking()
	deleted := lateReply(func() {
		s.remove()
		assert.ErrorIs(t, errOf(st.Get(patient(t), "k")), store.ErrNoAppState)
	})

	link.Once(puts, deleted)
	assert.NoError(t, errOf(st.Put(patient(t), "k", nil)), "the server acknowledged the write")
	assert.Empty(t, st.Snapshot().UID())

	s.create(v1alpha1.AppState{})
	put(t, st, "k", "v")
	link.Once(reads, deleted)
	assert.ErrorIs(t, errOf(st.Get(patient(t), "k")), store.ErrNoAppState)
	assert.Empty(t, st.Snapshot().UID())
}

func TestALateNotFoundHidesNoNewAppState(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openAsking()
	s.remove()
	link.Once(reads, lateReply(func() {
		s.create(v1alpha1.AppState{})
		assert.NoError(t, errOf(st.Put(patient(t), "k", []byte("v"))))
	}))
	assert.Equal(t, "v", value(t, st, "k"))
}

func TestAReadFollowsARestoreOfEtcdBackwards(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	st, link := s.openAsking()
	put(t, st, "k", "backed up")
	backup, err := cluster(t).Kubectl(t.Context(), "", "get", "appstate/shop", "-n", s.namespace, "-o", "json")
	require.NoError(t, err)
	put(t, st, "k", "lost")

	link.Always(reads, func(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(backup)), Request: r}, nil
	})
	assert.Equal(t, "backed up", value(t, st, "k"))
	assert.Equal(t, "backed up", contents(st.Snapshot().List(""))["k"])
}
