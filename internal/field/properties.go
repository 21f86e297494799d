package field

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/magiconair/properties"
	"go.yaml.in/yaml/v3"
)

// propertiesEscape matches an escaped backslash, or the two escapes of a surrogate pair.
var propertiesEscape = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// parseProperties reads what Java's Properties.load does. Names are flat, with their dots.
func parseProperties(text []byte) (*yaml.Node, error) {
	source, err := joinPropertyLines(string(text))
	if err != nil {
		return nil, err
	}
	source = propertiesEscape.ReplaceAllStringFunc(source, joinSurrogates)
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(source))
	if err != nil {
		return nil, fmt.Errorf("it is not valid as Properties: %.200s%s",
			strings.ToLower(strings.TrimPrefix(err.Error(), "properties: ")), advise(propertiesMistakes, text))
	}
	root := newObject()
	for _, name := range loaded.Keys() {
		value, _ := loaded.Get(name)
		addMember(root, name, newString(value))
	}
	return root, nil
}

// joinSurrogates spells out a character that the library would make two U+FFFD of.
func joinSurrogates(escape string) string {
	if escape == `\\` {
		return escape
	}
	high, _ := strconv.ParseUint(escape[2:6], 16, 16) // the pattern admits only digits
	low, _ := strconv.ParseUint(escape[8:], 16, 16)
	return string(utf16.DecodeRune(rune(high), rune(low)))
}

// joinPropertyLines puts each entry on one line, and drops comments. The library joins lines
// only within a value, and Java does so anywhere.
func joinPropertyLines(text string) (string, error) {
	var joined strings.Builder
	// start is the length of joined before the present entry, and ended the number of lines until then.
	number, start, ended := 0, 0, 0
	for line := range strings.SplitSeq(text+"\n", "\n") {
		number++
		switch line = strings.TrimLeft(line, " \t\f"); {
		case joined.Len() > start || line == "":
		case line[0] == '#' || line[0] == '!':
			line = ""
		case line[0] == '=' || line[0] == ':':
			// The library refuses this too, but then leaves a goroutine behind that holds the text for ever.
			return "", fmt.Errorf("it is not valid as Properties: line %d has a value and no name", number)
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			joined.WriteString(line[:len(line)-1])
		} else {
			// Empty lines follow, so that later ones keep their numbers.
			joined.WriteString(line + strings.Repeat("\n", number-ended))
			start, ended = joined.Len(), number
		}
	}
	return joined.String(), nil
}
