// Package envfile reads the files that `kubectl create configmap --from-env-file` does, and Docker Compose's.
package envfile

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/appstate-dev/appstate/internal/textfile"
)

// File is the content of an env file.
type File struct {
	Values map[string]string
	// Warnings name the lines that may not mean what their writer thinks.
	Warnings []string
}

const orDotenv = "; --from-dotenv reads a file as Compose does"

// Parse reads lines of KEY=VALUE. As with kubectl, a value is all that follows the
// "=", quotes and spaces included, and a KEY alone takes its value from lookup. Beyond
// kubectl, a line may start with "export". Errors name the line, and hold no value.
func Parse(content []byte, lookup func(key string) (string, bool)) (*File, error) {
	text, err := textfile.Decode(content)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(strings.TrimRight(text, "\n"), "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	file, seen, number := &File{Values: map[string]string{}}, map[string]int{}, 0
	for line := range strings.Lines(text) {
		number, text = number+1, text[len(line):]
		// Files that were joined may have a byte-order mark on any line.
		line = strings.TrimLeftFunc(strings.TrimRight(line, "\r\n"), func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, assigned := strings.Cut(withoutExport(line), "=")
		switch {
		case !isName(key) && assigned && isName(strings.TrimSpace(key)):
			return nil, fmt.Errorf(`line %d: remove the space between %.80s and "="`+orDotenv, number, strings.TrimSpace(key))
		case !isName(key):
			return nil, fmt.Errorf(`line %d is not KEY=VALUE, where KEY has letters, digits, "_", "-" and ".", and starts with no digit`, number)
		case seen[key] != 0:
			return nil, fmt.Errorf("line %d: %.80s is set on line %d too: remove one", number, key, seen[key])
		}
		if lines := linesInQuotes(value, text); lines > 0 {
			return nil, fmt.Errorf("line %d: the quote that starts the value of %.80s is closed on line %d, but no value spans lines: "+
				"put it on one line, or in a file of its own"+orDotenv, number, key, number+lines)
		}
		warning := shellDifference(value)
		if !assigned {
			warning = `has no "=", so its value comes from the environment`
			if value, assigned = lookup(key); !assigned {
				warning = `has no "=" and is not in the environment, so its value is empty`
			}
		}
		if warning != "" {
			file.Warnings = append(file.Warnings, fmt.Sprintf("line %d: %.80s %s"+orDotenv, number, key, warning))
		}
		file.Values[key], seen[key] = value, number
	}
	return file, nil
}

func isName(key string) bool { return len(validation.IsEnvVarName(key)) == 0 }

func withoutExport(line string) string {
	rest, ok := strings.CutPrefix(line, "export")
	if trimmed := strings.TrimLeft(rest, " \t"); ok && trimmed != rest && !strings.HasPrefix(trimmed, "=") {
		return trimmed
	}
	return line
}

// linesInQuotes returns how many of the later lines a shell or a dotenv library would take
// for part of a value, because it starts with a quote that one of them closes.
func linesInQuotes(value, later string) int {
	value = strings.TrimLeft(value, " \t")
	if value == "" || !strings.ContainsAny(value[:1], "\"'`") || closingQuote(value[1:], value[0]) >= 0 {
		return 0
	}
	if end := closingQuote(later, value[0]); end >= 0 {
		return 1 + strings.Count(later[:end], "\n")
	}
	return 0
}

// closingQuote returns the index of the first quote that is not escaped, or -1. Nothing
// is escaped in single quotes.
func closingQuote(text string, quote byte) int {
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == quote:
			return i
		case text[i] == '\\' && quote != '\'':
			i++
		}
	}
	return -1
}

var variable = regexp.MustCompile(`\$[{a-zA-Z_]`)

// shellDifference says where a shell would read a value differently.
func shellDifference(value string) string {
	switch {
	case strings.HasPrefix(value, `"`), strings.HasPrefix(value, "'"):
		return "keeps its quotes, as with kubectl"
	case variable.MatchString(value):
		return "keeps its $NAME as it is, as with kubectl"
	case strings.Contains(value, " #"), strings.Contains(value, "\t#"):
		return `keeps the text after "#", as with kubectl`
	case strings.TrimSpace(value) != value:
		return "keeps the spaces around its value, as with kubectl"
	case strings.HasSuffix(value, `\`):
		return "keeps its final backslash, and does not go on in the next line, as with kubectl"
	case strings.Contains(value, "\r"):
		return "has a carriage return in its value: the file may have mixed line endings"
	}
	return ""
}
