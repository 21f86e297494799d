// Package projection works out what a projected ConfigMap should hold, and reads
// and writes the annotations that such a ConfigMap carries. It makes no requests.
package projection

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/glob"
)

// maxBytes bounds the names and values of a ConfigMap together.
const maxBytes = corev1.MaxSecretSize

// Content is what one projection selects.
type Content struct {
	Data       map[string]string
	BinaryData map[string][]byte
	// LeaderKeys are the sorted names of the items that come from the leader
	// record, absent ones too.
	LeaderKeys []string
	// Labels and Annotations are those that the projection declares.
	Labels, Annotations map[string]string
	// Warnings do not stop the projection.
	Warnings []Problem

	size    int
	scripts []string
	// missing says, of each item that is left out for want of its field, which that is.
	missing []string
}

// Renderer renders the projections of one revision of an AppState, and does the work that they
// share only once. It is not safe for concurrent use.
type Renderer struct {
	source Source
	meter  Meter
	globs  matcher
	fields fieldReader
}

// NewRenderer takes the Fields of the last Renderer for the same AppState, if there was one.
// The meter may be nil.
func NewRenderer(source Source, meter Meter, earlier Fields) *Renderer {
	return &Renderer{
		source: source, meter: meter, globs: matcher{source: source, meter: meter},
		fields: fieldReader{meter: meter, earlier: earlier, counted: map[documentID]bool{}, parsed: map[documentID]parseResult{}},
	}
}

// Fields returns the fields that have been read, for the next Renderer.
func (r *Renderer) Fields() Fields { return r.fields.now }

// Render returns the content of one projection of the keys in [SourceOf],
// or else the problem that stalls it.
func Render(state *v1alpha1.AppState, spec v1alpha1.Projection) (*Content, *Problem) {
	// Neither this source nor this context can fail, and there is no meter.
	content, problem, _ := NewRenderer(SourceOf(state), nil, Fields{}).Render(context.Background(), spec)
	return content, problem
}

// Render returns the content of a projection, or else the problem that stalls it, or else
// an error from the source, the meter or the context.
func (r *Renderer) Render(ctx context.Context, spec v1alpha1.Projection) (*Content, *Problem, error) {
	if problem := checkMetadata(spec); problem != nil {
		return nil, problem, nil
	}
	content := &Content{Data: map[string]string{}, BinaryData: map[string][]byte{}, Labels: spec.Labels, Annotations: spec.Annotations}
	err := r.addKeys(ctx, content, spec)
	if err == nil {
		err = r.addItems(ctx, content, spec.Items)
	}
	if problem, ok := errors.AsType[*Problem](err); ok {
		return nil, problem, nil
	}
	if err == nil {
		err = r.meter.spend(ctx, Cost(len(content.Data)+len(content.BinaryData))*costOfAnOutputKey+Cost(content.size)*costOfAnOutputByte)
	}
	if err != nil {
		return nil, nil, err
	}
	if missing := content.missing; len(missing) > 0 {
		const few = 3
		if len(missing) > few {
			missing = append(missing[:few], fmt.Sprintf("%d more", len(missing)-few))
		}
		content.Warnings = append(content.Warnings, *Problemf(v1alpha1.ReasonFieldMissing,
			"left out %s: check the item's field and format", strings.Join(missing, ", and ")))
	}
	if len(content.scripts) > 0 {
		content.Warnings = append(content.Warnings, *Problemf(v1alpha1.ReasonScriptNotRunnable,
			"the #! line of %s ends in CR or follows a byte-order mark, so Linux will not run it: "+
				"save it with LF line endings and no such mark", QuoteKeys(content.scripts)))
	}
	slices.Sort(content.LeaderKeys)
	return content, nil, nil
}

func (r *Renderer) addKeys(ctx context.Context, c *Content, spec v1alpha1.Projection) error {
	var globs []string
	selected, skipped := map[string]bool{}, map[string]bool{}
	for _, key := range spec.Keys {
		switch {
		case !glob.Valid(key):
			return invalidGlob(key)
		case glob.HasWildcard(key):
			globs = append(globs, key)
		case !IsLegalName(key):
			return Problemf(v1alpha1.ReasonInvalidKey, "%.100q in keys cannot be a ConfigMap key, which has up to 253 letters, "+
				`digits, "-", "_" and ".": rename it with an entry in items`, key)
		default:
			selected[key] = true
		}
	}
	for _, pattern := range globs {
		if err := r.globs.match(ctx, pattern, selected); err != nil {
			return err
		}
	}
	for key := range selected {
		if !IsLegalName(key) {
			delete(selected, key)
			skipped[key] = true
		}
	}
	for _, item := range spec.Items {
		delete(selected, item.As)
		delete(skipped, item.Key)
		if item.Prefix != "" {
			maps.DeleteFunc(skipped, func(key string, _ bool) bool { return strings.HasPrefix(key, item.Prefix) })
		}
	}
	if len(skipped) > 0 {
		c.Warnings = append(c.Warnings, *Problemf(v1alpha1.ReasonKeysSkipped,
			"skipped %s, which a glob matches but no ConfigMap can hold: rename with an entry in items", QuoteKeys(slices.Collect(maps.Keys(skipped)))))
	}
	for _, key := range slices.Sorted(maps.Keys(selected)) {
		value, found, err := r.value(ctx, key)
		if found {
			err = c.add(key, key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// IsLegalName reports whether a ConfigMap can hold a key under its own name.
func IsLegalName(key string) bool { return len(validation.IsConfigMapKey(key)) == 0 }

// add stores the value of key under name.
func (c *Content) add(name, key string, value []byte) error {
	if c.size += len(name) + len(value); c.size > maxBytes {
		return tooLarge(name)
	}
	if utf8.Valid(value) {
		c.Data[name] = string(value)
	} else {
		c.BinaryData[name] = value
	}
	if savedOnWindows(value) {
		c.scripts = append(c.scripts, key)
	}
	return nil
}

func tooLarge(name string) *Problem {
	return Problemf(v1alpha1.ReasonTooLarge,
		"with %q, names and values pass the 1 MiB that a ConfigMap holds: select less, or split the projection", name)
}

func savedOnWindows(script []byte) bool {
	if !bytes.HasPrefix(script, []byte("#!")) {
		return bytes.HasPrefix(script, []byte("\ufeff#!"))
	}
	line, _, _ := bytes.Cut(script, []byte("\n"))
	return bytes.HasSuffix(line, []byte("\r"))
}
