package envfile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/plugin/envfile"
)

func parse(content string) (*envfile.File, error) {
	return envfile.Parse([]byte(content), func(key string) (string, bool) {
		if key == "SET" {
			return "inherited", true
		}
		return "", false
	})
}

var sameTwoValues = map[string]string{
	"plain":               "A=1\nB=x=é\n",
	"no final newline":    "A=1\nB=x=é",
	"Windows":             "\ufeffA=1\r\nB=x=é\r\n",
	"converted twice":     "A=1\r\r\nB=x=é\r\r\n",
	"CR alone":            "A=1\rB=x=é\r",
	"UTF-16":              "\xff\xfeA\x00=\x001\x00\n\x00B\x00=\x00x\x00=\x00\xe9\x00",
	"joined files":        "\ufeffA=1\n\ufeffB=x=é\n",
	"export and comments": "#!/bin/sh\n\n \t\n  # A=2\nexport A=1\n\texport \t B=x=é\n",
}

func TestFilesAreReadHoweverTheyWereSaved(t *testing.T) {
	for name, content := range sameTwoValues {
		file, err := parse(content)
		require.NoError(t, err, name)
		assert.Equal(t, &envfile.File{Values: map[string]string{"A": "1", "B": "x=é"}}, file, name)
	}
}

func TestWhatAShellWouldReadDifferentlyIsKeptWithAWarning(t *testing.T) {
	for line, want := range map[string]string{`A="1"`: `"1"`, "A=1 # one": "1 # one", "A=1 ": "1 ", `A="1`: `"1`, `A=1\`: `1\`,
		"A=1\rB=2": "1\rB=2", "SET": "inherited", "UNSET": ""} {
		file, err := parse("export=1\n" + line + "\n")
		require.NoError(t, err)
		key, _, _ := strings.Cut(line, "=")
		assert.Equal(t, map[string]string{"export": "1", key: want}, file.Values)
		require.Len(t, file.Warnings, 1, line)
		assert.Contains(t, file.Warnings[0], "line 2: "+key)
	}
}

func TestBadLineIsNamedWithoutItsValue(t *testing.T) {
	for line, want := range map[string]string{
		"B = private":   `line 3: remove the space between B and "="`,
		"B: private":    "line 3 is not KEY=VALUE",
		"=private":      "line 3 is not KEY=VALUE",
		"1B=private":    "line 3 is not KEY=VALUE",
		"A=private":     "line 3: A is set on line 1 too",
		"B=private\xe9": "line 3 is not UTF-8",
	} {
		_, err := parse("A=1\r\n\r\n" + line)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "private")
	}
}

func TestQuoteThatALaterLineClosesIsAnError(t *testing.T) {
	for content, closed := range map[string]string{
		"K=\"YWJj\nZGU=\"\n":                  "line 3",
		"export K='YWJj\r\n\r\nZGU=' # note":  "line 4",
		"K= `YWJj\nZGU=`":                     "line 3",
		"K=\"\nZGU=\n\"":                      "line 4",
		"K=\"a \\\"b\\\"\nc=\\\"d\\\"\ne=f\"": "line 4",
		"K=\"-----BEGIN KEY-----\nYWJj\n--\"": "line 4",
	} {
		_, err := parse("A=1\n" + content)
		require.ErrorContains(t, err, "line 2: the quote that starts the value of K is closed on "+closed+",", content)
		assert.NotContains(t, err.Error(), "YWJj")
	}
	file, err := parse("A=it's\nB=isn't\nC='C:\\'\nD='d'\nE=\"\nF=\\\"\n")
	require.NoError(t, err)
	assert.Len(t, file.Values, 6)
}

func FuzzValuesSurviveBeingWrittenAgain(f *testing.F) {
	for _, content := range sameTwoValues {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		file, err := parse(content)
		if err != nil {
			require.Regexp(t, `^line \d+|UTF-16`, err.Error())
			return
		}
		for key, value := range file.Values {
			again, err := parse("# again\nexport " + key + "=" + value + "\r\n")
			require.NoError(t, err)
			require.Equal(t, map[string]string{key: value}, again.Values)
		}
	})
}

func TestADotenvFileIsReadAsComposeDoes(t *testing.T) {
	const clean = "# note\nTITLE=\"Café Shop\" # note\n\nexport HOST=db\nURL=pg://${HOST}:$PORT/${NAME:-x}/$USER\nKEY='one\ntwo $HOST'\nUSER\n"
	environment := func(key string) (string, bool) { return map[string]string{"USER": "ada"}[key], key == "USER" }
	for _, saved := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean)} {
		file, err := envfile.ParseDotenv([]byte(saved), environment, map[string]string{"PORT": "5"}, 1<<20)
		require.NoError(t, err)
		assert.Equal(t, &envfile.File{
			Values:   map[string]string{"TITLE": "Café Shop", "HOST": "db", "URL": "pg://db:5/x/ada", "KEY": "one\ntwo $HOST", "USER": "ada"},
			Warnings: []string{"USER comes from your environment, as with Compose", "NAME is set neither on an earlier line nor in your environment"},
		}, file)
	}
	for text, cause := range map[string]string{
		"A=1\nB=\"open": "unterminated", "A=1\nB C=2": "line 2", "A=${B:?is needed}": "is needed", "A=Jos\xe9": "line 1 is not UTF-8",
		"A=x\n" + strings.Repeat("A=$A$A\n", 100): "more than 1 MiB",
	} {
		_, err := envfile.ParseDotenv([]byte(text), environment, nil, 1<<20)
		assert.ErrorContains(t, err, cause)
	}
}
