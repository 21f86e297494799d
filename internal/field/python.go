package field

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// pythonEntry takes a value whole, with the lines that are indented further than its name.
func pythonEntry(lines []string) (e iniEntry) {
	if e.name, e.value = cutEntry(lines[0], "=:"); e.name == "" {
		return e
	}
	parts := []string{e.value}
	for i, line := range lines[1:] {
		switch trimmed := strings.TrimSpace(line); {
		case isINIComment(trimmed):
		case trimmed == "":
			parts = append(parts, "")
		case indentOf(line) > indentOf(lines[0]):
			parts, e.more = append(parts, trimmed), i+1
		default:
			e.value = strings.TrimRight(strings.Join(parts, "\n"), "\n")
			return e
		}
	}
	e.value = strings.TrimRight(strings.Join(parts, "\n"), "\n")
	return e
}

var pythonReference = regexp.MustCompile(`%%|%\([^)%]+\)s|%`)

// inheritAndInterpolate gives each section the names of [DEFAULT], and fills in %(NAME)s.
func inheritAndInterpolate(sections []*iniSection) {
	var defaults iniSection
	if i := slices.IndexFunc(sections, func(s *iniSection) bool { return s.name == "DEFAULT" }); i >= 0 {
		defaults = *sections[i]
	}
	// The steps are shared, since a few lines can refer to each other without end.
	in, results := interpolation{defaults: defaults.values, steps: maxResultBytes}, map[*yaml.Node]yaml.Node{}
	var referring []string
	for id, value := range defaults.values {
		if strings.Contains(value.Value, "%(") {
			referring = append(referring, id)
		}
	}
	slices.Sort(referring)
	for _, s := range sections {
		if defaults.object != nil && s.name != "" && s.name != "DEFAULT" {
			// A default that refers to other names has a value of its own in each section.
			for _, id := range referring[:min(len(referring), max(in.steps, 0))] {
				if in.steps -= 64; s.values[id] == nil {
					s.values[id] = new(*defaults.values[id])
					addMember(s.object, id, s.values[id])
				}
			}
			s.object.Content = append(s.object.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!merge"}, &yaml.Node{Kind: yaml.AliasNode, Alias: defaults.object})
		}
		for _, id := range slices.Sorted(maps.Keys(s.values)) {
			if value := s.values[id]; value.Tag == "" && strings.Contains(value.Value, "%") {
				if text, ok := in.expand(value.Value, s, 1); ok {
					results[value] = *newString(text)
				}
			}
		}
	}
	for value, result := range results {
		*value = result
	}
	for _, s := range sections {
		for _, value := range s.values {
			if _, expanded := results[value]; in.steps < 0 && (expanded || strings.Contains(value.Value, "%")) {
				*value = *newUnreadable(errors.New("the file's %(NAME)s come to over 1 MiB: write the values themselves"))
			}
		}
	}
}

type interpolation struct {
	defaults map[string]*yaml.Node
	steps    int
}

// expand reports false where Python would fail. Such a value, as a format for log lines, is meant to be read raw.
func (in *interpolation) expand(text string, s *iniSection, depth int) (_ string, ok bool) {
	const maxDepth = 10
	if in.steps -= len(text) + 1; in.steps < 0 || depth > maxDepth {
		return "", false
	}
	ok = true
	return pythonReference.ReplaceAllStringFunc(text, func(reference string) (value string) {
		id := strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(reference, "%("), ")s"))
		if target := cmp.Or(s.values[id], in.defaults[id]); reference == "%%" {
			value = "%"
		} else if ok = ok && reference != "%" && target != nil && target.Tag == ""; ok {
			value, ok = in.expand(target.Value, s, depth+1)
		}
		return value
	}), ok
}
