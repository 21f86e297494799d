package dirsync

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/appstate-dev/appstate/internal/glob"
	"github.com/appstate-dev/appstate/internal/plugin/dirsync/volume"
	"github.com/appstate-dev/appstate/internal/plugin/unshared"
)

// Filter chooses the paths to sync. A pattern is one of package [glob]. If it has a "/" it is
// matched from the top of the directory, and else against a name at any depth. One that
// matches a directory covers all that is in it.
type Filter struct {
	// Include, unless empty, has the only paths to sync. Exclude overrules it.
	Include, Exclude []string
}

func (f Filter) checkPatterns() error {
	for _, pattern := range slices.Concat(f.Include, f.Exclude) {
		if bare, _ := parsePattern(pattern); !glob.Valid(pattern) || bare == "" || bare == "." {
			return fmt.Errorf("%.80q is not a pattern such as *.lock or cache/*", pattern)
		}
	}
	return nil
}

func (f Filter) selects(file string) bool {
	return !covers(f.Exclude, file) && (len(f.Include) == 0 || covers(f.Include, file))
}

// ignores reports whether a file or directory need not be looked at.
func (f Filter) ignores(name string, isDir bool) bool {
	if isDir {
		return covers(f.Exclude, name)
	}
	return !f.selects(name)
}

func parsePattern(pattern string) (bare string, anchored bool) {
	bare = strings.TrimSuffix(pattern, "/")
	return strings.TrimPrefix(strings.TrimPrefix(bare, "./"), "/"), strings.Contains(bare, "/")
}

// matches reports whether a pattern matches the path itself.
func matches(pattern, name string) bool {
	bare, anchored := parsePattern(pattern)
	if !anchored && !strings.Contains(bare, "**") {
		name = path.Base(name)
	} else if !anchored {
		bare = "**/" + bare
	}
	return glob.Match(bare, name)
}

// covers reports whether a pattern matches a path, or a directory above it.
func covers(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(append(slices.Collect(volume.Parents(name)), name), func(candidate string) bool { return matches(pattern, candidate) })
	})
}

// holdsBack says why a file must not be published, unless Include names it. A pattern such as
// "*" or "conf/" only happens to cover it, and so does "*.json" where the file has a private key.
func (f Filter) holdsBack(file string, content []byte) error {
	reason := unshared.Check(path.Base(file), content)
	if reason == nil || slices.ContainsFunc(f.Include, func(pattern string) bool {
		name := path.Base(pattern)
		return matches(pattern, file) && strings.Trim(name, "*?.") != "" && (!errors.Is(reason, unshared.ErrPrivateKey) || !glob.HasWildcard(name))
	}) {
		return nil
	}
	return fmt.Errorf("held back, since %w: to publish it, name it with --include, beside --include '*' for the other files", reason)
}
