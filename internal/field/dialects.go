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
	v1alpha1.ItemFormatPHP:    {entry: phpEntry},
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

var (
	// phpQuoted has a part in quotes, which may go on in further lines. At the end of a line \" ends it, as in "C:\dir\".
	phpQuoted  = regexp.MustCompile(`^((?:\\.|[^"\\])*?\\?)"\s*(;.*)?$`)
	phpEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`)
)

// phpEntry leaves Off, E_ALL & ~E_NOTICE and the like as they are written.
func phpEntry(lines []string) (e iniEntry) {
	if e.name, e.value = cutEntry(lines[0], "="); strings.ContainsAny(e.name, `;"`) {
		return iniEntry{}
	}
	e.name, e.appends = strings.CutSuffix(e.name, "[]")
	quote, raw := e.value[:min(len(e.value), 1)], e.value
	if quote == `"` || quote == "'" {
		_, first, _ := strings.Cut(lines[0], quote)
		e.value, e.more, e.fault = phpString(first, lines[1:], quote)
		if raw = e.value; quote == "'" {
			return e
		}
		e.value = phpEscapes.Replace(e.value)
	} else {
		raw, _, _ = strings.Cut(raw, ";")
		if e.value = strings.TrimSpace(raw); strings.ContainsAny(e.value, `"'=`) {
			e.fault = `has a quote or a "=" within its value: put all of the value in double quotes`
		}
	}
	if strings.Contains(strings.ReplaceAll(raw, `\$`, ""), "${") {
		e.fault = "has ${NAME}, which PHP takes from its environment: write the value itself"
	}
	return e
}

// phpString returns the text up to the closing quote, and how many of the later lines that takes.
func phpString(first string, later []string, quote string) (text string, more int, fault string) {
	var parts []string
	for line := first; ; more++ {
		inside, rest, closed := strings.Cut(line, quote)
		if quote == `"` {
			if match := phpQuoted.FindStringSubmatch(line); match != nil {
				inside, rest = match[1], ""
			} else {
				closed = strings.Contains(strings.NewReplacer(`\\`, "", `\"`, "").Replace(line), quote)
				rest = quote
			}
		}
		if rest = strings.TrimSpace(rest); closed && (rest == "" || rest[0] == ';') {
			return strings.Join(append(parts, inside), "\n"), more, ""
		} else if closed && more == 0 {
			return "", 0, "has text after its closing quote: put all of the value in double quotes"
		} else if closed || more == len(later) || more == maxQuotedLines {
			return "", 0, unclosedQuote
		}
		parts, line = append(parts, line), later[more]
	}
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
				return iniEntry{name: e.name, fault: `has a backslash that is no escape: write it as \\`}
			default:
				value, rest = append(value, "\n\t\b\"\\"[strings.IndexByte(`ntb"\`, rest[1])]), rest[1:]
			}
		}
	}
	if e.value = string(value); quoted {
		return iniEntry{name: e.name, fault: unclosedQuote}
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
