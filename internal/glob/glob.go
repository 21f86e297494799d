// Package glob matches keys and paths against patterns. The syntax is that of [path.Match], and
// "**" besides, which also crosses "/". A whole "**/" may stand for no folder at all.
package glob

import (
	"path"
	"strings"
	"unicode/utf8"
)

// HasWildcard reports whether a text is a glob, and not an exact name.
func HasWildcard(text string) bool { return strings.ContainsAny(text, "*?[") }

// Valid reports whether a pattern is well formed.
func Valid(pattern string) bool {
	_, err := path.Match(pattern, "")
	return err == nil
}

var escaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `\\`)

// Quote returns the exact name or the glob that selects just this name.
func Quote(name string) string {
	if !HasWildcard(name) {
		return name
	}
	return escaper.Replace(name)
}

// Under returns the glob that selects every name with this prefix.
func Under(prefix string) string { return escaper.Replace(prefix) + "**" }

// Prefix returns a text that starts all that a name or a glob selects.
func Prefix(pattern string) string {
	if end := strings.IndexAny(pattern, `*?[\`); end >= 0 {
		return pattern[:end]
	}
	return pattern
}

// Match reports whether a pattern matches all of a name. A malformed one matches nothing.
// The time is at most proportional to the product of their lengths.
func Match(pattern, name string) bool {
	if !strings.Contains(pattern, "**") {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	// reached[i] is whether the terms so far match name[:i].
	reached, next := make([]bool, len(name)+1), make([]bool, len(name)+1)
	reached[0] = true
	for previous := "/"; pattern != ""; reached, next = next, reached {
		term := firstTerm(pattern, strings.HasSuffix(previous, "/"))
		advance(term, name, reached, next)
		previous, pattern = term, pattern[len(term):]
	}
	return reached[len(name)]
}

// firstTerm returns the start of a pattern: "**/", "**", "*", or what matches one character.
func firstTerm(pattern string, startsFolder bool) string {
	switch {
	case startsFolder && strings.HasPrefix(pattern, "**/"):
		return "**/"
	case strings.HasPrefix(pattern, "**"):
		return "**"
	}
	inClass, escaped := false, false
	for i, r := range pattern {
		if i > 0 && !inClass && !escaped {
			return pattern[:i]
		}
		if !escaped {
			inClass = r == '[' || inClass && r != ']'
		}
		escaped = !escaped && r == '\\'
	}
	return pattern
}

// advance marks in to each offset of name at which a term can end, if it starts at one in from.
func advance(term, name string, from, to []bool) {
	clear(to)
	started := false
	for i := range from {
		afterSlash := i > 0 && name[i-1] == '/'
		started = from[i] || started && (term != "*" || !afterSlash)
		switch {
		case term == "**/":
			to[i] = from[i] || started && afterSlash
		case term == "**", term == "*":
			to[i] = started
		case from[i] && i < len(name) && utf8.RuneStart(name[i]):
			_, size := utf8.DecodeRuneInString(name[i:])
			to[i+size], _ = path.Match(term, name[i:i+size])
		}
	}
}
