package exportfile_test

import (
	"io"
	"maps"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/format"
)

// version1 returns a file of that version. Never change it: users have ones like it.
func version1(t testing.TB) string {
	content, err := os.ReadFile("testdata/version1.json")
	require.NoError(t, err)
	return string(content)
}

func read(in io.Reader) (file *exportfile.File, err error) {
	err = exportfile.ReadEach(in, func(f *exportfile.File, _ bool) error { file = f; return nil })
	return file, err
}

func write(t *testing.T, file *exportfile.File) string {
	var text strings.Builder
	require.NoError(t, file.Write(&text))
	return text.String()
}

// endless is a file that goes on with numbered pieces.
type endless struct {
	start, piece string
	count, read  int
}

func (e *endless) Read(buffer []byte) (int, error) {
	if e.start == "" {
		e.count++
		e.start = strings.ReplaceAll(e.piece, "#", strconv.Itoa(e.count))
	}
	n := copy(buffer, e.start)
	e.start, e.read = e.start[n:], e.read+n
	return n, nil
}

func TestAnExportIsRefusedAsSoonAsItPassesALimit(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		start, piece, want string
		mostMiB            int
	}{
		{`"data": {`, `"#": "",`, "more than the 110000 keys", 2},
		{`"data": {`, `"#": "` + long + `",`, "pass the 64 MiB", 68},
		{`"data": {"a": "`, long, "a value of over 48 MiB", 49},
		{`"attributes": {`, `"#": {},`, "more attributes", 2},
		{``, `"#": "` + long + `",`, "over 8 MiB beside its keys", 10},
	} {
		file := &endless{start: `{"format": "appstate.dev/export", "version": 2, ` + c.start, piece: c.piece}
		_, err := read(file)
		assert.ErrorContains(t, err, c.want)
		assert.Less(t, file.read, c.mostMiB<<20, c.want)
	}
}

func TestLongValuesAreWrittenWhole(t *testing.T) {
	file := &exportfile.File{
		Format: "appstate.dev/export", Version: 2, WritersKnewFolders: true,
		Data:       map[string]string{"text": strings.Repeat("é\u0085\"<\U0001F600x", 30000)},
		BinaryData: map[string]format.Bytes{"binary": format.Bytes(strings.Repeat("\xff\x00", 100001))},
	}
	again, err := read(strings.NewReader(write(t, file)))
	require.NoError(t, err)
	assert.True(t, maps.Equal(file.Data, again.Data) && maps.Equal(file.BinaryData, again.BinaryData))
	assert.True(t, again.WritersKnewFolders)
}

func TestVersion1IsReadAndWrittenWithoutLoss(t *testing.T) {
	for _, content := range []string{version1(t), "\ufeff" + strings.ReplaceAll(version1(t), "\n", "\r\n")} {
		file, err := read(strings.NewReader(content))
		require.NoError(t, err)
		written := write(t, file)
		assert.JSONEq(t, version1(t), written)
	}
}

func TestNoFileThatWasCutShortIsAccepted(t *testing.T) {
	whole := strings.TrimSpace(version1(t))
	for length := range len(whole) {
		_, err := read(strings.NewReader(whole[:length]))
		require.Error(t, err, "after %d bytes", length)
	}
}

func TestDamageIsNamed(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{`"version": 1`, `"version": 4, "novelty": 1`, "version 4, and this program reads up to 3"},
		{`"version": 1`, `"version": 1, "extra": {"later": 1}`, `version 1 has no "extra"`},
		{`"version": 1`, `"version": 2, "extra": {"Leader": {}}`, `"Leader" does not belong in "extra"`},
		{`"version": 1`, `"version": 2, "extra": {"later": null}`, `"later" is null`},
		{`"version": 1`, `"version": "1"`, `"version" is not a positive integer`},
		{`"format"`, `"kind"`, "not the output of"},
		{`"data"`, `"Data"`, `unknown field "Data"`},
		{`"empty"`, `"mode"`, `duplicate field "data.mode"`},
		{`"logo.png"`, `"mode"`, `"mode" is in both`},
		{`"kept"`, `null`, `the value of ".appstate/note" is null`},
		{`"term": 7`, `"term": null`, `"term" is null`},
		{`iVBORw==`, `iVBOR`, "base64"},
		{`"term": 7`, `"term": 9223372036854775807`, "cannot be raised"},
		{`"term": 7,`, `"term": 7`, "at line 38"},
		{`grüße`, "gr\xfc\xdfe", "line 31 is not UTF-8"},
	} {
		_, err := read(strings.NewReader(strings.Replace(version1(t), c.old, c.replacement, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestOnlyUnknownFieldsAreExtra(t *testing.T) {
	const known = `"apiVersion":"appstate.dev/v1alpha1","kind":"AppState","metadata":{"name":"shop"},` +
		`"spec":{},"data":{"a":"1"},"binaryData":{},"leader":{},"ledger":{},"status":{}`
	file, err := exportfile.Of([]byte("{" + known + "}"))
	require.NoError(t, err)
	assert.Equal(t, 2, file.Version)
	assert.Empty(t, file.Extra)

	file, err = exportfile.Of([]byte("{" + known + `,"later":{"counter":7}}`))
	require.NoError(t, err)
	written := write(t, file)
	assert.JSONEq(t, `{"format":"appstate.dev/export","version":2,"name":"shop","spec":{},"data":{"a":"1"},"extra":{"later":{"counter":7}}}`, written)
}

func TestTheAnnotationsOfEachCommitAreNeitherSavedNorRestored(t *testing.T) {
	const (
		annotations = `"annotations":{"note":"kept","appstate.dev/write-balance":"-5 1000","appstate.dev/waited":"1"}`
		owners      = `[
			{"manager":"appstate","fieldsV1":{"f:data":{},"f:metadata":{"f:annotations":{".":{},"f:appstate.dev/write-balance":{}}}}},
			{"manager":"editor","fieldsV1":{"f:metadata":{"f:annotations":{"f:note":{},"f:appstate.dev/waited":{}}}}}]`
	)
	file, err := exportfile.Of([]byte(`{"metadata":{` + annotations + `,"managedFields":` + owners + `}}`))
	require.NoError(t, err)
	written := write(t, file)
	assert.JSONEq(t, `{"format":"appstate.dev/export","version":2,"annotations":{"note":"kept"},
		"owners":[{"manager":"editor","fieldsV1":{"f:metadata":{"f:annotations":{"f:note":{}}}}}]}`, written)

	// A file of version 1 may have them.
	file, err = read(strings.NewReader(`{"format":"appstate.dev/export","version":1,` + annotations + `}`))
	require.NoError(t, err)
	object, err := file.Object("shop", "mark", format.Run{})
	require.NoError(t, err)
	assert.Contains(t, string(object), `"annotations":{"appstate.dev/knows-folders":"no","appstate.dev/restoring":"mark","note":"kept"}`)
}

func TestManagerOfBothSpecAndStateGetsOneEntry(t *testing.T) {
	entry := func(fields string) []metav1.ManagedFieldsEntry {
		set := &metav1.FieldsV1{}
		require.NoError(t, set.UnmarshalJSON([]byte(fields)))
		return []metav1.ManagedFieldsEntry{{Manager: "appstate", Operation: metav1.ManagedFieldsOperationUpdate, FieldsV1: set}}
	}
	file := exportfile.File{Owners: entry(`{"f:spec":{"f:projections":{}}}`)}
	owners, err := file.RestoredOwners(entry(`{"f:data":{},"f:spec":{"f:defaults":{},"f:projections":{}}}`))
	require.NoError(t, err)
	assert.Equal(t, entry(`{"f:data":{},"f:spec":{"f:projections":{}}}`), owners)
}

func FuzzWhatIsAcceptedRestoresTheSameKeys(f *testing.F) {
	f.Add(version1(f))
	f.Add(`{"format":"appstate.dev/export","version":1,"spec":{},"owners":[{}]}`)
	f.Add(`{"format":"appstate.dev/export","version":2,"extra":{"later":[1]}}`)
	f.Fuzz(func(t *testing.T, content string) {
		file, err := read(strings.NewReader(content))
		if err != nil || len(file.Packed) > 0 {
			return
		}
		_, err = file.RestoredOwners(file.Owners)
		require.NoError(t, err)
		object, err := file.Object("shop", "mark", format.Run{})
		require.NoError(t, err)
		again, err := exportfile.Of(object)
		require.NoError(t, err)
		require.True(t, maps.Equal(file.Data, again.Data))
		require.True(t, maps.Equal(file.BinaryData, again.BinaryData))
		require.Len(t, again.Extra, len(file.Extra))
		require.True(t, file.Term == 0 || again.Term > file.Term)
	})
}
