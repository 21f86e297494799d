package main

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

func TestTheSchemaRefusesWhatTheStructCannotHold(t *testing.T) {
	var schema bytes.Buffer
	require.NoError(t, printSchema(&schema))
	entries := valuetype.Types{{Key: "k", Type: v1alpha1.ValueTypeJSON, Schema: &runtime.RawExtension{Raw: schema.Bytes()}}}
	assert.NoError(t, entries.CheckWrite("k", `{"url": "https://example.com", "retries": 3}`))
	for _, value := range []string{`{}`, `{"url": 42}`, `{"url": "no uri"}`, `{"url": "a:", "retires": 3}`} {
		assert.ErrorContains(t, entries.CheckWrite("k", value), "does not fit its schema", value)
	}
}
