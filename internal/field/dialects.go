package field

import (
	"regexp"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Only one of these has a library in Go. A test compares the others with their programs, where those are installed.
var dialects = map[v1alpha1.ItemFormat]dialect{
	v1alpha1.ItemFormatPython: {entry: pythonEntry, foldName: strings.ToLower, finish: inheritAndInterpolate},
	v1alpha1.ItemFormatPHP:    {entry: phpEntry, foldSection: func(name string) string { return strings.Trim(name, `"'`) }, finish: shareSettings},
	v1alpha1.ItemFormatGit:    {entry: gitEntry, foldSection: foldGitSection, foldName: strings.ToLower},
	v1alpha1.ItemFormatMySQL:  {entry: mysqlEntry, foldSection: strings.ToLower, foldName: strings.NewReplacer("-", "_").Replace},
	v1alpha1.ItemFormatGoINI:  {entry: goEntry},
}

const unclosedQuote = "has a quote that is not closed"

// cutEntry splits a line at the first of some delimiters. It returns no name if there is none.
func cutEntry(line, delimiters string) (name, value string) {
	if i := strings.IndexAny(line, delimiters); i >= 0 {
		return strings.TrimSpace(line[:i]), strings.TrimSpace(line[i+1:])
	}
	return "", ""
}

// maxQuotedLines bounds the search for a closing quote, which each line could start anew.
const maxQuotedLines = 200

var gitName = regexp.MustCompile(`^\s*([a-zA-Z][-a-zA-Z0-9]*)\s*(=|$)`)

func foldGitSection(name string) string {
	section, subsection, _ := strings.Cut(name, " ")
	return strings.ToLower(section) + " " + strings.TrimSpace(subsection)
}

// gitEntry drops quotes wherever they are, and spaces only at the ends and outside of them.
func gitEntry(lines []string) (e iniEntry) {
	start := gitName.FindStringSubmatch(lines[0])
	if start == nil {
		return e
	} else if e.name, e.value = start[1], "true"; start[2] == "" {
		return e
	}
	var (
		value, spaces []byte
		quoted        bool
	)
	for rest := lines[0][len(start[0]):]; rest != ""; rest = rest[min(1, len(rest)):] {
		switch c := rest[0]; {
		case !quoted && (c == ';' || c == '#'):
			rest = ""
		case !quoted && (c == ' ' || c == '\t'):
			if len(value) > 0 {
				spaces = append(spaces, c)
			}
		default:
			switch value, spaces = append(value, spaces...), nil; {
			case c == '"':
				quoted = !quoted
			case c != '\\':
				value = append(value, c)
			case len(rest) == 1 && e.more+1 < len(lines):
				e.more++
				rest = `\` + lines[e.more]
			case len(rest) == 1:
			case strings.IndexByte(`ntb"\`, rest[1]) < 0:
				return iniEntry{name: e.name, more: e.more, fault: `has a backslash that is no escape: write it as \\`}
			default:
				value, rest = append(value, "\n\t\b\"\\"[strings.IndexByte(`ntb"\`, rest[1])]), rest[1:]
			}
		}
	}
	if e.value = string(value); quoted {
		return iniEntry{name: e.name, more: e.more, fault: unclosedQuote}
	}
	return e
}

var (
	// mysqlUncommented has a line up to its first # outside quotes.
	mysqlUncommented = regexp.MustCompile(`^(?:"(?:\\.|[^"\\])*(?:"|\\?$)|'(?:\\.|[^'\\])*(?:'|\\?$)|[^#])*`)
	mysqlName        = regexp.MustCompile(`^[\w.-]+$`)
	mysqlEscapes     = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r", `\b`, "\b", `\s`, " ", `\"`, `"`, `\'`, "'", `\\`, `\`)
)

func mysqlEntry(lines []string) iniEntry {
	line := lines[0]
	if strings.Contains(line, "#") {
		line = mysqlUncommented.FindString(line)
	}
	name, value, assigned := strings.Cut(line, "=")
	if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !mysqlName.MatchString(name) {
		return iniEntry{}
	} else if !assigned {
		value = "true"
	} else if n := len(value); n > 1 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		value = value[1 : n-1]
	}
	return iniEntry{name: name, value: mysqlEscapes.Replace(value)}
}

// goEntry gives the library one entry at a time, since it would fail a whole file for any of them.
func goEntry(lines []string) (e iniEntry) {
	if e.name, e.value = cutEntry(lines[0], "=:"); e.name == "" || !strings.ContainsAny(e.value, "\"'`#;\\") {
		return e
	}
	goesOn := func(line string) bool { return strings.HasSuffix(strings.TrimSpace(line), `\`) }
	for _, quote := range []string{`"""`, "`"} {
		if rest, opens := strings.CutPrefix(e.value, quote); opens {
			goesOn = func(line string) bool { return !strings.Contains(line, quote) }
			e.value = rest
			break
		}
	}
	for line := e.value; goesOn(line) && e.more+1 < len(lines) && e.more < maxQuotedLines; line = lines[e.more] {
		e.more++
	}
	first := lines[0][strings.IndexAny(lines[0], "=:")+1:]
	file, err := ini.Load([]byte("v=" + strings.Join(append([]string{first}, lines[1:e.more+1]...), "\n") + "\n"))
	if err != nil {
		return iniEntry{name: e.name, fault: unclosedQuote}
	}
	e.value = file.Section("").Key("v").Value()
	return e
}
