package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAnOrderIsCountedOnce(t *testing.T) {
	cluster := testenv.Shared(t)
	_, err := cluster.Kubectl(t.Context(), `{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop}}`, "apply", "-f-")
	require.NoError(t, err)

	require.NoError(t, order(t.Context(), cluster.Config))
	require.ErrorIs(t, order(t.Context(), cluster.Config), store.ErrExists)

	stored, err := cluster.Kubectl(t.Context(), "", "get", "appstate", "shop", "-o", "jsonpath={.data}")
	require.NoError(t, err)
	assert.JSONEq(t, `{"orders/17": "paid", "sold": "1"}`, stored)
}
