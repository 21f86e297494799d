package field

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"gopkg.in/ini.v1"
)

// iniOptions keep each name that is given twice, so that reading it is an error. A
// backslash at the end of a line is most often that of a Windows path.
var iniOptions = ini.LoadOptions{
	IgnoreContinuation: true, IgnoreInlineComment: true, AllowNonUniqueSections: true,
	AllowShadows: true, AllowDuplicateShadowValues: true, PreserveEmptyShadowValues: true,
}

var (
	iniHeader   = regexp.MustCompile(`^\[\s*([^\]]*[^\]\s])\s*\]\s*(?:[;#].*)?$`)
	iniBareName = regexp.MustCompile(`^([\w.-]+)(?:\s+[;#].*)?$`)
	// iniAssignment has the name with its delimiter, and then the start of the value that
	// cannot be a comment: what is in quotes, or the # of a colour.
	iniAssignment = regexp.MustCompile(`^([^=:\["` + "`" + `][^=:]*[=:]|"[^"]+"\s*[=:])(\s*(?:""".*"""|"(?:[^"\\]|\\.)*"|"[^"]*"|'[^']*'|#\S))?`)
	// iniUncommented has the rest of a value up to its comment. It passes over words in quotes.
	iniUncommented = regexp.MustCompile(`^((?:[\s=,(](?:"(?:[^"\\]|\\.)*"|'[^']*')\B|.)*?)(?:\s[;#].*)?$`)
	// iniEscapedQuotes has the inside of a quoted value with \" in it, which the library would leave in its quotes.
	iniEscapedQuotes = regexp.MustCompile(`^\s*"((?:[^"\\]|\\.)*\\"(?:[^"\\]|\\.)*)"\s*$`)
	// iniContinued matches a final backslash that cannot be that of a path.
	iniContinued = regexp.MustCompile(`(\S\s+|,)\\$`)
	// iniBlockQuote matches a value that the library would read on from, or cut short.
	iniBlockQuote, iniWholeBlock = regexp.MustCompile("^\\s*(`|\"\"\")"), regexp.MustCompile(`^\s*""".*"""\s*$`)
)

// unreadableMark starts a value that stands for an error. No text has a NUL.
const unreadableMark = "\x00"

// parseINI puts the names before the first section at the top, beside the sections.
func parseINI(text []byte) (*yaml.Node, error) {
	plain, err := plainINI(string(text))
	if err != nil {
		return nil, fmt.Errorf("it is not valid INI: %w%s", err, advise(pasteMistakes, text))
	}
	file, err := ini.LoadSources(iniOptions, []byte(plain))
	if err != nil {
		return nil, fmt.Errorf("it is not valid INI: %.200q", err.Error())
	}
	root, sections := newObject(), map[string]*yaml.Node{}
	for i, section := range file.Sections() {
		object := root
		if name := section.Name(); i > 0 {
			if sections[name] == nil {
				sections[name] = newObject()
				addMember(root, name, sections[name])
			}
			object = sections[name]
		}
		for _, key := range section.Keys() {
			for _, value := range key.ValueWithShadows() {
				node := newString(value)
				if cause, ok := strings.CutPrefix(value, unreadableMark); ok {
					node.Tag, node.Value = tagUnreadable, cause
				}
				addMember(object, key.Name(), node)
			}
		}
	}
	return root, nil
}

// plainINI settles what the dialects of INI disagree on, which the library would guess at.
// It takes out comments, and marks the values that cannot be read with certainty.
func plainINI(text string) (string, error) {
	var lines []string
	// last is the index in lines of the section's latest name, or else -1.
	number, last, lastName, lastIndent := 0, -1, "", 0
	for raw := range strings.SplitSeq(text, "\n") {
		number++
		line, indent := strings.TrimSpace(raw), len(raw)-len(strings.TrimLeft(raw, " \t"))
		// MySQL's directives start with "!".
		if line == "" || strings.ContainsAny(line[:1], ";#!") {
			continue
		}
		if header := iniHeader.FindStringSubmatch(line); header != nil {
			lines, last = append(lines, "["+header[1]+"]"), -1
			continue
		}
		indented := last >= 0 && indent > lastIndent
		if indented {
			lines[last] = fmt.Sprintf("%s%sline %d is indented below its name, and may be part of its value: "+
				"indent names alike, and keep a value on one line", lastName, unreadableMark, number)
		}
		name, value, ok := splitINILine(line)
		switch {
		case !ok && indented:
			continue
		case !ok:
			return "", fmt.Errorf("line %d is neither [SECTION] nor NAME=VALUE", number)
		case iniBlockQuote.MatchString(value) && !iniWholeBlock.MatchString(value):
			value = fmt.Sprintf(`%sthe value at line %d opens with a backtick or three quotes: put it on one line, in double quotes`, unreadableMark, number)
		case !strings.Contains(value, `\`):
		case iniContinued.MatchString(value):
			value = fmt.Sprintf("%sline %d ends in a backslash, so its value may go on: keep a value on one line", unreadableMark, number)
		case iniEscapedQuotes.MatchString(value):
			value = `"""` + strings.ReplaceAll(iniEscapedQuotes.FindStringSubmatch(value)[1], `\"`, `"`) + `"""`
		}
		if !indented {
			last, lastName, lastIndent = len(lines), name, indent
		}
		lines = append(lines, name+value)
	}
	return strings.Join(lines, "\n"), nil
}

// splitINILine returns a name with its delimiter, and a value without its comment.
func splitINILine(line string) (name, value string, ok bool) {
	if bare := iniBareName.FindStringSubmatch(line); bare != nil {
		return bare[1] + "=", "true", true
	}
	start := iniAssignment.FindStringSubmatch(line)
	if start == nil {
		return "", "", false
	}
	rest := line[len(start[0]):]
	if strings.HasPrefix(rest, ";") && strings.HasSuffix(start[2], `"`) {
		rest = ""
	} else if strings.ContainsAny(rest, ";#") {
		rest = iniUncommented.FindStringSubmatch(rest)[1]
	}
	return start[1], start[2] + rest, true
}
