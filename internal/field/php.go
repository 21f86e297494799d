package field

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// phpQuoted has a part in quotes, which may go on in further lines. At the end of a line \" ends it, as in "C:\dir\".
	phpQuoted  = regexp.MustCompile(`^((?:\\.|[^"\\])*)(?:"\s*(?:;.*)?|(\\)"\s*)$`)
	phpElement = regexp.MustCompile(`^(.+?)\[([^\]]*)\]$`)
	phpEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`)
)

// phpEntry leaves Off, E_ALL & ~E_NOTICE and the like as they are written.
func phpEntry(lines []string) (e iniEntry) {
	if e.name, e.value = cutEntry(lines[0], "="); strings.ContainsAny(e.name, `;"`) {
		return iniEntry{}
	}
	if match := phpElement.FindStringSubmatch(e.name); match != nil {
		e.name, e.element = match[1], new(strings.Trim(match[2], `'`))
	}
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

// shareSettings gives a name its last value in any section, if the file is a php.ini. PHP ignores those sections.
func shareSettings(sections []*iniSection) {
	if !slices.ContainsFunc(sections, func(s *iniSection) bool { return s.name == "PHP" }) {
		return
	}
	last := map[string]*yaml.Node{}
	for _, s := range slices.Backward(sections) {
		if strings.HasPrefix(s.name, "PATH=") || strings.HasPrefix(s.name, "HOST=") {
			continue
		}
		for name, value := range s.values {
			if last[name] == nil {
				last[name] = value
			} else {
				*value = yaml.Node{Kind: yaml.AliasNode, Alias: last[name]}
			}
		}
	}
}

// phpString returns the text up to the closing quote, and how many of the later lines that takes.
func phpString(first string, later []string, quote string) (text string, more int, fault string) {
	var parts []string
	for line := first; ; more++ {
		inside, rest, closed := strings.Cut(line, quote)
		if quote == `"` {
			if match := phpQuoted.FindStringSubmatch(line); match != nil {
				inside, rest = match[1]+match[2], ""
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
