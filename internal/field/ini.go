package field

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/textfile"
)

// A dialect of INI says what its entries are. Comment lines and sections are the same in all.
type dialect struct {
	// entry reads the entry that starts at the first of some lines.
	entry func(lines []string) iniEntry
	// foldSection and foldName give the same for two spellings of one name. They may be nil.
	foldSection, foldName func(string) string
	// finish may be nil. It gets the sections in their order.
	finish func(sections []*iniSection)
}

type iniEntry struct {
	// name is empty if the line is no entry.
	name, value string
	// more counts the further lines that it takes.
	more int
	// fault completes "line 7", if the value cannot be read.
	fault string
	// element is nil unless it is one of a list, as NAME[], or else the KEY of NAME[KEY].
	element *string
}

type iniSection struct {
	name   string
	object *yaml.Node
	// values has each value under its folded name.
	values map[string]*yaml.Node
}

// iniHeader lets a name have brackets, as the globs of .editorconfig do. An entry may follow it.
var iniHeader = regexp.MustCompile(`^\[\s*(.*?\S)\s*\](?:\s*[;#].*|\s+(.*))?$`)

func isINIComment(trimmed string) bool {
	return strings.HasPrefix(trimmed, ";") || strings.HasPrefix(trimmed, "#")
}

// parseINI reads one dialect, or else all of them.
func parseINI(lines []string, format v1alpha1.ItemFormat) (*Document, error) {
	if d, named := dialects[format]; named {
		return d.parse(lines)
	}
	all := &rivals{remedy: "set the item's format to the dialect of the program that reads this file"}
	var failure error
	for _, name := range slices.Sorted(maps.Keys(dialects)) {
		document, err := dialects[name].parse(lines)
		if failure = cmp.Or(failure, err); err == nil {
			all.readings = append(all.readings, reading{string(name), document})
		}
	}
	if all.readings == nil {
		return nil, failure
	}
	return &Document{rivals: all}, nil
}

func folded(fold func(string) string, name string) string {
	if fold == nil {
		return name
	}
	return fold(name)
}

// parse puts the names before the first section at the top, beside the sections. It fails only if it can read no line.
func (d dialect) parse(lines []string) (*Document, error) {
	open := func(name string) *iniSection { return &iniSection{name, newObject(), map[string]*yaml.Node{}} }
	top := open("")
	var (
		section, inOrder = top, []*iniSection{top}
		sections         = map[string]*iniSection{}
		failure          error
		understood       bool
	)
	for i := 0; i < len(lines); i++ {
		line := strings.TrimSpace(lines[i])
		// MySQL's directives start with "!".
		if line == "" || isINIComment(line) || line[0] == '!' {
			continue
		}
		if header := iniHeader.FindStringSubmatch(line); header != nil {
			id := folded(d.foldSection, header[1])
			if sections[id] == nil {
				sections[id] = open(header[1])
				inOrder = append(inOrder, sections[id])
				addChecked(top.object, header[1], sections[id].object, i+1)
			}
			section, understood = sections[id], true
			if e := d.entry(header[2:]); e.name != "" {
				section.add(e, folded(d.foldName, e.name), i+1)
			}
		} else if e := d.entry(lines[i:]); e.name != "" && line[0] != '[' {
			section.add(e, folded(d.foldName, e.name), i+1)
			i, understood = i+e.more, true
		} else {
			// Only a read of the whole section meets this member.
			err := fmt.Errorf("line %d is neither [SECTION] nor NAME=VALUE%s", i+1, adviseOnLine(pasteMistakes, line))
			section.object.Content, failure = append(section.object.Content, newUnreadable(err), newString("")), cmp.Or(failure, err)
			if line[0] == '[' {
				section = open("") // what follows is in no section that could be named
			}
		}
	}
	if !understood && failure != nil {
		return nil, fmt.Errorf("it is not valid INI: %w", failure)
	}
	if d.finish != nil {
		d.finish(inOrder)
	}
	return &Document{root: top.object, folds: []func(string) string{d.foldSection, d.foldName}}, nil
}

// add lets the later of two entries win, as every dialect does that takes both.
func (s *iniSection) add(e iniEntry, id string, line int) {
	value := newString(e.value)
	if !utf8.ValidString(e.value) {
		value = newUnreadable(textfile.NotUTF8(line))
	} else if e.fault != "" {
		value = newUnreadable(fmt.Errorf("line %d %s", line, e.fault))
	}
	earlier := s.values[id]
	if e.element != nil {
		part := &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{value}}
		if *e.element != "" {
			part = newObject()
			addChecked(part, *e.element, value, line)
		}
		if value = part; earlier != nil && earlier.Kind == part.Kind {
			earlier.Content = append(earlier.Content, part.Content...)
			return
		} else if earlier != nil && (earlier.Kind != yaml.ScalarNode || earlier.Tag != "") {
			value = newUnreadable(fmt.Errorf("line %d mixes NAME[] and NAME[KEY]: use one form", line))
		}
	}
	if earlier != nil {
		*earlier = *value
		return
	}
	s.values[id] = value
	addChecked(s.object, e.name, value, line)
}

// addChecked is addMember for a name that may be in another encoding.
func addChecked(object *yaml.Node, name string, value *yaml.Node, line int) {
	if addMember(object, name, value); !utf8.ValidString(name) {
		object.Content[len(object.Content)-2] = newUnreadable(textfile.NotUTF8(line))
	}
}
