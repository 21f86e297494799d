package main

import (
	"bufio"
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/clientset/versioned"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestADefaultAndThenAWrittenValueArePrinted(t *testing.T) {
	cluster := testenv.Shared(t)
	ctx, stop := context.WithTimeout(t.Context(), testenv.Patience)
	defer stop()
	printed, out := io.Pipe()
	go func() { out.CloseWithError(run(ctx, versioned.NewForConfigOrDie(cluster.Config), out)) }()
	lines := bufio.NewScanner(printed)

	_, err := cluster.Kubectl(ctx, `{apiVersion: appstate.dev/v1alpha1, kind: AppState, metadata: {name: shop}, spec: {defaults: {mode: blue}}}`, "apply", "-f-")
	require.NoError(t, err)
	require.True(t, lines.Scan(), lines.Err())
	assert.Equal(t, `shop: "blue"`, lines.Text())

	_, err = cluster.Kubectl(ctx, "", "patch", "appstate", "shop", "--type", "merge", "-p", `{"data":{"mode":"green"}}`)
	require.NoError(t, err)
	require.True(t, lines.Scan(), lines.Err())
	assert.Equal(t, `shop: "green"`, lines.Text())
}
