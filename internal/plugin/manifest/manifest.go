// Package manifest checks the AppStates in Kubernetes manifests, with no cluster.
package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/projection"
	"github.com/appstate-dev/appstate/internal/state"
	"github.com/appstate-dev/appstate/internal/textfile"
	"github.com/appstate-dev/appstate/internal/valuetype"
)

// MaxBytes bounds one file.
const MaxBytes = 64 << 20

// Report is what was found in one AppState.
type Report struct {
	Name string
	// A problem would be refused, or stall a projection. A warning would not.
	Problems, Warnings []string
}

// Check returns a report for each AppState in a file of YAML or JSON documents, and in the
// lists among them. With an error it returns those of the documents before the faulty one.
func Check(ctx context.Context, content []byte) (reports []Report, _ error) {
	text, err := textfile.Decode(content)
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(strings.TrimSuffix(text, "\n")+"\n"), 4096)
	for number := 1; ; number++ {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return reports, nil
		} else if err != nil {
			return reports, fmt.Errorf("document %d: %w", number, err)
		}
		objects := []gjson.Result{gjson.ParseBytes(document)}
		if strings.HasSuffix(objects[0].Get("kind").Str, "List") {
			objects = objects[0].Get("items").Array()
		}
		for _, object := range objects {
			if !isMeantAsAppState(object) {
				continue
			}
			report := Report{Name: object.Get("metadata.name").String()}
			if err := report.check(ctx, object.Raw); err != nil {
				return reports, err
			}
			reports = append(reports, report)
		}
	}
}

// isMeantAsAppState is also true if apiVersion or kind has a slip, which would otherwise leave the object unchecked.
func isMeantAsAppState(object gjson.Result) bool {
	version, kind := strings.ToLower(object.Get("apiVersion").Str), object.Get("kind").Str
	if strings.HasPrefix(version, "appstate") {
		return !slices.Contains([]string{"AppStateSegment", "AppStateHeartbeat", "AppStateProposal"}, kind)
	}
	return kind == v1alpha1.Kind && !strings.Contains(version, "/")
}

func (r *Report) check(ctx context.Context, text string) error {
	object := &v1alpha1.AppState{}
	unknown, err := strictjson.UnmarshalStrict([]byte(text), object)
	for _, problem := range unknown {
		r.Problems = append(r.Problems, problem.Error())
	}
	if object.GroupVersionKind() != v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.Kind) {
		r.Problems = append(r.Problems, fmt.Sprintf("apiVersion must be %s, and kind %s", v1alpha1.SchemeGroupVersion, v1alpha1.Kind))
	}
	if err != nil {
		r.Problems = append(r.Problems, explain(text, err))
		return nil
	}

	// A value in data hides its default, which must be sound too.
	for _, layer := range []*v1alpha1.AppState{{Spec: object.Spec}, object} {
		problems, err := projection.CheckTypes(ctx, projection.SourceOf(layer), nil)
		if err != nil {
			return err
		}
		for _, problem := range problems {
			if !slices.Contains(r.Problems, problem.Message) {
				r.Problems = append(r.Problems, problem.Message)
			}
		}
	}
	for _, key := range state.PlainNames(&v1alpha1.AppState{Data: object.Data, BinaryData: object.BinaryData}) {
		if valuetype.Types(object.Spec.Types).ReadOnly().Has(key) {
			r.Problems = append(r.Problems, fmt.Sprintf("key %.100q: %v", key, valuetype.ErrReadOnly))
		}
	}
	for _, spec := range object.Spec.Projections {
		r.checkProjection(object, spec)
	}
	return nil
}

// explain names the key of the usual mistake, a value without quotes, which the decoder does not.
func explain(text string, err error) string {
	for _, field := range []string{"spec.defaults", "data"} {
		for key, value := range gjson.Get(text, field).ForEach {
			if key.Exists() && value.Type != gjson.String && value.Type != gjson.Null {
				return fmt.Sprintf("key %.100q: a value in %s must be a string: put it in quotes, or after |", key.Str, field)
			}
		}
	}
	return err.Error()
}

func (r *Report) checkProjection(object *v1alpha1.AppState, spec v1alpha1.Projection) {
	// No manifest has a leader.
	spec.Items = slices.DeleteFunc(slices.Clone(spec.Items), func(item v1alpha1.ProjectionItem) bool { return item.Source == v1alpha1.ItemSourceLeader })
	content, problem := projection.Render(object, spec)
	if problem == nil {
		for _, warning := range content.Warnings {
			r.Warnings = append(r.Warnings, fmt.Sprintf("projection %s: %s", spec.Name, warning.Message))
		}
	} else if !slices.Contains(r.Problems, problem.Message) {
		r.Problems = append(r.Problems, fmt.Sprintf("projection %s: %s", spec.Name, problem.Message))
	}
}
