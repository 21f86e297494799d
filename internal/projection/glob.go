package projection

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/glob"
)

// filter is a glob, with the literal text that every match must have.
// Looking for that text rules out nearly all other keys far sooner than matching does.
type filter struct {
	// prefix is the text before the first wildcard, and literals has the text after each.
	prefix   string
	literals []string
	pairs    pairSet
}

// filterOf takes a valid pattern.
func filterOf(pattern string) filter {
	var literals []string
	var literal []byte
	inClass := false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern):
			if i++; !inClass {
				literal = append(literal, pattern[i])
			}
		case inClass:
			inClass = c != ']'
		case c == '*' || c == '?' || c == '[':
			literals, literal = append(literals, string(literal)), literal[:0]
			inClass = c == '['
		case c == '/' && strings.HasSuffix(pattern[:i], "**") && len(literal) == 0:
			// "**/" may match no slash.
		default:
			literal = append(literal, c)
		}
	}
	literals = append(literals, string(literal))
	g := filter{prefix: literals[0]}
	for _, literal := range literals[1:] {
		if literal != "" {
			g.literals = append(g.literals, literal)
			g.pairs.add(literal)
		}
	}
	return g
}

// hasLiterals takes a key that starts with the prefix.
func (g *filter) hasLiterals(key string) bool {
	rest, found := key[len(g.prefix):], true
	for i := 0; found && i < len(g.literals); i++ {
		_, rest, found = strings.Cut(rest, g.literals[i])
	}
	return found
}

// pairSet is a Bloom filter of the pairs of adjacent bytes in some text.
type pairSet [4]uint64

func (s *pairSet) add(text string) {
	for i := 1; i < len(text); i++ {
		bit := text[i-1]*37 + text[i]
		s[bit/64] |= 1 << (bit % 64)
	}
}

func (s *pairSet) covers(other *pairSet) bool {
	return other[0]&^s[0]|other[1]&^s[1]|other[2]&^s[2]|other[3]&^s[3] == 0
}

// scope is where a glob's matches are: under a prefix, with at most a number of slashes.
type scope struct {
	prefix  string
	slashes int
}

// listing is the keys in a scope.
type listing struct {
	keys  []string
	pairs []pairSet
}

// maxListed bounds the keys in a matcher's listings, since nested prefixes repeat them.
const maxListed = 200_000

// matcher finds the keys that globs match. It lists each scope once.
type matcher struct {
	source   Source
	meter    Meter
	listings map[scope]listing
	listed   int
}

// match adds the keys that match a valid pattern to a set.
func (m *matcher) match(ctx context.Context, pattern string, matched map[string]bool) error {
	g := filterOf(pattern)
	// A class can match one slash, and "**" any number.
	slashes, costPerByte := strings.Count(pattern, "/")+strings.Count(pattern, "["), costOfComparingAByte
	if strings.Contains(pattern, "**") {
		slashes, costPerByte = math.MaxInt, costOfCrossingAByte
	}
	candidates, err := m.list(ctx, scope{g.prefix, slashes})
	if err != nil {
		return err
	}
	wantsReserved := strings.HasPrefix(pattern, v1alpha1.ReservedPrefix)
	cost := Cost(len(candidates.keys)) * costOfFilteringAKey
	for i, key := range candidates.keys {
		if !candidates.pairs[i].covers(&g.pairs) {
			continue
		}
		cost += costOfSearchingAKey
		if !g.hasLiterals(key) || matched[key] || !wantsReserved && strings.HasPrefix(key, v1alpha1.ReservedPrefix) {
			continue
		}
		// After a star, the rest of the pattern may be tried at each byte of the key.
		if cost += Cost((len(key)-len(g.prefix))*(len(pattern)-len(g.prefix))) * costPerByte; cost > time.Millisecond {
			if err := m.meter.spend(ctx, cost); err != nil {
				return err
			}
			cost = 0
		}
		if glob.Match(pattern, key) {
			matched[key] = true
		}
	}
	return m.meter.spend(ctx, cost)
}

func (m *matcher) list(ctx context.Context, in scope) (listing, error) {
	if known, ok := m.listings[in]; ok {
		return known, nil
	}
	keys, err := m.source.Keys(ctx, in.prefix, in.slashes)
	if err != nil {
		return listing{}, err
	}
	l, bytes := listing{keys: keys, pairs: make([]pairSet, len(keys))}, 0
	for i, key := range keys {
		l.pairs[i].add(key)
		bytes += len(key)
	}
	if m.listings == nil || m.listed > maxListed {
		m.listings, m.listed = map[scope]listing{}, 0
	}
	m.listings[in] = l
	m.listed += len(keys)
	return l, m.meter.spend(ctx, Cost(bytes)*costOfListingAByte)
}
