package field

import (
	"bytes"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// A mistake is a common error in typed or pasted text, which a parser's own message
// does not name.
type mistake struct {
	pattern *regexp.Regexp
	advice  string
}

var (
	jsonMistakes = []mistake{
		{regexp.MustCompile(`,\s*[\]}]$`), "remove the comma before the closing bracket"},
		{regexp.MustCompile("(?m)^`$"), fence.advice},
		{regexp.MustCompile(`/$`), "JSON has no comments; name the key .json, or set format: JSON"},
	}
	fence         = mistake{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"}
	pasteMistakes = []mistake{
		fence,
		{regexp.MustCompile(`(?m)(^ *|= *)[“”„‘’]`), "replace the curly quotes with straight ones"},
		{regexp.MustCompile(`(?m)(^ *|=)\x{a0}|\x{a0}=`), "replace the no-break space with a plain one"},
	}
	yamlMistakes = []mistake{
		fence,
		{regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
		{regexp.MustCompile(`(?m)(^[ -]*|:)\x{a0}`), "replace the no-break space with a plain one"},
	}
	// pastedName matches an unquoted name that is valid YAML only by accident. The
	// field that was meant would be silently absent.
	pastedName = regexp.MustCompile(`^[\x{a0}“”„‘’]|:\x{a0}`)
)

// advise returns what to add to a parser's message about text, if anything.
func advise(mistakes []mistake, text []byte) string {
	for _, m := range mistakes {
		if at := m.pattern.FindIndex(text); at != nil {
			return fmt.Sprintf(" (line %d: %s)", lineAt(text, at[0]), m.advice)
		}
	}
	return ""
}

// adviseOnLine is advise for a message that names the line already.
func adviseOnLine(mistakes []mistake, line string) string {
	for _, m := range mistakes {
		if m.pattern.MatchString(line) {
			return ": " + m.advice
		}
	}
	return ""
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// checkNames refuses the first pastedName in a tree. It does not follow aliases.
func checkNames(node *yaml.Node) error {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Style == 0 && pastedName.MatchString(child.Value) {
			return fmt.Errorf("the name at line %d has a no-break space or a curly quote: retype it, or quote it if that is meant", child.Line)
		}
		if err := checkNames(child); err != nil {
			return err
		}
	}
	return nil
}
