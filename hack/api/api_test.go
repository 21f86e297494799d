package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// change replaces some text, and breaks users or does not.
type change struct {
	old, new string
	breaks   bool
}

func judge(t *testing.T, source string, facts func(string) []string, changes []change) {
	promised := surface{"file": facts(source)}
	for _, c := range changes {
		require.Contains(t, source, c.old)
		missing := promised.missingFrom(surface{"file": facts(strings.Replace(source, c.old, c.new, 1))})
		assert.Equal(t, c.breaks, missing != nil, "%q to %q: %v", c.old, c.new, missing)
	}
}

func TestChangesOfTheCRDAreJudged(t *testing.T) {
	source, err := os.ReadFile("../../config/crd/appstate.dev_appstates.yaml")
	require.NoError(t, err)
	judge(t, string(source), func(source string) []string {
		path := filepath.Join(t.TempDir(), "crd.yaml")
		require.NoError(t, os.WriteFile(path, []byte(source), 0o600))
		crd, err := readCRD(path)
		require.NoError(t, err)
		return crdFacts(crd)
	}, []change{
		{"no place for secrets", "not for secrets", false}, {"          ledger:\n", "          extra: {type: string}\n          ledger:\n", false},
		{"maxProperties: 10000", "maxProperties: 9999", true}, {"pauseMillis:", "pause:", true}, {"served: true", "served: false", true},
		{"- sequence\n", "- sequence\n            - pauseMillis\n", true}, {"size() <= 63", "size() <= 40", true}, {"- Retain", "- Keep", true},
		{"rule: self.metadata.name.size() <= 63\n", "rule: self.metadata.name.size() <= 63\n        - rule: has(self.data)\n", false},
		{"rule: self.term >= oldSelf.term\n", "rule: self.term >= oldSelf.term\n            - rule: has(self.term)\n", false},
	})
}

func TestTheReferenceHasEveryKind(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/api.md")
	require.NoError(t, err)
	paths, err := filepath.Glob("../../config/crd/appstate.dev_*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		crd, err := readCRD(path)
		require.NoError(t, err)
		assert.True(t, strings.Contains(string(page), "\n#### "+crd.Spec.Names.Kind+"\n"), "docs/reference/api.md lacks %s", crd.Spec.Names.Kind)
	}
}
