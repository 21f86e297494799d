package field

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func read(text, pointer string) (string, bool, error) {
	document, err := Syntax{}.Parse([]byte(text))
	if err != nil {
		return "", false, err
	}
	value, found, err := document.Get(pointer)
	return string(value), found, err
}

func assertField(t *testing.T, text, pointer, want string) {
	t.Helper()
	got, found, err := read(text, pointer)
	require.NoError(t, err, "%.200q", text)
	assert.True(t, found, "%.200q", text)
	assert.Equal(t, want, got, "%.200q", text)
}

func TestScalarComesOutAsItWasWritten(t *testing.T) {
	for _, scalar := range []string{"1.10", "010", "no", "12345678901234567890", "1e3", "0x1F", "1_000", "2024-03-01", "12:30", "True", "~", "null", ""} {
		assertField(t, "v: "+scalar+"\n", "/v", scalar)
	}
	for _, scalar := range []string{"1.10", "-0", "12345678901234567890", "1E+400", "false", "null"} {
		assertField(t, `{"v": `+scalar+`}`, "/v", scalar)
	}
	assertField(t, `{"v": "a\n\u00e9\ud83d\ude00\/"}`, "/v", "a\né😀/")
	assertField(t, "v: 'it''s' # note", "/v", "it's")
	assertField(t, "v: |\n  one\n  two\n", "/v", "one\ntwo\n")
}

func TestObjectOrListComesOutAsJSON(t *testing.T) {
	assertField(t, "v: {z: 1.10, a: [010, no, True, ~, '7', <b>, 12345678901234567890]}", "/v",
		`{"z":1.10,"a":["010","no",true,null,"7","<b>",12345678901234567890]}`)
	assertField(t, `{"v": [ {"n": 1E+400, "s": "1", "t": "true"}, [], {} ]}`, "/v", `[{"n":1E+400,"s":"1","t":"true"},[],{}]`)
}

func TestPointerFollowsRFC6901(t *testing.T) {
	const text = `{"a/b": 1, "m~n": 2, "~1": 3, "": 4, "list": ["x", "y"], "0": 5, "<<": 6}`
	for pointer, want := range map[string]string{"/a~1b": "1", "/m~0n": "2", "/~01": "3", "/": "4", "/list/1": "y", "/0": "5", "/<<": "6"} {
		assertField(t, text, pointer, want)
	}
	for _, pointer := range []string{"/absent", "/absent/deeper", "/list/2", "/list/-", "/list/-1", "/list/01", "/list/+1", "/0/0", "/LIST"} {
		_, found, err := read(text, pointer)
		require.NoError(t, err, pointer)
		assert.False(t, found, pointer)
	}
	_, _, err := read(text, "list")
	assert.ErrorContains(t, err, `starts with "/"`)
}

func TestAliasesAndMergesAreFollowed(t *testing.T) {
	const text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\nd: [*b]\n"
	assertField(t, text, "/c", `{"x":3,"y":1,"z":2}`)
	assertField(t, text, "/c/y", "1")
	assertField(t, text, "/d/0/z", "2")
}

func TestEmptyValueHasNoFields(t *testing.T) {
	for _, text := range []string{"", "\r\n", "\ufeff", "# nothing yet\n", "---\n", "null"} {
		_, found, err := read(text, "/v")
		require.NoError(t, err, "%q", text)
		assert.False(t, found, "%q", text)
	}
}

func TestValuesSavedOnWindowsReadTheSame(t *testing.T) {
	for _, text := range []string{"---\ndb:\n  motd: |\n    é\n    b\n---\n", "{\n\t\"db\": {\"motd\": \"é\\nb\\n\"}\n}\n"} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		forms := []string{text, crlf, "\ufeff" + crlf}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
			require.NoError(t, err)
			forms = append(forms, wide)
		}
		for _, form := range forms {
			assertField(t, form, "/db/motd", "é\nb\n")
		}
	}
}

func TestBadValueIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"just words":                       "plain text",
		"v=1\nw=2\n":                       "plain text",
		"v: Jos\xe9":                       "save it as UTF-8",
		"v\x00:\x00":                       "save it as UTF-8",
		"v: 1\nv: 2\n":                     `the name "v" twice`,
		`{"v": 1, "v": 2}`:                 `the name "v" twice`,
		"v: 1\n---\nv: 2\n":                "second YAML document starts at line 2",
		"v: {{ .Values.v }}":               "line 1 is an object or a list: quote it",
		"<<: 1":                            "not an object",
		"v: *absent":                       "unknown anchor",
		`{"v": 1`:                          "unexpected end of JSON",
		"{\n\"v\": blue}":                  "not valid JSON: line 2",
		"{\n\"v\": 1,\n}":                  "line 2: remove the comma",
		"// note\n{\"v\": 1}":              "line 1: JSON has no comments",
		"{\"v\": 1 // note\n}":             "line 1: JSON has no comments",
		"```json\n{\"v\": 1}\n```":         "line 1: remove the Markdown fence",
		"v:\n\tw: 1\n":                     "line 2: indent with spaces",
		"v:\n  w:\u00a01\n  x: 2\n":        "line 2: replace the no-break space",
		"v:\n\u00a0\u00a0w: 1\n":           "line 2 has a no-break space",
		"v: {w:\u00a01}":                   "line 1 has a no-break space",
		"{\n\u201cv\u201d: \u201cx\u201d}": "line 2 has a no-break space or a curly quote",
	} {
		_, _, err := read(text, "/v")
		assert.ErrorContains(t, err, cause, "%q", text)
	}
	assertField(t, "'\u00a0v': \u201cx\u201d\u00a0y", "/\u00a0v", "\u201cx\u201d\u00a0y")
}

// doubling returns YAML whose field v refers to 2^levels copies of a small object.
func doubling(levels int, format string) string {
	text := "l0: &l0 {k: x}\n"
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("l%d: &l%[1]d "+format+"\n", i, i-1)
	}
	return text + fmt.Sprintf("v: *l%d\n", levels)
}

func TestWorkIsBoundedWhateverTheValue(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for name, c := range map[string]struct{ text, cause string }{
		"doubling aliases": {doubling(60, "[*l%[2]d, *l%[2]d]"), "over 1 MiB as JSON"},
		"doubling merges":  {doubling(60, "{<<: [*l%[2]d, *l%[2]d]}"), "more than 5000000 steps"},
		"alias cycle":      {"v: &v [*v]", "deeper than 100"},
		"merge cycle":      {"v: &v {<<: *v}", "deeper than 100"},
		"deep JSON":        {`{"v":` + nested(200) + "}", "deeper than 100"},
		"very deep JSON":   {`{"v":` + nested(500_000) + "}", "max depth"},
		"very deep YAML":   {"v: " + nested(100_000), "max depth"},
		"wide JSON":        {`{"v":[` + strings.Repeat("0,", maxJSONNodes) + "0]}", "more than 200000 names and values"},
		"long YAML":        {"v: " + strings.Repeat("x", maxYAMLBytes), "only up to 256 KiB"},
	} {
		_, _, err := read(c.text, "/v")
		assert.ErrorContains(t, err, c.cause, name)
	}
	assertField(t, doubling(60, "[*l%[2]d, *l%[2]d]"), "/l0/k", "x")
	assertField(t, `{"pad": "`+strings.Repeat("x", 1<<20)+`", "v": 1}`, "/v", "1")
}

func TestLongTextIsNotCopiedForEachReferenceToIt(t *testing.T) {
	long := strings.Repeat("A", 20_000)
	allocated := func(text string) (bytes uint64, err error) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err = read(text, "/v")
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc, err
	}
	const limit = uint64(20 << 20)
	bytes, err := allocated("a: &a !!null " + long + "\nv: [" + strings.Repeat("*a,", 5000) + "]")
	require.NoError(t, err)
	assert.Less(t, bytes, limit, "aliases of a null")

	for _, start := range []string{"", "#\n", "#\r", "#\u0085", "#\u2028", "#\u2029", "\ufeff"} {
		text := start + "%TAG ! " + long + "\n---\nv: [" + strings.Repeat("!a b,", 5000) + "]"
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, form := range []string{text, wide} {
			bytes, err := allocated(form)
			assert.ErrorContains(t, err, "%TAG directive", "%q", start)
			assert.Less(t, bytes, limit, "%q", start)
		}
	}
	assertField(t, "%YAML 1.1\n---\nv: |\n  %TAG ! x\n", "/v", "%TAG ! x\n")
}
