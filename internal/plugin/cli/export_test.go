package cli_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestBackupsKeepTheFieldsOfALaterRelease(t *testing.T) {
	// The CRD changes before the parallel tests start, so that it interrupts none of their requests.
	_, err := cluster(t).Kubectl(t.Context(), "", "patch", "crd", "appstates.appstate.dev", "--type", "json", "-p",
		`[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/later","value":`+
			`{"type":"object","properties":{"counter":{"type":"integer"},"note":{"type":"string"}}}}]`)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := cluster(t).Kubectl(context.WithoutCancel(t.Context()),
			`{"apiVersion":"appstate.dev/v1alpha1","kind":"AppState","metadata":{"name":"probe"},"later":{}}`,
			"create", "-n", "default", "--dry-run=server", "-f", "-")
		return err == nil
	}, testenv.Patience, testenv.Poll)

	const later = `{"counter":9007199254740993,"note":"grüße"}`
	s := newShell(t)
	stored := func(name string) string {
		return s.kubectl("", "get", "appstate", name, "-o", "jsonpath={.later} {.data.mode}")
	}
	assert.NotContains(t, s.start("export", "shop").exits(0).stdout.String(), `"extra"`)
	s.kubectl("", "patch", "appstate", "shop", "--type", "merge", "-p", `{"data":{"mode":"saved"},"later":`+later+`}`)
	s.backUpAndDelete("shop")
	s.start("import", "shop", "--from-export", "backup.json").exits(0)
	require.Equal(t, later+" saved", stored("shop"))

	// An AppState that exists gets the fields that it lacks.
	overwrite := []string{"import", "other", "--from-export", "backup.json", "--overwrite"}
	s.start("set", "other", "mode=new", "--create").exits(0)
	s.start(append(overwrite, "--dry-run")...).exits(0)
	assert.Equal(t, " new", stored("other"))
	s.start(overwrite...).exits(0)
	s.start(overwrite...).exits(0)
	assert.Equal(t, later+" saved", stored("other"))

	// One that has moved on is not set back.
	s.kubectl("", "patch", "appstate", "other", "--type", "merge", "-p", `{"data":{"mode":"new"},"later":{"counter":1,"note":null}}`)
	assert.Contains(t, s.start(overwrite...).exits(4).stderr.String(), `another value for the field "later"`)
	assert.Equal(t, `{"counter":1} new`, stored("other"))

	// A field that the cluster's CRD would drop stops both kinds of restore.
	path := filepath.Join(s.dir, "backup.json")
	backup, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(backup), `"later"`, `"latest"`, 1)), 0o600))
	for _, name := range []string{"other", "fresh"} {
		assert.Contains(t, s.start("import", name, "--from-export", "backup.json", "--overwrite").exits(1).stderr.String(), `unknown field "latest"`)
	}
	assert.Equal(t, `{"counter":1} new`, stored("other"))
}
