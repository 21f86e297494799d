package field

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func FuzzAnyValueGivesAnErrorOrValidJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1.10, null, {"b~/": "c"}]}`, "a: &x {b: 010}\nc: {<<: *x}\n", "\xff\xfea\x00:\x00 \x00[\x00]\x00",
		"a: &a [*a]", "- !!int x\n- !!bool y\n- !!null z\n- .inf", "{\"a\": 1,}", "? [a]\n: b",
	} {
		f.Add([]byte(seed), "/a/0")
	}
	f.Fuzz(func(t *testing.T, value []byte, pointer string) {
		document, err := Syntax{}.Parse(value)
		if err != nil {
			return
		}
		if whole, found, err := document.Get(""); err == nil && found {
			require.NotEqual(t, yaml.ScalarNode, document.root.Kind)
			require.True(t, json.Valid(whole), "%q", whole)
		}
		if got, found, err := document.Get(pointer); err != nil || !found {
			require.Empty(t, got)
		}
	})
}

func FuzzEveryFormatGivesAnErrorOrValidJSON(f *testing.F) {
	for _, seed := range []string{"[a]\nb = [1, {c.d = 'e'}]\n[[f]]", "a\\\n=\\ud83d\\ude00\n=", "{/**/\"a\":[1,],}/*", "a=`\n  b\n\"\"\"=\"\"\"", "a = ", "[a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		for _, syntax := range []Syntax{asJSON, asTOML, asProperties, asINI, {Format: "JSON5"}} {
			document, err := syntax.Parse(value)
			if err != nil {
				continue
			}
			if whole, found, err := document.Get(""); err == nil && found {
				require.True(t, json.Valid(whole), "%q", whole)
			}
		}
	})
}

func FuzzTOMLThatTheLibraryDecodesIsRead(f *testing.F) {
	for _, seed := range []string{"[a.b]\nc=1\n[a]\nd.e=2\n[a.d.f]", "[[a]]\n[a.b]\n[[a]]\n[a.b]\n[[a.c]]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want map[string]any
		if toml.Unmarshal([]byte(text), &want) != nil {
			return
		}
		root, err := parseTOML([]byte(text))
		if !errors.Is(err, errTooDeep) {
			require.NoError(t, err)
			require.Len(t, root.Content, 2*len(want))
		}
	})
}

func FuzzJSONReadsAsInTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`1.10`, `"\ud83d\ude00"`, `{"<<": {"a": [true, "null", -0e1]}}`, `[[], {}, "", null]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || !json.Valid([]byte(text)) {
			return
		}
		decode := func(text string) (value any) {
			decoder := json.NewDecoder(bytes.NewBufferString(text))
			decoder.UseNumber()
			require.NoError(t, decoder.Decode(&value))
			return value
		}
		got, found, err := read(`{"v": [`+text+`]}`, "/v")
		if err != nil && (strings.Contains(err.Error(), "twice") || strings.Contains(err.Error(), "deep")) {
			return
		}
		require.NoError(t, err)
		require.True(t, found)
		require.Equal(t, decode("["+text+"]"), decode(got))
	})
}
