package docs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestEachAlertLinksToTheEntryThatNamesIt(t *testing.T) {
	const page = "docs/guides/troubleshooting.md"
	entries := map[string]string{}
	for entry := range strings.SplitSeq(files(t, page)[page], "\n## ") {
		title, text, _ := strings.Cut(entry, "\n")
		entries["https://github.com/appstate-dev/appstate/blob/main/"+page+"#"+strings.ReplaceAll(strings.ToLower(title), " ", "-")] = text
	}
	var alerts struct {
		Spec struct {
			Groups []struct {
				Rules []struct {
					Alert       string
					Annotations map[string]string
				}
			}
		}
	}
	text, err := os.ReadFile(filepath.Join(root, "config", "prometheus", "alerts.yaml"))
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &alerts))
	require.NotEmpty(t, alerts.Spec.Groups)
	for _, group := range alerts.Spec.Groups {
		for _, rule := range group.Rules {
			assert.Contains(t, entries[rule.Annotations["runbook_url"]], "`"+rule.Alert+"`", rule.Annotations["runbook_url"])
		}
	}
}
