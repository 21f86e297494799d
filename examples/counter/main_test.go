package main

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestAShutdownDuringAWriteDoesNotSetTheCountBack(t *testing.T) {
	direct, link := storetest.New(t), &faults.Link{}
	_, err := count.Put(t.Context(), direct, 41)
	require.NoError(t, err)
	st, err := store.Open(t.Context(), link.Config(engine.Of(direct).Config()), direct.Namespace(), direct.Name())
	require.NoError(t, err)
	defer st.Close()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	link.Once(faults.Calls(http.MethodPut, "appstates"), func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		return faults.LoseReply(func() {
			stop()
			<-r.Context().Done()
		})(r, send)
	})
	require.NoError(t, election.Run(ctx, st, election.Config{}, lead))

	n, _, err := count.Get(t.Context(), direct)
	require.NoError(t, err)
	require.EqualValues(t, 42, n)
}
