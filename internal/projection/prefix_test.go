package projection

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

func TestAPrefixIsOneJSONObject(t *testing.T) {
	object := &v1alpha1.AppState{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
data: {a/int: "+07", a/on: "true", a/doc: "x: [1, <]", a/wait: 3s, a/deep/text: "1\n", ab: "", .appstate/x: "", .x: ""}
binaryData: {b/raw: /w==}
spec:
  defaults: {a/share: "0.50", c/big: `+strings.Repeat("x", 1<<20)+`}
  types: [{key: a/int, type: Integer}, {key: a/on, type: Boolean}, {key: "*/doc", type: YAML}, {key: a/wait, type: Duration}, {key: a/share, type: Number}]`), object))
	render := func(prefix string, required bool) string {
		content, problem := Render(object, v1alpha1.Projection{Items: []v1alpha1.ProjectionItem{{As: "all", Prefix: prefix, Required: required}}})
		if problem != nil {
			return problem.Reason
		}
		return content.Data["all"]
	}
	assert.Equal(t, `{"deep/text":"1\n","doc":{"x":[1,"<"]},"int":7,"on":true,"share":0.50,"wait":"3s"}`, render("a/", true))
	assert.Equal(t, `{"x":""}`, render(".", false))
	assert.Equal(t, `{}`, render("none/", false))
	assert.Equal(t, v1alpha1.ReasonRequiredMissing, render("none/", true))
	assert.Equal(t, v1alpha1.ReasonInvalidValue, render("b/", false))
	assert.Equal(t, v1alpha1.ReasonTooLarge, render("c/", false))
}
