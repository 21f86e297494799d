package field

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func TestINIGivesWhatItsDialectsAgreeOn(t *testing.T) {
	assertFields(t, asINI, `top = 1
!includedir /etc/conf.d
[DEFAULT]
user: root
[ db ] ; see [other]
host = pg
url = pg://h/x?a=b
empty =
raw = %(asctime)s
skip-networking
twice = 1
twice = 2
some words
odd = `+"`"+`
deps =
  a
city = Zürich
[remote "origin"]
	url = a
	fetch = b
[broken
port = 1
[db]
port = 010
`, map[string]string{
		"/top": "1", "/db/user": "root", "/user": absent, "/db/host": "pg", "/db/url": "pg://h/x?a=b", "/db/empty": "", "/db/raw": "%(asctime)s",
		"/db/skip-networking": "true", "/db/twice": "2", "/db/city": "Zürich", "/db/port": "010", `/remote "origin"/fetch`: "b", `/remote "origin"/port`: absent,
	})
	value, err := asINI.read("; Jos\xe9\n[a]\nname = Jos\xe9\nn\xe9 = 1\n[b]\nv = 1\n", "/b")
	require.NoError(t, err)
	assert.Equal(t, `{"v":"1"}`, value)
}

func TestINIShowsTheReadingsWhereItsDialectsDiffer(t *testing.T) {
	const fault = "(error)"
	for text, want := range map[string][5]string{ // Git, GoINI, MySQL, PHP, Python
		"Build #5 ready":             {"Build", "Build", "Build", "Build #5 ready", "Build #5 ready"},
		"128M;was 64M":               {"128M", "128M", "128M;was 64M", "128M", "128M;was 64M"},
		`"C:\\Tools"`:                {`C:\Tools`, `C:\\Tools`, `C:\Tools`, `C:\Tools`, `"C:\\Tools"`},
		`"C:\data\"`:                 {fault, `C:\data\`, `C:\data\`, `C:\data\`, `"C:\data\"`},
		"\"SELECT 1\nWHERE id = 2\"": {fault, `"SELECT 1`, `"SELECT 1`, "SELECT 1\nWHERE id = 2", `"SELECT 1`},
		"`a#b`":                      {"`a", "a#b", "`a", "`a#b`", "`a#b`"},
		"\"\"\"a\nb\"\"\"":           {fault, "a\nb", `"""a`, fault, `"""a`},
		"run \\\n--now":              {"run --now", "run --now", `run \`, `run \`, `run \`},
		"\n  a\n\n  # note\n  b":     {"", "", "", "", "\na\n\nb"},
		"%(home)s/%%":                {"%(home)s/%%", "%(home)s/%%", "%(home)s/%%", "%(home)s/%%", "/srv/%"},
		`"${HOME}"`:                  {"${HOME}", "${HOME}", "${HOME}", fault, `"${HOME}"`},
	} {
		text = "[DEFAULT]\nhome = /srv\n[s]\nv = " + text + "\nother = 1\n"
		for i, format := range []v1alpha1.ItemFormat{"Git", "GoINI", "MySQL", "PHP", "Python"} {
			got, err := Syntax{Format: format}.read(text, "/s/v")
			if err != nil {
				got = fault
			}
			assert.Equal(t, want[i], got, "%s: %q: %v", format, text, err)
			assertFields(t, Syntax{Format: format}, text, map[string]string{"/s/other": "1"})
		}
		_, err := asINI.read(text, "/s/v")
		assert.ErrorContains(t, err, fmt.Sprintf("%q in ", want[4]), text)
		assert.ErrorContains(t, err, "set the item's format", text)
	}
	assertFields(t, Syntax{Format: v1alpha1.ItemFormatPHP}, "a[] = 1\na[] = 2\non = Off\n", map[string]string{"/a": `["1","2"]`, "/on": "Off"})
}

func TestPythonsReferencesAreBounded(t *testing.T) {
	text := "[s]\nplain = 1\nloop = %(loop)s\n"
	assertFields(t, Syntax{Format: v1alpha1.ItemFormatPython}, text, map[string]string{"/s/loop": "%(loop)s"})
	text += "v0 = x\n"
	for i := range 9 {
		text += fmt.Sprintf("v%d = %s\n", i+1, strings.Repeat(fmt.Sprintf("%%(v%d)s", i), 50))
	}
	_, err := Syntax{Format: v1alpha1.ItemFormatPython}.read(text, "/s/v9")
	assert.ErrorContains(t, err, "over 1 MiB")
	assertFields(t, Syntax{Format: v1alpha1.ItemFormatPython}, text, map[string]string{"/s/plain": "1"})
}

// Each program gets the paths of files, and prints for each the value of v in [s], or "!" if it has none, and then a NUL.
var ownPrograms = map[v1alpha1.ItemFormat][]string{
	v1alpha1.ItemFormatPython: {"python3", "-c", `import configparser, sys
for path in sys.argv[1:]:
    try: p = configparser.ConfigParser(); p.read(path); print(p["s"]["v"], end="\0")
    except Exception: print("!", end="\0")`},
	v1alpha1.ItemFormatGit:   {"git", "-c", `alias.each=!for f in "$@"; do git config -z -f "$f" s.v 2>/dev/null || printf '!\0'; done; :`, "each"},
	v1alpha1.ItemFormatPHP:   {"php", "-r", `foreach (array_slice($argv, 1) as $f) echo @parse_ini_file($f, true)["s"]["v"] ?? "!", "\0";`},
	v1alpha1.ItemFormatMySQL: {"my_print_defaults"},
}

func TestDialectsReadWhatTheirOwnProgramsDo(t *testing.T) {
	parts := []string{"a", "b c", " ", " ", `"`, `"`, `'`, `\`, `\\`, `\"`, `\";`, `\n`, "#", ";", "%%", "%(w)s", "\n", "\n  ", ":", "/"}
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	var texts, paths []string
	for i := range 600 {
		text := "[s]\nw = x\nv = "
		for range 1 + random.IntN(6) {
			text += parts[random.IntN(len(parts))]
		}
		texts, paths = append(texts, text+"\n"), append(paths, filepath.Join(dir, strconv.Itoa(i)))
		require.NoError(t, os.WriteFile(paths[i], []byte(texts[i]), 0o600))
	}
	for format, command := range ownPrograms {
		t.Run(string(format), func(t *testing.T) {
			if _, err := exec.LookPath(command[0]); err != nil || testing.Short() {
				t.Skip("it runs", command[0])
			} else if format == v1alpha1.ItemFormatMySQL {
				command = []string{"sh", "-c", `for f; do v=$(my_print_defaults --defaults-file="$f" s | sed -n '/^--v=/,$p'; echo .); v=${v%??}; case $v in *"
--"*) v='!';; esac; printf '%s\0' "${v#--v=}"; done`, "sh"}
			}
			output, err := exec.CommandContext(t.Context(), command[0], slices.Concat(command[1:], paths)...).Output()
			require.NoError(t, err)
			compared := 0
			for i, theirs := range strings.Split(string(output), "\x00")[:len(texts)] {
				if ours, err := (Syntax{Format: format}).read(texts[i], "/s/v"); err == nil && theirs != "!" {
					compared++
					assert.Equal(t, theirs, ours, "%q", texts[i])
				}
			}
			assert.Greater(t, compared, len(texts)/3)
		})
	}
}
