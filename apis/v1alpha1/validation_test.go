package v1alpha1_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func TestServerEnforcesEachRule(t *testing.T) {
	const (
		typed = `spec: {types: [{key: mode, enum: [blue, green]}, {key: count, type: Integer}, {key: flag, type: Boolean},
  {key: run.sh, readOnly: true}, {key: text}]}`
		ranged = `spec: {types: [{key: workers, type: Integer, minimum: 1, maximum: 64}, {key: stock, type: Integer, minimum: 0},
  {key: debt, type: Integer, maximum: 9007199254740992}]}`
		documents = `{data: {b.json: "1", c: ""}, spec: {types: [{key: "*.json", type: JSON}]}}`
		led       = `leader: {term: 7, holder: a, nonce: x}`
		ledger    = `ledger: {sequence: 5, commits: "", stamps: ""}`
	)
	item := func(item string) string { return `spec: {projections: [{name: c, items: [` + item + `]}]}` }

	// An empty refusal means that the patch must be accepted.
	for _, c := range []struct{ object, patch, refusal string }{
		{typed, `data: {mode: green, count: "-9223372036854775808", flag: "false", other: x}`, ""},
		{typed, `spec: {defaults: {mode: blue, count: "3", flag: "true", run.sh: x}}`, ""},
		{typed, `binaryData: {text: /w==}`, ""},
		{typed, `data: {mode: red}`, `"mode": spec.types allows only ["blue" "green"]`},
		{typed, `data: {count: "1.5"}`, "decimal 64-bit integer"},
		{typed, `data: {count: ""}`, "decimal 64-bit integer"},
		{typed, `data: {count: "9223372036854775808"}`, "decimal 64-bit integer"},
		{typed, `data: {flag: "yes"}`, "true or false"},
		{typed, `data: {run.sh: x}`, "readOnly"},
		{typed, `binaryData: {run.sh: /w==}`, "readOnly"},
		{typed, `binaryData: {mode: /w==}`, "must not be in binaryData"},
		{typed, `binaryData: {count: /w==}`, "must not be in binaryData"},
		{typed, `spec: {defaults: {mode: red}}`, `"mode": spec.types allows only ["blue" "green"]`},
		{typed, `spec: {defaults: {count: x}}`, "decimal 64-bit integer"},
		{typed, `spec: {defaults: {flag: "1"}}`, "true or false"},
		{`data: {count: x, run.sh: x}`, typed, ""},

		{ranged, `data: {workers: "1", stock: "9223372036854775807", debt: "-5"}`, ""},
		{ranged, `{data: {workers: "64", stock: "0"}, spec: {defaults: {workers: "1", debt: "9007199254740992"}}}`, ""},
		{ranged, `data: {workers: "0"}`, ": spec.types sets a m"},
		{ranged, `data: {workers: "65"}`, ": spec.types sets a m"},
		{ranged, `data: {stock: "-1"}`, ": spec.types sets a m"},
		{ranged, `data: {debt: "9007199254740993"}`, ": spec.types sets a m"},
		{ranged, `data: {workers: many}`, "decimal 64-bit integer"},
		{ranged, `spec: {defaults: {workers: "0"}}`, ": spec.types sets a m"},
		{ranged, `spec: {defaults: {workers: "65"}}`, ": spec.types sets a m"},
		{`{}`, `spec: {types: [{key: k, type: Integer, minimum: 2, maximum: 2}]}`, ""},
		{`{}`, `spec: {types: [{key: k, type: Integer, minimum: 2, maximum: 1}]}`, "must not be above"},
		{`{}`, `spec: {types: [{key: k, type: Integer, minimum: 1.0000000001}]}`, "minimum"},
		{`{}`, `spec: {types: [{key: k, type: Integer, maximum: 1e19}]}`, "maximum"},
		{`{}`, `spec: {types: [{key: k, maximum: 1}]}`, "need type: Integer"},
		{`{}`, `spec: {types: [{key: k, type: Number, minimum: 0, maximum: 1}]}`, ""},
		{`{}`, `spec: {types: [{key: k, pattern: "^a+$"}]}`, ""},
		{`{}`, `spec: {types: [{key: k, pattern: "(a"}]}`, "must be a regular expression"},
		{`{}`, `spec: {types: [{key: k, type: YAML, schema: {type: object}}]}`, ""},
		{`{}`, `spec: {types: [{key: k, schema: {type: object}}]}`, "schema needs type"},

		{documents, `data: {a.json: "{}"}`, `"a.json": spec.types makes the key a document`},
		{documents, `binaryData: {a.json: /w==}`, "kubectl appstate set or edit"},
		{documents, `data: {b.json: "2"}`, "kubectl appstate set or edit"},
		{documents, `data: {b.json: null, other: x}`, ""},
		{documents, `spec: {defaults: {a.json: "{"}}`, ""},

		{`{}`, `spec: {history: {keys: ["*"], limit: 100}}`, ""},
		{`{}`, `spec: {history: {keys: ["*"], limit: 101}}`, "less than or equal to 100"},
		{`{}`, `spec: {history: {keys: ["*"], limit: 1.0000000001}}`, "limit"},
		{`{}`, `spec: {history: {limit: 5}}`, ""},
		{`{}`, `spec: {history: {keys: []}}`, ""},

		{`{}`, item(`{as: a, key: k, field: /f, format: YAML, document: 0}, {as: b, key: k, field: /f, format: INI}`), ""},
		{`{}`, item(`{as: a, key: k, format: TOML}`), "need a key and a field"},
		{`{}`, item(`{as: a, key: k, field: /f, document: 1.0000000001}`), "document"},
		{`{}`, item(`{as: a, key: k, document: 1}`), "need a key and a field"},
		{`{}`, item(`{as: a, source: Leader, field: /holder, format: INI}`), "need a key and a field"},
		{`{}`, item(`{as: a, key: k, field: /f, format: TOML, document: 1}`), "only YAML and Properties have documents"},
		{`{}`, `spec: {projections: [{name: c, labels: {a.dev/b: c}, annotations: {d: e}}]}`, ""},
		{`{}`, `spec: {projections: [{name: c, labels: {appstate.dev/owner: other}}]}`, "labels under appstate.dev/"},
		{`{}`, `spec: {projections: [{name: c, annotations: {appstate.dev/source: x}}]}`, "annotations under appstate.dev/"},

		{`data: {k: v}`, `binaryData: {k: /w==}`, "both data and binaryData"},
		{`data: {k: v}`, `{data: {k: null}, binaryData: {k: /w==}}`, ""},

		{led, `leader: {term: 8, holder: b, nonce: z}`, ""},
		{led, `leader: {holder: null, nonce: null}`, ""},
		{led, `leader: {holder: ""}`, ""},
		{led, `leader: {addresses: {rest: "http://a"}}`, ""},
		{led, `leader: {addresses: {rest: ` + strings.Repeat("a", 1025) + `}}`, "at most 1024"},
		{led, `leader: {term: 6}`, "must not fall"},
		{led, `leader: {term: null}`, "Required"},
		{led, `leader: null`, "leader must not be removed"},
		{led, `leader: {holder: b}`, "needs a higher term"},
		{led, `leader: {nonce: z}`, "needs a higher term"},
		{led, `leader: {nonce: null}`, "needs a higher term"},
		{`leader: {term: 7}`, `leader: {holder: a}`, "needs a higher term"},

		{ledger, `ledger: {sequence: 6}`, ""},
		{ledger, `ledger: {sequence: 4}`, "must not fall"},
		{ledger, `ledger: {stamps: null}`, "Required"},
		{ledger, `ledger: null`, "ledger must not be removed"},

		{`{}`, item(`{as: A, key: a/b, field: /x/~0~1}, {as: l, source: Leader}`), ""},
		{`{}`, item(`{as: A}`), "one of key, prefix and source"},
		{`{}`, item(`{as: A, key: a, source: Leader}`), "one of key, prefix and source"},
		{`{}`, item(`{as: A, prefix: a/}`), ""},
		{`{}`, item(`{as: A, key: a, prefix: a/}`), "one of key, prefix and source"},
		{`{}`, item(`{as: A, source: Leader, prefix: a/}`), "one of key, prefix and source"},
		{`{}`, item(`{as: A, prefix: a/, field: /f}`), "a prefix has no fields"},
		{`{}`, item(`{as: a/b, key: a}`), "should match"},
		{`{}`, item(`{as: ..data, key: a}`), "must not be '.'"},
		{`{}`, item(`{as: A, key: a, field: db.host}`), "should match"},
		{`{}`, item(`{as: A, key: a}, {as: A, key: b}`), "Duplicate"},
		{`{}`, `spec: {projections: [{name: Shop}]}`, "should match"},
	} {
		t.Run(fmt.Sprintf("%.60s", c.patch), func(t *testing.T) {
			client := cluster(t).AppStates.AppStates(cluster(t).Namespace(t))
			object := &v1alpha1.AppState{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
			require.NoError(t, yaml.UnmarshalStrict([]byte(c.object), object))
			_, err := client.Create(t.Context(), object, metav1.CreateOptions{})
			require.NoError(t, err)

			patch, err := yaml.YAMLToJSON([]byte(c.patch))
			require.NoError(t, err)
			_, err = client.Patch(t.Context(), "shop", types.MergePatchType, patch, metav1.PatchOptions{FieldValidation: "Strict"})
			if c.refusal == "" {
				assert.NoError(t, err)
				return
			}
			assert.True(t, apierrors.IsInvalid(err), "got %v", err)
			assert.ErrorContains(t, err, c.refusal)
		})
	}
}

func TestServerBoundsNameAndKeyCount(t *testing.T) {
	client := cluster(t).AppStates.AppStates(cluster(t).Namespace(t))
	create := func(name string, text, binary int) error {
		object := &v1alpha1.AppState{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{}, BinaryData: map[string][]byte{},
		}
		for i := range text {
			object.Data[fmt.Sprint("t", i)] = ""
		}
		for i := range binary {
			object.BinaryData[fmt.Sprint("b", i)] = []byte{0xff}
		}
		_, err := client.Create(t.Context(), object, metav1.CreateOptions{})
		return err
	}
	assert.NoError(t, create(strings.Repeat("a", 63), 0, 0))
	assert.ErrorContains(t, create(strings.Repeat("a", 64), 0, 0), "at most 63")
	assert.NoError(t, create("full", 1, v1alpha1.MaxKeys-1))
	assert.ErrorContains(t, create("over", 2, v1alpha1.MaxKeys-1), "at most 10000")
	assert.ErrorContains(t, create("over", v1alpha1.MaxKeys+1, 0), "at most 10000")
}

func TestValueOverlaysDefaultsWithWhatAppsWrote(t *testing.T) {
	object := &v1alpha1.AppState{
		Spec:       v1alpha1.AppStateSpec{Defaults: map[string]string{"bare": "default", "text": "default", "binary": "default"}},
		Data:       map[string]string{"text": ""},
		BinaryData: map[string][]byte{"binary": {0xff}},
	}
	for key, want := range map[string]string{"bare": "default", "text": "", "binary": "\xff"} {
		value, ok, err := object.Value(key)
		require.NoError(t, err)
		assert.True(t, ok, key)
		assert.Equal(t, want, string(value))
	}
	_, ok, err := object.Value("absent")
	assert.NoError(t, err)
	assert.False(t, ok)
}

func TestValueSaysThatItCannotKnowAPackedKey(t *testing.T) {
	object := &v1alpha1.AppState{
		Spec:       v1alpha1.AppStateSpec{Defaults: map[string]string{"jobs/1": "default"}},
		Data:       map[string]string{".appstate/note": "plain"},
		Extensions: &v1alpha1.Extensions{Packed: []string{""}},
	}
	for _, key := range []string{"jobs/1", "other"} {
		_, _, err := object.Value(key)
		assert.ErrorIs(t, err, v1alpha1.ErrValueUnknown, key)
	}
	value, _, err := object.Value(".appstate/note")
	require.NoError(t, err)
	assert.Equal(t, "plain", string(value))
}
