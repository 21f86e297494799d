package field

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

var (
	asJSON       = Syntax{Format: v1alpha1.ItemFormatJSON}
	asYAML       = Syntax{Format: v1alpha1.ItemFormatYAML}
	asTOML       = Syntax{Format: v1alpha1.ItemFormatTOML}
	asProperties = Syntax{Format: v1alpha1.ItemFormatProperties}
	asINI        = Syntax{Format: v1alpha1.ItemFormatINI}
)

const absent = "(absent)"

func (s Syntax) read(text, pointer string) (string, error) {
	document, err := s.Parse([]byte(text))
	if err != nil {
		return "", err
	}
	value, found, err := document.Get(pointer)
	if !found {
		return absent, err
	}
	return string(value), err
}

// assertFields reads a text in each of the ways in which people save it.
func assertFields(t *testing.T, syntax Syntax, text string, fields map[string]string) {
	t.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for i, form := range []string{text, crlf, "\ufeff" + crlf, wide, strings.TrimSpace(text), "\n\n" + text + "\n \n"} {
		for pointer, want := range fields {
			got, err := syntax.read(form, pointer)
			require.NoError(t, err, "form %d, %s", i, pointer)
			assert.Equal(t, want, got, "form %d, %s", i, pointer)
		}
	}
}

func TestTOMLFields(t *testing.T) {
	assertFields(t, asTOML, `a = "x: y" # note
version = 1.10
day = 1979-05-27 07:32:00Z
site."a.b" = 'C:\dir'
text = """
one \
  line
two"""
[db.pool]
size = 1_000
[db]
ports = [1, 0x1F, "2", true, {k.l = 1e3}, inf,]
[[server]]
name = "a"
[[server]]
name = "\u00e9"
[server.tls]
on = false
`, map[string]string{
		"/a": "x: y", "/version": "1.10", "/day": "1979-05-27 07:32:00Z", "/site/a.b": `C:\dir`, "/text": "one line\ntwo",
		"/db":     `{"pool":{"size":"1_000"},"ports":[1,"0x1F","2",true,{"k":{"l":1e3}},"inf"]}`,
		"/server": `[{"name":"a"},{"name":"é","tls":{"on":false}}]`, "/db.pool": absent,
	})
}

func TestPropertiesFields(t *testing.T) {
	assertFields(t, asProperties, `# note \
a: x #y
! note
db.url = jdbc:pg://h?a=b
spaced\ name "quoted"
list = one, \
       :two
smile=\ud83d\ude00 \u00e9 é \\ud83d
home=${HOME}
long.\
  name = 1
late \
  = 2
twice=1
twice=2
bare
last=x\
`, map[string]string{
		"/a": "x #y", "/db.url": "jdbc:pg://h?a=b", "/spaced name": `"quoted"`, "/list": "one, :two", "/smile": `😀 é é \ud83d`,
		"/home": "${HOME}", "/twice": "2", "/bare": "", "/last": "x", "/db/url": absent, "/long.name": "1", "/late": "2",
	})
}

func TestJSONHasCommentsWhenItsFormatIsStated(t *testing.T) {
	assertFields(t, asJSON, "// note\n{\"a\": 1.10 // c\n, /* d */ \"url\": \"http://h/*x*/\", \"list\": [1,],\n} // end\n",
		map[string]string{"/a": "1.10", "/url": "http://h/*x*/", "/list": "[1]"})
	assertFields(t, asJSON, "// nothing yet\n", map[string]string{"/a": absent})
}

func TestOneOfSeveralYAMLDocumentsCanBePicked(t *testing.T) {
	for document, want := range []string{"first", "second", absent} {
		syntax := SyntaxOf(v1alpha1.ProjectionItem{Document: new(int32(document))})
		assertFields(t, syntax, "---\n# empty\n---\na: first\n---\n{\"a\": second}\n---\n", map[string]string{"/a": want})
	}
	assertFields(t, Syntax{Format: v1alpha1.ItemFormatYAML, Document: 2}, `{"a": 1}`, map[string]string{"/a": absent})
	assertFields(t, asYAML, `{"a": b} # note`, map[string]string{"/a": "b"})
}

func TestYAMLMayStateItsVersion(t *testing.T) {
	for _, version := range []string{"1.1", "1.2"} {
		assertFields(t, Syntax{}, "# note\n%YAML "+version+"\n---\na: '%YAML 1.2'\n", map[string]string{"/a": "%YAML 1.2"})
	}
}

func TestTagThatIsNotResolvedIsAnErrorWhereItIsRead(t *testing.T) {
	for text, tag := range map[string]string{
		"p: {v: !secret db_password}": "!secret", "p: !include p.yaml": "!include", "p: !map {v: 1}": "!map", "!include all.yaml": "!include",
		"p: {v: [a, {b: !Ref c}]}": "!Ref", "p: {v: !!binary /w==}": "!!binary", "a: &a !env X\np: {v: *a}": "!env", "p: {!k v: 1}": "!k",
		"p: {<<: !include b.yaml}": "!include", "p: {<<: !all [{v: 1}]}": "!all", "p:\n  v: !pa55word": "!pa55word", "p: {v: !<tag:x,2000:y> z}": "tag:x,2000:y",
	} {
		_, err := Syntax{}.read(text, "/p/v")
		assert.ErrorContains(t, err, "has a tag", text)
		assert.NotContains(t, err.Error(), tag, "a tag may be a password that starts with !")
	}
	assertFields(t, Syntax{}, "p: !secret x\nv: !!str 010\nw: '!x'\n", map[string]string{"/v": "010", "/w": "!x"})
}

func TestFaultyValueOfAStatedFormatIsRefusedWithItsCause(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	long := "v = 1\n#" + strings.Repeat("x", maxYAMLBytes)
	for syntax, cases := range map[Syntax]map[string]string{
		asJSON: {"{v: 1 // c\n}": "not valid JSON: line 1", "v: 1": "not valid JSON", "```json\n{}\n```": "Markdown fence",
			strings.Repeat("[", 500_000): "max depth"},
		asTOML: {
			"a = 1\nv = blue": "not valid TOML: line 2", "v = \u201cx\u201d": "curly quotes", "v = [": "not valid TOML: line 1",
			"v = 1\nv = 2": `line 2: "v" is defined twice`, "[v]\n[v]": "twice", "v = {}\n[v.a]": "twice", "v = []\n[[v]]": "twice",
			"v.a = 1\n[v]": "twice", "[v.a]\n[v]\na.b = 1": "twice", "v = {a = 1, a = 2}": "twice", long: "only up to 256 KiB",
			"v" + strings.Repeat(".a", 50_000) + " = 1": "deeper than 100", "v = " + strings.Repeat("[", 200_000): "nested more than",
		},
		asProperties: {
			"a=1\n\n# c\nv=C:\\users": `line 4 has a backslash that is no escape: write it as \\`, "a=1,\\\n 2\nv=\\u": "line 3 has a backslash",
			"a=1\nv=Jos\xe9": "line 2 is not UTF-8", long: "only up to 256 KiB", "v=dev\n#---\nv=caf\xe9": "line 3 is not UTF-8", "v=dev\n#---\nv=prod": `"dev" in document 0; "prod" in document 1: pick one`,
		},
		asINI: {
			"v = Build #5 caf\xe9": "line 1 is not UTF-8", "v = 1\n[v]": `"v" twice`, "just some words": "line 1 is neither", "```\n": "Markdown fence", "a = 1\nv = Jos\xe9": "line 2 is not UTF-8", long: "only up to 256 KiB",
		},
		{Format: v1alpha1.ItemFormatJSON5}:             {"{\nv: 1 2}": "not valid JSON5: line 2", "{} x": "not valid JSON5", "v: 1 // one": "not valid JSON5", strings.Repeat("[", 200_000): "brackets"},
		{Format: v1alpha1.ItemFormatTOML, Document: 1}: {"v = 1": "has no documents"},
		asYAML: {`v: "\q"`: "line 1: found unknown escape"},
	} {
		for text, cause := range cases {
			_, err := syntax.read(text, "/v")
			assert.ErrorContains(t, err, cause, "%s: %.100q", syntax.Format, text)
		}
	}
}

// BenchmarkParse has the densest values of each format, whose time must stay near YAML's.
func BenchmarkParse(b *testing.B) {
	for name, c := range map[string]struct {
		syntax Syntax
		line   string
	}{
		"YAML": {asYAML, "%x: 1\n"}, "TOML": {asTOML, "%x=1\n"}, "TOML tables": {asTOML, "[%x]\n"}, "Properties": {asProperties, "%x\n"},
		"INI": {asINI, "%x=1\n"}, "INI sections": {asINI, "[%x]\n"}, "INI repeats": {asINI, "a=%x\n"},
		"INI continued": {asINI, "a=\"%x\\\n"}, "INI references": {asINI, "a=%%(%x"}, "INI quotes": {asINI, "a=`%x\"\n"},
	} {
		var text []byte
		for i := 0; len(text) < maxYAMLBytes-20; i++ {
			text = fmt.Appendf(text, c.line, i)
		}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := c.syntax.Parse(text)
				require.NoError(b, err)
			}
		})
	}
}

func TestAFaultyPropertySpoilsOnlyItself(t *testing.T) {
	document, err := asProperties.Parse([]byte("# Jos\xe9\nname=Jos\xe9\nn\xe9=1\n=2\npath=C:\\users\nv=1\n"))
	require.NoError(t, err)
	value, _, err := document.Get("/v")
	require.NoError(t, err)
	assert.Equal(t, "1", string(value))
}

func TestSpringsDocumentsCanBePicked(t *testing.T) {
	const text = "#---\nurl=dev\nsame=1\n# a rule:\n#---\nstill=first\n#---\nurl=prod\nsame=1\n!---\nlast=3\n"
	for document, want := range []string{"dev", "prod", absent, absent} {
		assertFields(t, SyntaxOf(v1alpha1.ProjectionItem{Key: "app.properties", Document: new(int32(document))}), text, map[string]string{"/url": want})
	}
	assertFields(t, Syntax{Format: v1alpha1.ItemFormatProperties, Document: 1}, text, map[string]string{"/still": "first"})
	assertFields(t, asProperties, text, map[string]string{"/same": "1", "/last": "3", "/other": absent})
}

func TestAKeysNameChoosesItsReader(t *testing.T) {
	for key, c := range map[string]struct{ text, pointer, want string }{
		"a.jsonc":       {"{\"a\": 1 // one\n}\n", "/a", "1"},
		"tsconfig.json": {"{/* one */ \"a\": 1.10,}\n", "/a", "1.10"},
		"a.json5":       {"{b: +1, a: 1.10, d: -Infinity, // one\n 'c': 'é',\n} // end\n", "", `{"a":1.10,"b":"+1","c":"é","d":"-Infinity"}`},
		"a.yaml":        {"{\"a\": 1, b: 2}\n", "/b", "2"},
		"b.YML":         {`u: ["http:\/\/a", 'x\/', y\/, "z\\/"]` + "\n", "/u", `["http://a","x\\/","y\\/","z\\/"]`},
		"etc/my.cnf":    {"[mysqld]\nmax-connections = 5 # note\n", "/mysqld/max_connections", "5"},
		"php.ini":       {"[PHP]\nlimit=128M;was 64M\n", "/PHP/limit", "128M"},
		"a/php.ini":     {"[PHP]\nlimit=1\n[Session]\nlimit=2\n[PATH=/www]\nlimit=3\n", "/PHP/limit", "2"},
		"b/php.ini":     {"[\"a b\"]\nx[k]=\"a \\\"b\\\"; c\"\nx[j]=2\n", "/a b/x", `{"k":"a \"b\"; c","j":"2"}`},
		"gitconfig":     {"[core] editor = vim\n", "/core/editor", "vim"},
		"setup.cfg":     {"[options]\nrequires =\n    a\n    b==1\n", "/options/requires", "\na\nb==1"},
		".gitconfig":    {"[core]\n\teditor = \"C:\\\\Tools\"\n", "/core/editor", `C:\Tools`},
		".editorconfig": {"root = true\n[*.[ch]]\nindent_size = 8\n", "/*.[ch]/indent_size", "8"},
	} {
		t.Run(key, func(t *testing.T) {
			assertFields(t, SyntaxOf(v1alpha1.ProjectionItem{Key: key}), c.text, map[string]string{c.pointer: c.want})
		})
	}
}
