package field

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"

	"github.com/appstate-dev/appstate/internal/textfile"
)

// propertiesEscape matches an escaped backslash, or the two escapes of a surrogate pair.
var propertiesEscape = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

var (
	propertiesName = regexp.MustCompile(`^(?:\\.|[^\\=: \t\f])*`)
	// propertiesValid matches an entry in which each \u has its four digits.
	propertiesValid = regexp.MustCompile(`^(?:[^\\]|\\[^u]|\\u[[:xdigit:]]{4})*$`)
)

// unreadableMark starts a value that stands for an error. No text has a NUL.
const unreadableMark = "\x00"

// parseProperties reads what Java's Properties.load does, but for Spring's documents, of which wanted
// counts as in [Syntax]. Names are flat, with their dots.
func parseProperties(lines []string, wanted int) (*Document, error) {
	all := &rivals{remedy: "pick one of Spring's documents with the item's document", strict: true}
	for i, entries := range propertyDocuments(lines) {
		if wanted != 0 && wanted != i+1 {
			continue
		}
		loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
		loaded, err := loader.LoadBytes([]byte(propertiesEscape.ReplaceAllStringFunc(strings.Join(entries, "\n"), joinSurrogates)))
		if err != nil {
			return nil, fmt.Errorf("it is not valid as Properties: %.200s", strings.ToLower(strings.TrimPrefix(err.Error(), "properties: ")))
		}
		root := newObject()
		for _, name := range loaded.Keys() {
			value, _ := loaded.Get(name)
			node := newString(value)
			if cause, unreadable := strings.CutPrefix(value, unreadableMark); unreadable {
				node = newUnreadable(errors.New(cause))
			}
			addMember(root, name, node)
		}
		all.readings = append(all.readings, reading{fmt.Sprint("document ", i), &Document{root: root}})
	}
	if len(all.readings) == 1 {
		return all.readings[0].Document, nil
	}
	return &Document{rivals: all}, nil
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

// propertyDocuments returns the entries of each document that has any, each on one line. The library joins
// lines only within a value, and Java does so anywhere.
func propertyDocuments(lines []string) (documents [][]string) {
	var (
		entries []string
		entry   strings.Builder
		start   int
	)
	for i, raw := range append(slices.Clip(lines), "") {
		line := strings.TrimLeft(raw, " \t\f")
		if entry.Len() == 0 {
			if start = i + 1; entries != nil && separatesDocuments(lines, i) {
				documents, entries = append(documents, entries), nil
			}
			if line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			entry.WriteString(line[:len(line)-1])
			continue
		}
		entry.WriteString(line)
		if checked := checkProperty(entry.String(), start); checked != "" {
			entries = append(entries, checked)
		}
		entry.Reset()
	}
	if entries != nil {
		documents = append(documents, entries)
	}
	return documents
}

// separatesDocuments reports whether a line is #--- or !---, and not amid comments of its kind.
func separatesDocuments(lines []string, i int) bool {
	if i == len(lines) || !slices.Contains([]string{"#---", "!---"}, strings.TrimRight(lines[i], " \t\f")) {
		return false
	}
	return i == 0 || !strings.HasPrefix(strings.TrimLeft(lines[i-1], " \t\f"), lines[i][:1])
}

// checkProperty returns an entry that the library can read, or nothing if it has no name to ask for.
func checkProperty(entry string, line int) string {
	name := propertiesName.FindString(entry)
	switch {
	case name == "" || !utf8.ValidString(name) || !propertiesValid.MatchString(name):
		return ""
	case !utf8.ValidString(entry):
		return name + "=" + unreadableMark + textfile.NotUTF8(line).Error()
	case strings.Contains(entry, `\u`) && !propertiesValid.MatchString(entry):
		return fmt.Sprintf(`%s=%sline %d has a backslash that is no escape: write it as \\\\`, name, unreadableMark, line)
	}
	return entry
}
