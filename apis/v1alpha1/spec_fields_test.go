package v1alpha1_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

type schema = apiextensionsv1.JSONSchemaProps

// laterFields are added to spec, to each projection and to each item, as a later release might.
const laterFields = `
laterFlag: {type: boolean}
laterNumber: {type: integer}
laterText: {type: string}
laterList: {type: array, items: {type: string}}
laterMap: {type: object, additionalProperties: {type: string}}
laterObject: {type: object, properties: {limit: {type: integer}, keys: {type: array, items: {type: string}}}}
laterTree: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

func TestThePolicyCoversEveryFieldOfSpec(t *testing.T) {
	testenv.SkipIfShort(t)
	c, err := testenv.Start()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Stop()) })
	require.NoError(t, c.InstallPolicies(t.Context()))
	namespace := c.Namespace(t)
	app, admin := account(t, c, namespace), c.AppStates.AppStates(namespace)
	createShop(t, admin)
	present := extendCRD(t, c)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := setSpec(t, admin, `{laterFlag: true}`)
		assert.NoError(c, err)
	}, testenv.Patience, testenv.Poll)

	t.Run("of today", func(t *testing.T) {
		eachField(t, "spec", present, func(value string) string { return value }, func(path string, specs []string) {
			t.Run(path, func(t *testing.T) { checkEveryChange(t, admin, app, specs) })
		})
	})
	t.Run("of a later release", func(t *testing.T) { checkLaterFields(t, admin, app) })
}

// extendCRD adds laterFields to the cluster's CRD, and returns the schema of spec without
// them. It also removes the CEL rules, so that each field can vary on its own.
func extendCRD(t *testing.T, c *testenv.Cluster) schema {
	text, err := c.Kubectl(t.Context(), "", "get", "crd", "appstates.appstate.dev", "-o", "json")
	require.NoError(t, err)
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, json.Unmarshal([]byte(text), &crd))
	root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	removeRules(root)
	spec := root.Properties["spec"]
	present := *spec.DeepCopy()

	var later map[string]schema
	require.NoError(t, yaml.UnmarshalStrict([]byte(laterFields), &later))
	projection := spec.Properties["projections"].Items.Schema
	maps.Copy(spec.Properties, later)
	maps.Copy(projection.Properties, later)
	maps.Copy(projection.Properties["items"].Items.Schema.Properties, later)
	body, err := json.Marshal(crd)
	require.NoError(t, err)
	_, err = c.Kubectl(t.Context(), string(body), "replace", "--validate=false", "-f-")
	require.NoError(t, err)
	return present
}

func removeRules(s *schema) {
	s.XValidations = nil
	for name, field := range s.Properties {
		removeRules(&field)
		s.Properties[name] = field
	}
	if s.Items != nil {
		removeRules(s.Items.Schema)
	}
}

// checkEveryChange has the app try to turn each spec into each other. That must work just
// if the Go type reads both as the same.
func checkEveryChange(t *testing.T, admin, app typed.AppStateInterface, specs []string) {
	meanings := map[string]string{}
	for _, spec := range specs {
		state, err := setSpec(t, admin, spec, dryRun...)
		require.NoError(t, err, spec)
		meaning, err := json.Marshal(state.Spec)
		require.NoError(t, err)
		meanings[spec] = string(meaning)
	}
	require.Greater(t, len(slices.Compact(slices.Sorted(maps.Values(meanings)))), 1, "samples has no two values for this field")

	for _, from := range specs {
		_, err := setSpec(t, admin, from)
		require.NoError(t, err)
		for _, to := range specs {
			if _, err := setSpec(t, app, to, dryRun...); meanings[from] == meanings[to] {
				assert.NoError(t, err, "%s to %s", from, to)
			} else {
				assertSpecRefused(t, err, from+" to "+to)
			}
		}
	}
}

// eachField visits every field, list element and map entry within s, with specs that differ
// only there. wrap returns the spec in which s has a value.
func eachField(t *testing.T, path string, s schema, wrap func(value string) string, visit func(path string, specs []string)) {
	descend := func(path string, inner schema, optional bool, wrap func(string) string) {
		var specs []string
		if optional {
			specs = append(specs, wrap(absent))
		}
		for _, value := range samples(t, inner) {
			specs = append(specs, wrap(value))
		}
		visit(path, specs)
		eachField(t, path, inner, wrap, visit)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		descend(path+"."+name, s.Properties[name], !slices.Contains(s.Required, name), func(value string) string {
			return wrap(object(t, s, name, value))
		})
	}
	if s.Items != nil {
		descend(path+"[]", *s.Items.Schema, s.MinItems == nil, func(value string) string { return wrap("[" + value + "]") })
	}
	if s.AdditionalProperties != nil {
		descend(path+"[*]", *s.AdditionalProperties.Schema, true, func(value string) string { return wrap(object(t, s, "k", value)) })
	}
}

// absent stands for the value of a field that is left out.
const absent = ""

// object returns the YAML of an object with one field, besides those that it must have.
func object(t *testing.T, s schema, name, value string) string {
	var fields []string
	for _, required := range s.Required {
		if required != name {
			fields = append(fields, required+": "+lastSample(t, s.Properties[required]))
		}
	}
	if value != absent {
		fields = append(fields, name+": "+value)
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func lastSample(t *testing.T, s schema) string {
	values := samples(t, s)
	require.NotEmpty(t, values, "samples has no value for %v", s)
	return values[len(values)-1]
}

// samples returns the YAML of a few values that s allows, with the empty one first.
func samples(t *testing.T, s schema) (values []string) {
	switch {
	case s.Enum != nil:
		for _, value := range s.Enum {
			values = append(values, string(value.Raw))
		}
	case s.XIntOrString:
		values = []string{"0", "1000", "1k", "1024Ki", "1Mi"}
	case s.XPreserveUnknownFields != nil:
		values = []string{"{}", "{const: null}", "{maximum: 0.5, required: []}"}
	case s.Type == "boolean":
		values = []string{"false", "true"}
	case s.Type == "integer":
		for _, n := range []float64{0, 1, 2} {
			if s.Minimum != nil {
				n += *s.Minimum
			}
			values = append(values, strconv.Itoa(int(n)))
		}
	case s.Type == "string":
		// As quantities, 1k and 1000 would be equal.
		for _, text := range []string{"", "1k", "1000", "/a", "/b"} {
			if regexp.MustCompile(s.Pattern).MatchString(text) && (text != "" || s.MinLength == nil) && len(values) < 3 {
				values = append(values, strconv.Quote(text))
			}
		}
	case s.Type == "array":
		if s.MinItems == nil {
			values = append(values, "[]")
		} else {
			values = append(values, "["+samples(t, *s.Items.Schema)[0]+"]")
		}
		values = append(values, "["+lastSample(t, *s.Items.Schema)+"]")
	case s.AdditionalProperties != nil:
		values = []string{"{}", object(t, s, "k", lastSample(t, *s.AdditionalProperties.Schema))}
	case len(s.Properties) > 0:
		name := slices.Min(slices.Collect(maps.Keys(s.Properties)))
		values = []string{object(t, s, absent, absent), object(t, s, name, lastSample(t, s.Properties[name]))}
	}
	return values
}

func checkLaterFields(t *testing.T, admin, app typed.AppStateInterface) {
	const (
		inSpec       = `{%s}`
		inProjection = `{projections: [{name: c, %s}]}`
		inItem       = `{projections: [{name: c, items: [{as: a, %s}]}]}`
	)
	check := func(place, a, b string) {
		for _, change := range [][2]string{{a, b}, {b, a}} {
			from, to := fmt.Sprintf(place, change[0]), fmt.Sprintf(place, change[1])
			_, err := setSpec(t, admin, from)
			require.NoError(t, err)
			_, err = setSpec(t, app, to, dryRun...)
			assertSpecRefused(t, err, from+" to "+to)
		}
	}
	for _, place := range []string{inSpec, inProjection, inItem} {
		for _, change := range [][2]string{
			{absent, `laterFlag: false`}, {absent, `laterText: ""`}, {absent, `laterList: []`}, {absent, `laterMap: {}`},
			{absent, `laterFlag: true`}, {`laterFlag: false`, `laterFlag: true`}, {absent, `laterNumber: 0`}, {`laterText: 1k`, `laterText: "1000"`},
			{absent, `laterList: [""]`}, {`laterList: [a]`, `laterList: [a, ""]`}, {`laterList: [a, b]`, `laterList: [b, a]`},
			{absent, `laterMap: {a: ""}`}, {`laterMap: {a: x}`, `laterMap: {a: x, b: ""}`},
			{`laterObject: {limit: 1}`, `laterObject: {limit: 2}`}, {`laterObject: {keys: []}`, `laterObject: {keys: [""]}`},
			{`laterTree: {a: [{b: [{c: 1}]}]}`, `laterTree: {a: [{b: [{c: 2}]}]}`},
		} {
			check(place, change[0], change[1])
		}
	}
	check(inSpec, `laterObject: {limit: 1}`, `laterObject: {limit: 1, keys: []}`)
	long := "laterList: [" + strings.Repeat("a, ", 300)
	check(inSpec, long+"a]", long+"b]")
	check(inProjection, long+"a]", long+"b]")
}
