package mutant

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachMutantChangesTheRealSourceAndCompiles(t *testing.T) {
	root, err := filepath.Abs(filepath.Join("..", "..", ".."))
	require.NoError(t, err)
	for _, m := range []Mutant{NoFence, NoGrantCheck, NoCollectionRule, NoCommitID, NoConfirmingRead, NoReceiptCheck, NoReadCheck, NoSocketCheck} {
		t.Run(m.Name, func(t *testing.T) {
			path, err := m.Overlay(root, t.TempDir())
			require.NoError(t, err)
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			var overlay struct{ Replace map[string]string }
			require.NoError(t, json.Unmarshal(text, &overlay))
			changed, err := os.ReadFile(overlay.Replace[filepath.Join(root, m.file)])
			require.NoError(t, err)
			require.NotContains(t, string(changed), m.old)
			require.Contains(t, string(changed), m.new)
			if !testing.Short() {
				output, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", path, filepath.Join(root, filepath.Dir(m.file))).CombinedOutput()
				require.NoError(t, err, "%s", output)
			}
		})
	}
}

func TestATargetThatIsGoneOrAmbiguousIsAnError(t *testing.T) {
	m := Mutant{Name: "the brake", file: "car.go", old: "brake()", new: ""}
	for _, source := range []string{"stop()", "brake(); brake()"} {
		root := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(root, m.file), []byte(source), 0o600))
		_, err := m.Overlay(root, t.TempDir())
		require.ErrorContains(t, err, `take out the brake: car.go has "brake()"`)
	}
}
