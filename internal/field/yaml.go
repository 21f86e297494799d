package field

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// tagDirective matches %TAG at the start of what YAML takes for a line. The parser
// copies its prefix into every node that uses it, which can take gigabytes.
var tagDirective = regexp.MustCompile(`(^|[\r\n\x{85}\x{2028}\x{2029}\x{feff}])%TAG[ \t]`)

// version12 matches a leading %YAML 1.2. The parser reads such a document, but accepts only 1.1 there.
var version12 = regexp.MustCompile(`^((?:\s|#.*\n)*%YAML[ \t]+1\.)2`)

// unsaid matches what to leave out of the YAML parser's errors. An anchor may be a password that starts with a star.
var unsaid = regexp.MustCompile(`^yaml: |(anchor) '.*'`)

// secondDocument is the line at which one starts, where only one is expected.
type secondDocument int

func (line secondDocument) Error() string {
	return fmt.Sprintf("a second YAML document starts at line %d", int(line))
}

// parseYAML returns the document that wanted counts, as in Syntax, or nil.
func parseYAML(text []byte, wanted int) (*yaml.Node, error) {
	if len(text) > maxYAMLBytes {
		return nil, fmt.Errorf("it is not JSON, and YAML is read only up to %d KiB", maxYAMLBytes>>10)
	}
	if at := tagDirective.FindIndex(text); at != nil {
		return nil, fmt.Errorf("line %d is a %%TAG directive: remove it, or write its tags in full", lineAt(text, at[1]))
	}
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(spellSlashes.Replace(string(version12.ReplaceAll(text, []byte("${1}1"))))))
	for count := 0; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("it is not valid YAML: %.200s%s", withLine(unsaid.ReplaceAllString(err.Error(), "$1")), advise(yamlMistakes, text))
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil && wanted == 0:
			return nil, secondDocument(document.Line)
		default:
			if count++; count == max(wanted, 1) {
				root = document.Content[0]
				restoreSlashes(root)
				if err := checkNames(root); err != nil {
					return nil, err
				}
			}
		}
	}
}

// The parser lacks YAML's escape \/ in double quotes. So it gets a spelling that no one writes.
const spelledSlash = `\U0000002f`

var spellSlashes = strings.NewReplacer(`\\`, `\\`, `\/`, spelledSlash)

// restoreSlashes undoes that outside double quotes, where a backslash is no escape.
func restoreSlashes(node *yaml.Node) {
	if node.Style&yaml.DoubleQuotedStyle == 0 {
		node.Value = strings.ReplaceAll(node.Value, spelledSlash, `\/`)
	}
	for _, child := range node.Content {
		restoreSlashes(child)
	}
}

// withLine completes a message of the parser's, which leaves out the number of the first line.
func withLine(message string) string {
	if strings.HasPrefix(message, "line ") || strings.Contains(message, "anchor") || strings.Contains(message, "control characters") {
		return message
	}
	return "line 1: " + message
}
