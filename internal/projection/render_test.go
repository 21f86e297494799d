package projection

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

type data = map[string]string

func shop() *v1alpha1.AppState {
	state := &v1alpha1.AppState{
		Spec: v1alpha1.AppStateSpec{Defaults: data{"mode": "blue", "app.yaml": "db: {host: pg, port: 010}\n", "logo": "none"}},
		Data: data{
			"mode": "green", "empty": "", "jobs/7/cursor": "41", "jobs/x.yaml": "", "my notes.txt": "hi", ".appstate/ha": "pointer",
		},
		BinaryData: map[string][]byte{"logo": {0xff, 0}},
		Leader:     &v1alpha1.Leader{Term: 7, Holder: "shop-0", Nonce: "n", Addresses: data{"rest": "http://shop-0"}},
	}
	state.UID, state.Generation = "uid", 3
	return state
}

func render(t *testing.T, state *v1alpha1.AppState, text string) (*Content, *Problem) {
	t.Helper()
	var spec v1alpha1.Projection
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &spec))
	return Render(state, spec)
}

func TestProjectionSelects(t *testing.T) {
	for spec, want := range map[string]data{
		`{}`:                            {},
		`keys: [mode, empty, absent]`:   {"mode": "green", "empty": ""},
		`keys: ["*.yaml"]`:              {"app.yaml": "db: {host: pg, port: 010}\n"},
		`keys: ["m?de", "[d-f]mpty"]`:   {"mode": "green", "empty": ""},
		`keys: [".*/*"]`:                {},
		`items: [{as: c, key: absent}]`: {},
		`items: [{as: c, key: jobs/7/cursor}, {as: p, key: .appstate/ha}]`:                         {"c": "41", "p": "pointer"},
		`items: [{as: P, key: app.yaml, field: /db/port}, {as: U, key: absent, field: /db/user}]`:  {"P": "010"},
		`items: [{as: db, key: app.yaml, field: /db}, {as: m, key: mode}]`:                         {"db": `{"host":"pg","port":"010"}`, "m": "green"},
		`{keys: [mode, empty], items: [{as: mode, key: jobs/7/cursor}, {as: empty, key: absent}]}`: {"mode": "41"},
		`items: [{as: url, source: Leader, field: /addresses/rest}, {as: all, source: Leader}]`: {
			"url": "http://shop-0", "all": `{"term":7,"holder":"shop-0","addresses":{"rest":"http://shop-0"}}`,
		},
	} {
		content, problem := render(t, shop(), spec)
		require.Nil(t, problem, spec)
		assert.Equal(t, want, content.Data, spec)
		assert.Empty(t, content.BinaryData, spec)
		assert.Empty(t, content.Warnings, spec)
	}
}

func TestGlobSkipsIllegalKeysWithAWarning(t *testing.T) {
	content, problem := render(t, shop(), `{keys: ["*", "jobs/*/*"], items: [{as: cursor, key: jobs/7/cursor}]}`)
	require.Nil(t, problem)
	assert.Len(t, content.Data, 4)
	assert.Equal(t, map[string][]byte{"logo": {0xff, 0}}, content.BinaryData)
	require.Len(t, content.Warnings, 1)
	assert.Equal(t, v1alpha1.ReasonKeysSkipped, content.Warnings[0].Reason)
	assert.Contains(t, content.Warnings[0].Message, `skipped "my notes.txt", which`)
}

func TestAbsentFieldIsLeftOutWithAWarning(t *testing.T) {
	for item, warning := range map[string]string{
		`key: app.yaml, field: /db/hots`:         `left out item "a", since key "app.yaml" has no field "/db/hots"`,
		`key: app.yaml, field: /db, document: 1`: `no field "/db" in document 1`,
		`key: empty, field: /db`:                 `key "empty" has no field "/db"`,
		`source: Leader, field: /hodler`:         `the leader record has no field "/hodler"`,
		`source: Leader, field: /holder`:         "",
		`source: Leader, field: /addresses/rest`: "",
	} {
		content, problem := render(t, AsIfReleased(shop()), `items: [{as: a, `+item+`}]`)
		require.Nil(t, problem, item)
		assert.Empty(t, content.Data, item)
		if warning == "" {
			assert.Empty(t, content.Warnings, item)
		} else if assert.Len(t, content.Warnings, 1, item) {
			assert.Equal(t, v1alpha1.ReasonFieldMissing, content.Warnings[0].Reason)
			assert.Contains(t, content.Warnings[0].Message, warning)
		}
	}
}

func TestFormatOrElseTheKeysNameDecidesHowAValueIsRead(t *testing.T) {
	const text = "a: 'x' #y"
	content, problem := render(t, &v1alpha1.AppState{Data: data{"v": text, "v.properties": text, "dir/V.INI": "a = x", "v.toml": `a = "x: y"`}}, `items: [
  {as: plain, key: v, field: /a}, {as: stated, key: v, field: /a, format: Properties}, {as: toml, key: v.toml, field: /a},
  {as: implied, key: v.properties, field: /a}, {as: overruled, key: v.properties, field: /a, format: YAML}, {as: ini, key: dir/V.INI, field: /a}]`)
	require.Nil(t, problem)
	assert.Equal(t, data{"plain": "x", "stated": "'x' #y", "toml": "x: y", "implied": "'x' #y", "overruled": "x", "ini": "x"}, content.Data)
}

func TestProblemNamesItsCause(t *testing.T) {
	state := shop()
	state.Leader, state.Data["half"] = nil, strings.Repeat("x", maxBytes/2)
	state.Data["huge"] = `{"a": 1}` + strings.Repeat(" ", maxFieldSourceBytes)
	for spec, want := range map[string]Problem{
		`items: [{as: a, key: huge, field: /a}]`:        {v1alpha1.ReasonInvalidValue, "over 2 MiB"},
		`keys: [jobs/7/cursor]`:                         {v1alpha1.ReasonInvalidKey, `"jobs/7/cursor"`},
		`labels: {a: "b c"}`:                            {v1alpha1.ReasonInvalidMetadata, `labels: Invalid value: "b c"`},
		`annotations: {"a,b": c}`:                       {v1alpha1.ReasonInvalidMetadata, `annotations: Invalid value: "a,b"`},
		`keys: [".."]`:                                  {v1alpha1.ReasonInvalidKey, `".."`},
		`keys: ["a[b"]`:                                 {v1alpha1.ReasonInvalidKey, "not a valid glob"},
		`items: [{as: a, key: absent, required: true}]`: {v1alpha1.ReasonRequiredMissing, `key "absent" is absent`},
		`items: [{as: a, key: app.yaml, field: /x, required: true}]`: {v1alpha1.ReasonRequiredMissing, `has no field "/x"`},
		`items: [{as: a, source: Leader, required: true}]`:           {v1alpha1.ReasonRequiredMissing, "the leader record is absent"},
		`items: [{as: a, key: logo, field: /x}]`:                     {v1alpha1.ReasonInvalidValue, `key "logo": it is not text`},
		`{keys: [half], items: [{as: the-other-half, key: half}]}`:   {v1alpha1.ReasonTooLarge, `"the-other-half"`},
	} {
		content, problem := render(t, state, spec)
		assert.Nil(t, content, spec)
		require.NotNil(t, problem, spec)
		assert.Equal(t, want.Reason, problem.Reason, spec)
		assert.Contains(t, problem.Message, want.Message, spec)
	}
}

func TestOnlyAScriptThatLinuxWouldNotRunEarnsAWarning(t *testing.T) {
	for script, warns := range map[string]bool{
		"#!/bin/sh\r\necho\r\n": true, "#!/bin/sh\r": true, "\ufeff#!/bin/sh\necho\n": true,
		"#!/bin/sh\necho\r\n": false, "a: b\r\n": false, "\ufeffa": false,
	} {
		content, problem := render(t, &v1alpha1.AppState{Data: data{"bin/run": script}}, `items: [{as: run.sh, key: bin/run}]`)
		require.Nil(t, problem)
		assert.Equal(t, script, content.Data["run.sh"])
		if assert.Equal(t, warns, len(content.Warnings) > 0, "%q", script) && warns {
			assert.Contains(t, content.Warnings[0].Message, `"bin/run"`)
		}
	}
}

func TestMessagesStayShortAndPrintable(t *testing.T) {
	keys := []string{"\x1b[2J"}
	for i := range 7 {
		keys = append(keys, fmt.Sprint(i), fmt.Sprint(i))
	}
	assert.Equal(t, `"\x1b[2J", "0", "1", "2", "3" and 3 more`, QuoteKeys(keys))
	clipped := Clip(strings.Repeat("é", 1000))
	assert.LessOrEqual(t, len(clipped), 1024)
	assert.True(t, utf8.ValidString(clipped))
}

func FuzzContentAlwaysFitsAConfigMap(f *testing.F) {
	f.Add("*", "a.yaml", []byte("b: [c]"), "/b/0")
	f.Add("[", "..", []byte("\xff"), "")
	f.Add(`\**`, "* x", []byte("b: !!binary /w=="), "/b")
	f.Fuzz(func(t *testing.T, glob, key string, value []byte, pointer string) {
		content, problem := Render(&v1alpha1.AppState{BinaryData: map[string][]byte{key: value}}, v1alpha1.Projection{
			Keys: []string{glob}, Items: []v1alpha1.ProjectionItem{{As: "item", Key: key, Field: pointer}},
		})
		require.NotEqual(t, content == nil, problem == nil)
		if problem != nil {
			return
		}
		for name, text := range content.Data {
			require.True(t, IsLegalName(name) && utf8.ValidString(text), "%q: %q", name, text)
		}
		for name := range content.BinaryData {
			require.True(t, IsLegalName(name), "%q", name)
			require.NotContains(t, content.Data, name)
		}
	})
}
