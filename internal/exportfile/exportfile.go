// Package exportfile is the backup format of `kubectl appstate export`, which
// docs/design/exports.md specifies. Users keep these files, so every version stays readable.
//
// It is JSON, so that a file which was cut short is never taken for a smaller state.
// It is no Kubernetes object, so that kubectl apply, which would come to own the data
// and delete it later, refuses it.
package exportfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
)

const (
	formatName = "appstate.dev/export"
	// Version 1 is only read. Version 2 adds File.Extra, and what AppState.Extensions holds.
	// Version 3 adds packed folders, and is written only for those.
	firstVersion, usualVersion, latestVersion = 1, 2, 3

	// AnnotationRestoring marks an AppState whose restore has yet to set its owners.
	AnnotationRestoring = "appstate.dev/restoring"
)

// transientAnnotations describe the writes to one object, and would be wrong on a restored one.
var transientAnnotations = []string{
	AnnotationRestoring, format.BalanceAnnotation, format.LabelledAnnotation, format.RetainedAnnotation, format.WaitedAnnotation, format.WriterAnnotation,
	format.CommitterAnnotation, format.TurnsAnnotation, format.FoldersAnnotation,
}

func withoutTransient(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	maps.DeleteFunc(kept, func(name, _ string) bool { return slices.Contains(transientAnnotations, name) })
	return kept
}

// known reports whether this build knows a top-level field of an AppState. It ignores case,
// as encoding/json does.
func known(field string) bool {
	return slices.ContainsFunc([]string{"apiVersion", "kind", "metadata", "spec", "data", "binaryData", "leader", "ledger", "extensions", "status"},
		func(name string) bool { return strings.EqualFold(name, field) })
}

// File is one export.
type File struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Namespace and Name say where it came from. A restore does not use them.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`

	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Spec stays text, so that fields which this build does not know survive.
	Spec       json.RawMessage         `json:"spec,omitempty"`
	Data       map[string]string       `json:"data,omitempty"`
	BinaryData map[string]format.Bytes `json:"binaryData,omitempty"`
	// Extra has the top-level fields that this build does not know, as they were stored.
	Extra map[string]json.RawMessage `json:"extra,omitempty"`

	// Packed has the prefixes whose keys were packed. Data and BinaryData have those too.
	Packed     lsm.Packing           `json:"packed,omitempty"`
	Attributes map[string]Attributes `json:"attributes,omitempty"`
	// Tokens is the last token of a lock, and Index the last index if those were kept.
	Tokens int64  `json:"tokens,omitempty"`
	Index  uint64 `json:"revision,omitempty"`

	// WritersKnewFolders is [format.Envelope.WritersKnowFolders]. The file has it as that annotation.
	WritersKnewFolders bool `json:"-"`

	Term                int64 `json:"term,omitempty"`
	LeaseDurationMillis int64 `json:"leaseDurationMillis,omitempty"`
	// Owners is managedFields, cut down to spec and metadata.
	Owners []metav1.ManagedFieldsEntry `json:"owners,omitempty"`
}

// stored is an AppState with its spec as text.
type stored struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage         `json:"spec,omitempty"`
	Data              map[string]string       `json:"data,omitempty"`
	BinaryData        map[string]format.Bytes `json:"binaryData,omitempty"`
	Leader            *v1alpha1.Leader        `json:"leader,omitempty"`
	Ledger            *v1alpha1.Ledger        `json:"ledger,omitempty"`
	Extensions        *v1alpha1.Extensions    `json:"extensions,omitempty"`
}

// Of starts the export of an AppState's JSON. [File.AddExtensions] completes it.
func Of(object []byte) (*File, error) {
	var (
		s     stored
		extra map[string]json.RawMessage
	)
	if err := errors.Join(json.Unmarshal(object, &s), json.Unmarshal(object, &extra)); err != nil {
		return nil, err
	}
	maps.DeleteFunc(extra, func(field string, _ json.RawMessage) bool { return known(field) })
	owners, err := savedOwners(s.ManagedFields)
	if err != nil {
		return nil, err
	}
	f := &File{
		Format: formatName, Version: usualVersion, Namespace: s.Namespace, Name: s.Name,
		Labels: s.Labels, Annotations: withoutTransient(s.Annotations),
		Spec: s.Spec, Data: s.Data, BinaryData: s.BinaryData, Owners: owners,
	}
	if len(extra) > 0 {
		f.Extra = extra
	}
	if s.Leader != nil && format.HadElection(*s.Leader) {
		f.Term, f.LeaseDurationMillis = s.Leader.Term, s.Leader.LeaseDurationMillis
	}
	return f, nil
}

// Object returns the JSON of the AppState to create, with AnnotationRestoring set to mark.
// packed is the upload of [File.PackedRecords].
func (f *File) Object(name, mark string, packed format.Run) ([]byte, error) {
	s := stored{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: v1alpha1.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: f.Labels, Annotations: withoutTransient(f.Annotations)},
		Spec:       f.Spec, Data: f.Data, BinaryData: f.BinaryData,
		// Even an empty ledger makes the API server refuse a kubectl replace.
		Ledger: &v1alpha1.Ledger{},
	}
	metav1.SetMetaDataAnnotation(&s.ObjectMeta, AnnotationRestoring, mark)
	if !f.WritersKnewFolders && !f.Packed.HasFolders() && !gjson.GetBytes(f.Spec, "packed").Exists() {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, format.FoldersAnnotation, "no")
	}
	if f.Term > 0 {
		s.Leader = &v1alpha1.Leader{Term: f.Term + 1, LeaseDurationMillis: f.LeaseDurationMillis}
	}
	f.extend(&s, packed)
	object, err := json.Marshal(s)
	if err != nil || len(f.Extra) == 0 {
		return object, err
	}
	fields := maps.Clone(f.Extra)
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func (f *File) check() error {
	if f.Term < 0 || f.Term == math.MaxInt64 {
		return fmt.Errorf("the term %d cannot be raised", f.Term)
	}
	for key := range f.BinaryData {
		if _, twice := f.Data[key]; twice {
			return fmt.Errorf("%.100q is in both data and binaryData", key)
		}
	}
	if err := f.checkExtensions(); err != nil {
		return err
	}
	for field, value := range f.Extra {
		if known(field) {
			return fmt.Errorf(`%q does not belong in "extra"`, field)
		}
		if string(value) == "null" {
			return fmt.Errorf("the field %.100q is null", field)
		}
	}
	_, err := savedOwners(f.Owners)
	return err
}
