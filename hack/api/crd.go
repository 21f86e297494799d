package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type (
	definition = apiextensionsv1.CustomResourceDefinition
	schema     = apiextensionsv1.JSONSchemaProps
)

func readCRD(path string) (*definition, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	crd := &definition{}
	return crd, yaml.UnmarshalStrict(text, crd)
}

// walk visits a schema and all within it, parents first.
func walk(path string, s *schema, visit func(path string, s *schema)) {
	visit(path, s)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		walk(strings.TrimPrefix(path+"."+name, "."), new(s.Properties[name]), visit)
	}
	if s.Items != nil && s.Items.Schema != nil {
		walk(path+"[]", s.Items.Schema, visit)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		walk(path+"[*]", s.AdditionalProperties.Schema, visit)
	}
}

// crdFacts has one for each field, with the schema that restricts it, and one for each
// CEL rule. So a new optional field or a new rule adds a fact, and a tighter schema or a
// changed rule takes one away. Whether a new rule admits what released programs write
// is for test/released to show.
func crdFacts(crd *definition) []string {
	facts := []string{fmt.Sprint(crd.Name, " ", crd.Spec.Names.Kind, " ", crd.Spec.Scope)}
	for _, version := range crd.Spec.Versions {
		facts = append(facts, fmt.Sprintf("%s served=%t status=%t", version.Name, version.Served, version.Subresources != nil && version.Subresources.Status != nil))
		walk(version.Name, version.Schema.OpenAPIV3Schema, func(path string, s *schema) {
			own := *s
			own.Description, own.Properties, own.Items, own.AdditionalProperties, own.XValidations = "", nil, nil, nil, nil
			for _, rule := range s.XValidations {
				facts = append(facts, path+" rule "+strings.Join(strings.Fields(rule.Rule), " "))
			}
			var text strings.Builder
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(own) // it was decoded from JSON
			facts = append(facts, path+" "+strings.TrimSpace(text.String()))
		})
	}
	return facts
}
