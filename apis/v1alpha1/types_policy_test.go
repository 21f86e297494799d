package v1alpha1_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

// typedShop creates an AppState with these types.
func typedShop(t *testing.T, entries ...v1alpha1.KeyType) typed.AppStateInterface {
	client := cluster(t).AppStates.AppStates(cluster(t).Namespace(t))
	_, err := client.Create(t.Context(), &v1alpha1.AppState{
		ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: v1alpha1.AppStateSpec{Types: entries},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return client
}

func mergePatch(t *testing.T, client typed.AppStateInterface, change v1alpha1.AppState, dryRun ...string) error {
	patch, err := json.Marshal(change)
	require.NoError(t, err)
	_, err = client.Patch(t.Context(), "shop", types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	return err
}

func joinRandom(random *rand.Rand, most int, pieces ...string) (text string) {
	for range 1 + random.IntN(most) {
		text += pieces[random.IntN(len(pieces))]
	}
	return text
}

// assertSameVerdict reports whether the value was refused.
func assertSameVerdict(t *testing.T, client typed.AppStateInterface, entries valuetype.Types, key, value string) bool {
	ours := entries.CheckWrite(key, value)
	servers := mergePatch(t, client, v1alpha1.AppState{Spec: v1alpha1.AppStateSpec{Types: entries}, Data: map[string]string{key: value}}, metav1.DryRunAll)
	if ours == nil {
		assert.NoError(t, servers, "%q in %q under %+v", value, key, entries)
	} else if assert.True(t, apierrors.IsInvalid(servers), "%q in %q under %+v: %v", value, key, entries, servers) {
		assert.ErrorContains(t, servers, fmt.Sprintf("%q: %v", key, ours), "%q", value)
	}
	return ours != nil
}

func TestTheServerAndTheLibraryAgreeOnScalars(t *testing.T) {
	t.Parallel()
	client, random := typedShop(t), rand.New(rand.NewPCG(1, 2))
	edges := []string{
		"", "0", "-0", "+0", "true", "false", "True", " 1", "1 ", "1\n", "1\r\n", "1\n\n", "true\n", "5s\n", "0x10", "1_0", "NaN", "Inf", "٣", "1e100", "1e99", ".", "1.", ".5",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809", "+0009223372036854775807",
		"9007199254740993", "2499999h", "2500001h", "9999999999h", "1µs", "1μs", "1d", "1h30m", ".s", strings.Repeat("1", 64), strings.Repeat("1", 65), strings.Repeat("1µs", 17),
	}
	for _, entry := range []v1alpha1.KeyType{
		{Type: "Integer"}, {Type: "Integer", Minimum: new(int64(-5)), Maximum: new(int64(1 << 53))},
		{Type: "Number"}, {Type: "Number", Minimum: new(int64(0)), Maximum: new(int64(15))},
		{Type: "Boolean"}, {Type: "Duration"}, {Enum: []string{"1", "", "true"}}, {Pattern: `^[0-9]+\pL$`}, {Type: "Number", Pattern: `5`},
	} {
		entry.Key = "k"
		values, refused := slices.Clone(edges), 0
		for range 40 {
			values = append(values, joinRandom(random, 4, "1", "5", "0", "15", "-", "+", ".", "e", "s", "m", "h", "ms"))
		}
		for _, value := range values {
			if assertSameVerdict(t, client, valuetype.Types{entry}, "k", value) {
				refused++
			}
		}
		assert.True(t, 0 < refused && refused < len(values), "%+v refused %d values", entry, refused)
	}
}

func TestTheServerAndTheLibraryAgreeOnGlobs(t *testing.T) {
	t.Parallel()
	client, random := typedShop(t), rand.New(rand.NewPCG(3, 4))
	pairs := [][2]string{
		{"**", ".appstate/x"}, {".appstate/*", ".appstate/x"}, {"a[0]", "a[0]"}, {"a[0]", "a0"}, {"a[", "a["}, {"[^]", "a"}, {"[z-a]*", "m"},
		{"[^z-a]", "m"}, {`\**`, "*a"}, {`\**`, "a"}, {"**/a", "a"}, {"a/**/**/b", "a/b"}, {"a**/b", "a/b"}, {"a**/b", "ab"}, {`[\]\-]`, "-"}, {`[\\]`, `\`},
	}
	for len(pairs) < 400 {
		pattern := joinRandom(random, 4, "a", "b", "/", "/", "*", "*", "**", "**/", "?", ".", "+", "é", "[ab]", "[^a/]", "[a-é]", "[", "]", `\`, `\*`, "-", "^", "$", "(")
		// Random keys seldom match, so most of those that do not are left out.
		for try := 0; ; try++ {
			key := joinRandom(random, 4, "a", "b", "/", ".", "+", "é", "*", "]", "-", "^", "$", "(")
			if try == 0 || try == 2000 || valuetype.Matches(pattern, key) {
				if pairs = append(pairs, [2]string{pattern, key}); try > 0 {
					break
				}
			}
		}
	}
	matched := 0
	for _, pair := range pairs {
		if assertSameVerdict(t, client, valuetype.Types{{Key: pair[0], ReadOnly: true}}, pair[1], "") {
			matched++
		}
	}
	assert.True(t, 50 < matched && matched < 350, "%d keys matched", matched)
}

func TestOnlyTheKeysThatAWriteChangesAreChecked(t *testing.T) {
	t.Parallel()
	client, entries := typedShop(t), []v1alpha1.KeyType{{Key: "limits/*", Type: "Integer"}, {Key: "limits/**", Pattern: "^1"}}
	require.NoError(t, mergePatch(t, client, v1alpha1.AppState{Data: map[string]string{"limits/old": "many"}}))
	require.NoError(t, mergePatch(t, client, v1alpha1.AppState{Spec: v1alpha1.AppStateSpec{Types: entries}}))
	assert.NoError(t, mergePatch(t, client, v1alpha1.AppState{Leader: &v1alpha1.Leader{Term: 1, Holder: "a", Nonce: "x"}}))
	assert.NoError(t, mergePatch(t, client, v1alpha1.AppState{Data: map[string]string{"limits/new": "1"}}))
	assert.ErrorContains(t, mergePatch(t, client, v1alpha1.AppState{Data: map[string]string{"limits/new": "2"}}), "matches ^1")
	err := mergePatch(t, client, v1alpha1.AppState{Data: map[string]string{"limits/old": "secret"}})
	require.ErrorContains(t, err, `"limits/old": spec.types allows only a decimal 64-bit integer (and 1 more)`)
	assert.NotContains(t, err.Error(), "secret")

	object, err := client.Get(t.Context(), "shop", metav1.GetOptions{})
	require.NoError(t, err)
	object.ObjectMeta = metav1.ObjectMeta{Name: "copy"}
	_, err = client.Create(t.Context(), object, metav1.CreateOptions{})
	assert.ErrorContains(t, err, `"limits/old"`)
	object.Ledger = &v1alpha1.Ledger{}
	_, err = client.Create(t.Context(), object, metav1.CreateOptions{})
	assert.NoError(t, err, "a restore")
}

func TestTheServerChecksAThousandKeysAmongNineThousandAgainstAllGlobs(t *testing.T) {
	t.Parallel()
	var entries []v1alpha1.KeyType
	for i := range 32 {
		entries = append(entries, v1alpha1.KeyType{Key: fmt.Sprintf("tenants/*/limit-%d", i), Type: "Duration", Pattern: "s$"})
	}
	keys := func(count int, value string) map[string]string {
		data := map[string]string{}
		for i := range count {
			data[fmt.Sprintf("tenants/tenant-%d/limit-%d", i, i%32)] = value
		}
		return data
	}
	client := cluster(t).AppStates.AppStates(cluster(t).Namespace(t))
	_, err := client.Create(t.Context(), &v1alpha1.AppState{
		ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: v1alpha1.AppStateSpec{Types: entries}, Data: keys(9000, "1s"),
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	changed := keys(1000, "1h30m5s")
	assert.NoError(t, mergePatch(t, client, v1alpha1.AppState{Data: changed}, metav1.DryRunAll))
	changed["tenants/tenant-999/limit-7"] = "s"
	assert.ErrorContains(t, mergePatch(t, client, v1alpha1.AppState{Data: changed}), `"tenants/tenant-999/limit-7": spec.types allows only a duration`)
	assert.ErrorContains(t, mergePatch(t, client, v1alpha1.AppState{Data: keys(1001, "2s")}), "more than the API server can check")
	assert.NoError(t, mergePatch(t, client, v1alpha1.AppState{Spec: v1alpha1.AppStateSpec{Defaults: keys(1001, "2s")}}))
}

func TestWhatIsTooCostlyForTheServerIsRefusedInOurWordsUnlessItIsADefault(t *testing.T) {
	t.Parallel()
	var alike []v1alpha1.KeyType
	many := map[string]string{}
	for i := range 1000 {
		if many[fmt.Sprintf("tenants/tenant-%d/s%d/limit", i, i%32)] = "1"; i < 32 {
			alike = append(alike, v1alpha1.KeyType{Key: fmt.Sprintf("tenants/*/s%d/*", i), Type: "Integer"})
		}
	}
	long := []v1alpha1.KeyType{{Key: "k", Pattern: strings.Repeat("a?", 60)}}
	for client, values := range map[typed.AppStateInterface]map[string]string{
		typedShop(t, alike...): many, typedShop(t, long...): {"k": strings.Repeat("a", 400_000)},
	} {
		assert.ErrorContains(t, mergePatch(t, client, v1alpha1.AppState{Data: values}), "more than the API server can check")
		assert.NoError(t, mergePatch(t, client, v1alpha1.AppState{Spec: v1alpha1.AppStateSpec{Defaults: values}}))
	}
	client := typedShop(t, v1alpha1.KeyType{Key: "k", Enum: slices.Repeat([]string{strings.Repeat("a", 256)}, 64)})
	assert.ErrorContains(t, mergePatch(t, client, v1alpha1.AppState{Data: map[string]string{"k": ""}}), `"k": spec.types allows only`)
}
