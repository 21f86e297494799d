package valuetype

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"

	"k8s.io/utils/lru"
)

const (
	// maxPatternSize bounds a regular expression with its repeats written out, and maxPatternBytes its text.
	maxPatternSize  = 10_000
	maxPatternBytes = 1024
	// matchesInAStep is how many pairs of a byte and a part of a pattern take one step.
	matchesInAStep = 100
)

// compiled keeps patterns and schemas by their text, since each new state of an AppState has its own copy of spec.
var compiled = lru.New(128)

// remember returns the result of compile, which it calls only if it does not know the key.
func remember[K ~string, V pattern | schema](key K, compile func() (*V, error)) (*V, error) {
	type result struct {
		value *V
		err   error
	}
	if known, ok := compiled.Get(key); ok {
		return known.(result).value, known.(result).err
	}
	value, err := compile()
	compiled.Add(key, result{value, err})
	return value, err
}

// pattern is a regular expression whose cost is known.
type pattern struct {
	*regexp.Regexp
	text string
	// size is what the time to match grows with. Its memory also grows with the ranges in its classes.
	size, ranges int
}

func (p *pattern) String() string { return p.text }

// To ignore case, the parser visits every character of a range.
var ignoresCase, wideRange = regexp.MustCompile(`\(\?[msU]*i`), regexp.MustCompile(`-(\\x\{|[^\x00-\x{7ff}])`)

type patternText string

func patternOf(text string) (*pattern, error) {
	return remember(patternText(text), func() (*pattern, error) { return compilePattern(text) })
}

func compilePattern(text string) (*pattern, error) {
	switch {
	case len(text) > maxPatternBytes:
		return nil, fmt.Errorf("a pattern has over %d bytes", maxPatternBytes)
	case ignoresCase.MatchString(text) && wideRange.MatchString(text):
		return nil, errors.New("a pattern ignores case, and has a wide range of characters")
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &pattern{text: text, size: expandedSize(tree), ranges: countRanges(tree)}
	if p.size > maxPatternSize {
		return nil, fmt.Errorf("the pattern %.100s has over %d parts with its repeats written out", text, maxPatternSize)
	}
	// The empty group keeps the compiler from a speed-up that copies each class for each repeat.
	p.Regexp, err = regexp.Compile("()" + text)
	return p, err
}

func expandedSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += expandedSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size
}

func countRanges(tree *syntax.Regexp) int {
	ranges := len(tree.Rune) / 2
	for _, sub := range tree.Sub {
		ranges += countRanges(sub)
	}
	return ranges
}

// steps bounds the work of matching a text.
func (p *pattern) steps(text string) int { return 1 + len(text)*p.size/matchesInAStep }
