package valuetype_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

func document(t testing.TB, kind v1alpha1.ValueType, schema string) valuetype.Types {
	text, err := yaml.YAMLToJSON([]byte(schema))
	require.NoError(t, err)
	return valuetype.Types{{Key: "k", Type: kind, Schema: &runtime.RawExtension{Raw: text}}}
}

const settings = `{type: object, required: [url], additionalProperties: false, properties: {
  url: {type: string, format: uri}, wait: {type: string, format: duration}, name: {pattern: "^[A-Z]"}, mode: {enum: [a, b]},
  share: {minimum: 0.5, multipleOf: 0.25}, tags: {items: {maxLength: 3}, uniqueItems: true},
  db: {anyOf: [{type: "null"}, {type: object, properties: {port: {maximum: 10}}}]}}}`

func TestARefusalNamesThePlaceAndTheRuleButNotTheValue(t *testing.T) {
	for value, want := range map[string]string{
		`{"url": "https://a", "wait": "30s", "share": 0.75, "db": null}`: "",
		`{"url": "https://a", "wait": "PT30S"}`:                          "",
		`{"url": 4242}`:                                                  `at "/url", type: got number, want string`,
		`{"url": "secret"}`:                                              `at "/url", format: want uri`,
		`{}`:                                                             `at the top, required: missing property 'url'`,
		`"secret"`:                                                       `at the top, type: got string, want object`,
		`{"url": "a:", "uri": "secret"}`:                                 `at the top, additionalProperties: additional properties 'uri' not allowed`,
		`{"url": "a:", "wait": "secret"}`:                                `at "/wait", format: want duration`,
		`{"url": "a:", "name": "secret"}`:                                `at "/name", pattern: want a match of ^[A-Z]`,
		`{"url": "a:", "mode": "secret"}`:                                `at "/mode", enum: value must be one of 'a', 'b'`,
		`{"url": "a:", "share": 0.4242}`:                                 `at "/share", minimum: want at least 0.5; at "/share", multipleOf: want a multiple of 0.25`,
		`{"url": "a:", "tags": ["a", "secret"]}`:                         `at "/tags/1", maxLength: got 6, want 3`,
		`{"url": "a:", "db": {"port": 4242}}`:                            `at "/db/port", maximum: want at most 10`,
		`{"url": "a:", "db": "secret"}`:                                  `at "/db", anyOf: no alternative fits`,
		`{"url": "a:", "share": 1e4242}`:                                 "an exponent over 999",
		`{"url": "secret", "url": "a:"}`:                                 `has the name "url" twice`,
		"{\n\"url\": \"secret":                                           "not valid JSON: line 2",
		`{"url": "a:"} // secret`:                                        "no comments",
		"":                                                               "not valid JSON",
		"{\"url\": \"secret\xff\"}":                                      "line 1 is not UTF-8",
		strings.Repeat("[", 200) + strings.Repeat("]", 200):              "deeper than 100",
		strings.Repeat(" ", 2<<20) + "1":                                 "at most 2 MiB",
	} {
		err := document(t, "JSON", settings).Check("k", value)
		if want == "" {
			assert.NoError(t, err, value)
		} else if assert.ErrorContains(t, err, want, "%.100s", value) {
			assert.ErrorAs(t, err, new(valuetype.Refusal))
			assert.NotRegexp(t, "secret|4242", err.Error())
		}
	}
}

func TestYAMLIsCheckedAsTheJSONThatItStandsFor(t *testing.T) {
	for value, want := range map[string]string{
		"url: &u https://a\nname: A\n<<: {share: 1}\n": "",
		"url: 42\n":                 `at "/url", type: got number`,
		"":                          "got null, want object",
		"url: a:\n\tname: A\n":      "not valid YAML",
		"url: x:y\n---\nurl: x:y\n": "a second YAML document starts at line 2",
		"url: !env URL\n":           "has a tag",
		"url: !secret x\n":          "has a tag",
		"url: *secret\n":            "unknown anchor",
	} {
		if err := document(t, "YAML", settings).Check("k", value); want == "" {
			assert.NoError(t, err, value)
		} else {
			assert.ErrorContains(t, err, want, value)
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}

func TestADocumentChecksTheSameHoweverItWasSaved(t *testing.T) {
	for kind, text := range map[v1alpha1.ValueType]string{"JSON": "{\n\"url\": %s,\n\"name\": \"Aé\"\n}\n", "YAML": "url: %s\n\nname: Aé\n"} {
		for _, url := range []string{`"https://a"`, "42"} {
			clean, entries := fmt.Sprintf(text, url), document(t, kind, settings)
			want, refusal := entries.JSON("k", clean, nil)
			require.Equal(t, url == "42", refusal != nil)
			for _, saved := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean)} {
				got, err := entries.JSON("k", saved, nil)
				assert.Equal(t, string(want), string(got), "%q", saved)
				assert.Equal(t, fmt.Sprint(refusal), fmt.Sprint(err), "%q", saved)
			}
		}
	}
}

func TestEveryEntryThatMatchesApplies(t *testing.T) {
	entries := valuetype.Types{{Key: "**", Pattern: "^[^x]*$"}, {Key: "a/*", Type: "Number", Maximum: new(int64(9))}, {Key: "a/b", Type: "Integer"}, {Key: "f[0]", Type: "Boolean"}}
	for _, c := range [][3]string{
		{"a/b", "+07", "7"}, {"a/c", "1.50", "1.50"}, {"a/c", ".5", "0.5"}, {"a/c/d", "word", ""}, {"f[0]", "true", "true"}, {".appstate/x", "x", ""},
	} {
		encoded, err := entries.JSON(c[0], c[1], nil)
		assert.NoError(t, err, c)
		assert.Equal(t, c[2], string(encoded), c)
	}
	for _, c := range [][3]string{{"a/b", "1.5", "integer"}, {"a/b", "10", "maximum of 9"}, {"z", "x", "matches"}, {"z", "\xff", "matches"}, {"f[0]", "1", "true or false"}} {
		assert.ErrorContains(t, entries.Check(c[0], c[1]), c[2], c)
	}
}

func TestASchemaReachesNoFileAndNoServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("the schema was fetched")
		fmt.Fprint(w, "{}")
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	require.NoError(t, os.WriteFile(file, []byte("{}"), 0o600))
	for _, schema := range []string{
		`{$ref: "` + server.URL + `"}`, `{$schema: "` + server.URL + `"}`, `{$id: "` + server.URL + `/", items: {$ref: other}}`,
		`{$ref: "file://` + file + `"}`, `{$ref: "` + file + `"}`, `{$ref: schema.json}`, `{$ref: "https://json-schema.org/draft/2020-12/schema"}`,
	} {
		entries := document(t, "JSON", schema)
		assert.ErrorContains(t, entries.Validate(nil), "the schema refers to", schema)
		assert.ErrorContains(t, entries.Check("k", "{}"), "the schema refers to", schema)
	}
}

// doubling returns a schema of 60 definitions, each of which uses the next twice.
func doubling(twice string) string {
	var definitions strings.Builder
	for i := range 60 {
		fmt.Fprintf(&definitions, "d%d: %s, ", i, strings.ReplaceAll(twice, "NEXT", fmt.Sprintf(`{$ref: "#/$defs/d%d"}`, i+1)))
	}
	return `{$ref: "#/$defs/d0", $defs: {` + definitions.String() + `d60: {type: string}}}`
}

func TestAnEntryThatCannotBeUsedIsRefused(t *testing.T) {
	big := strings.Repeat("a{999}", 4)
	for schema, want := range map[string]string{
		`{$ref: "#"}`: "itself without end",
		`{items: {$ref: "#/$defs/a"}, $defs: {a: {not: {$ref: "#/$defs/b"}}, b: {anyOf: [{$ref: "#/$defs/a"}]}}}`: "itself without end",
		doubling("{anyOf: [NEXT, NEXT]}"):                 "over 4000 subschemas",
		`{$dynamicAnchor: a, items: {$dynamicRef: "#a"}}`: "use $ref",
		`{$ref: "#/$defs/absent"}`:                        "/$defs/absent",
		`{properties: {url: {type: strnig}}}`:             `at "/properties/url/type"`,
		`{anyOf: [{pattern: "a` + big + `"}, {pattern: "b` + big + `"}, {pattern: "c` + big + `"}, {pattern: "d` + big + `"}]}`: "parts in all",
		`{pattern: '(?i)[B-\x{1E942}]'}`:                      `at "/pattern"`,
		`{pattern: "("}`:                                      `at "/pattern"`,
		`{pattern: "` + strings.Repeat("a{999}", 11) + `"}`:   `at "/pattern"`,
		`{anyOf: [` + strings.Repeat("{},", 4000) + `{}]}`:    "4002 objects",
		`{description: ` + strings.Repeat("a", 128<<10) + `}`: "the limit is 131072",
	} {
		assert.ErrorContains(t, document(t, "JSON", schema).Validate(nil), want, "%.100s", schema)
	}
	for want, entry := range map[string]v1alpha1.KeyType{
		"valid glob": {Key: "a[*"}, `no type "Int"`: {Type: "Int"}, "need type": {Minimum: new(int64(1))}, "missing closing": {Pattern: "("},
		"above maximum": {Type: "Number", Minimum: new(int64(1)), Maximum: new(int64(0))}, "schema needs": {Schema: &runtime.RawExtension{}},
	} {
		assert.ErrorContains(t, valuetype.Types{entry}.Validate(nil), want)
	}
}

func TestRecursionIsAllowedWhileItIsCheap(t *testing.T) {
	nested := func(open, end string, depth int) string {
		return strings.Repeat(open, depth) + "1" + strings.Repeat(end, depth)
	}
	tree := document(t, "JSON", `{anyOf: [{type: integer}, {type: array, items: {$ref: "#"}}, {type: object, additionalProperties: {$ref: "#"}}]}`)
	assert.NoError(t, tree.Check("k", nested(`[{"a":`, "}]", 45)))
	assert.ErrorContains(t, tree.Check("k", `[{"a": ["x"]}]`), `at "/0/a/0"`)

	var names []string
	for i := range 5000 {
		names = append(names, fmt.Sprint("n", i))
	}
	for schema, value := range map[string]string{
		`{allOf: [{items: {$ref: "#"}}, {items: {$ref: "#"}}]}`:                   nested("[", "]", 60),
		`{items: {$ref: "#"}, contains: {$ref: "#"}}`:                             nested("[", "]", 60),
		`{properties: {a: {$ref: "#"}}, patternProperties: {a: {$ref: "#"}}}`:     nested(`{"a":`, "}", 60),
		`{additionalProperties: {$ref: "#"}, unevaluatedProperties: {$ref: "#"}}`: nested(`{"a":`, "}", 60),
		doubling("{allOf: [{items: NEXT}, {prefixItems: [NEXT]}]}"):               nested("[", "]", 60),
		`{items: {dependentRequired: {a: [` + strings.Join(names, ",") + `]}}}`:   "[" + strings.Repeat(`{"a":1},`, 2000) + "1]",
		`{pattern: "(a|b){900}c"}`:                                                `"` + strings.Repeat("a", 1e6) + `"`,
		`{items: {enum: [` + strings.Repeat("1,", 3000) + `1]}}`:                  "[" + strings.Repeat("2,", 3000) + "2]",
	} {
		entries := document(t, "JSON", schema)
		require.NoError(t, entries.Validate(nil))
		assert.ErrorContains(t, entries.Check("k", value), "takes over 500000 steps", "%.100s", schema)
	}
	assert.ErrorContains(t, valuetype.Types{{Key: "k", Pattern: "(a|b){900}c"}}.Check("k", strings.Repeat("a", 1e6)), "too long")
}

func TestAMeterStopsACheck(t *testing.T) {
	stop, spent := errors.New("stop"), time.Duration(0)
	_, err := document(t, "JSON", settings).JSON("k", strings.Repeat(" ", 1<<20), func(cost time.Duration) error {
		if spent += cost; spent > time.Millisecond {
			return stop
		}
		return nil
	})
	assert.Equal(t, stop, err)
}

func FuzzASchemaNeverPanics(f *testing.F) {
	f.Add(string(document(f, "JSON", settings)[0].Schema.Raw), `{"url": "a:", "share": 1e3, "tags": [1, 1.0], "db": {}}`)
	f.Add(`{"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"$ref": "#"}], "dependencies": {"a": ["b"], "c": {"not": {}}}}`, `[[{"c": 1}]]`)
	f.Fuzz(func(t *testing.T, schema, value string) {
		entries := valuetype.Types{{Key: "k", Type: "YAML", Schema: &runtime.RawExtension{Raw: []byte(schema)}}}
		if encoded, err := entries.JSON("k", value, nil); err == nil {
			require.True(t, json.Valid(encoded))
			require.NoError(t, entries.Validate(nil))
		}
	})
}
