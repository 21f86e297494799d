package stored

import (
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
)

// Blocks returns the blocks of packed keys that the AppState lists, or none if the list cannot be read.
func (s *AppState) Blocks() []format.Block { return slices.Collect(format.ManifestOf(s.text).Blocks()) }

// Measure returns what the AppState counts against the limits.
func (s *AppState) Measure() (format.Size, error) { return format.Measure(s.text) }
