package glob_test

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/glob"
)

func TestTwoStarsCrossFolders(t *testing.T) {
	for pattern, names := range map[string]struct{ yes, no []string }{
		"**":       {yes: []string{"a", "a/b/c", "/", "é/ü"}},
		"*":        {yes: []string{"a"}, no: []string{"a/b"}},
		"a/**":     {yes: []string{"a/", "a/b/c"}, no: []string{"a", "ab/c"}},
		"**.json":  {yes: []string{"a.json", "a/b/c.json"}, no: []string{"a.json/b"}},
		"**/*.pid": {yes: []string{"a.pid", "a/b/c.pid"}, no: []string{"a.pid/b"}},
		"a/**/b":   {yes: []string{"a/b", "a/x/y/b"}, no: []string{"a/xb", "ab"}},
		"a**/b":    {yes: []string{"a/b", "ax/y/b"}, no: []string{"ab"}},
		`\**`:      {yes: []string{"*a"}, no: []string{"*/a", "a"}},
		"[**]/**":  {yes: []string{"*/a/b"}, no: []string{"a/b"}},
		`**[\]]`:   {yes: []string{"a/]"}, no: []string{"a/"}},
		"**/[":     {no: []string{"[", "a/["}},
	} {
		for _, name := range names.yes {
			assert.True(t, glob.Match(pattern, name), "%s on %s", pattern, name)
		}
		for _, name := range names.no {
			assert.False(t, glob.Match(pattern, name), "%s on %s", pattern, name)
		}
	}
}

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	terms := [][2]string{{"a", "a"}, {"é", "é"}, {"/", "/"}, {"?", "[^/]"}, {"*a", "[^/]*a"}, {"**é", ".*é"}, {"/**/", "/(.*/)?"}, {"[^a]", "[^a]"}}
	matches := 0
	for range 20_000 {
		pattern, expression, name := "", "", ""
		for range random.IntN(4) {
			term := terms[random.IntN(len(terms))]
			pattern, expression = pattern+term[0], expression+term[1]
		}
		for range random.IntN(7) {
			name += []string{"a", "é", "/"}[random.IntN(3)]
		}
		want := regexp.MustCompile("^" + expression + "a.*$").MatchString(name)
		require.Equal(t, want, glob.Match(pattern+"a**", name), "%sa** on %s", pattern, name)
		if want {
			matches++
		}
	}
	assert.Greater(t, matches, 1000)
}

func TestAQuotedNameMatchesOnlyItself(t *testing.T) {
	for _, name := range []string{"a*", "a**", "a[0]", `a\?`} {
		assert.True(t, glob.Match(glob.Quote(name), name), name)
		assert.False(t, glob.Match(glob.Quote(name), "a0"), name)
	}
}
