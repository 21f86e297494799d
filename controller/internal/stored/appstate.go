// Package stored holds AppStates as the API server sent them, for the controller's cache.
//
// The cache keeps each one as text, and a pass decodes the one that it works on. So an
// AppState that cannot be decoded does not fail the list or the watch that carries all the
// others, and the cache is no larger than the text, however many keys that has.
package stored

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/locks"
)

// AddToScheme registers this package's types in place of v1alpha1's.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(v1alpha1.SchemeGroupVersion, &AppState{}, &AppStateList{})
	metav1.AddToGroupVersion(scheme, v1alpha1.SchemeGroupVersion)
	return nil
}

// AppState is one state of an AppState, with the little that is needed of it between
// passes. It is only for reading.
type AppState struct {
	metav1.TypeMeta
	// ObjectMeta has the name, namespace, UID, resourceVersion, generation and deletionTimestamp.
	metav1.ObjectMeta

	// Projections has the names of the ConfigMaps in spec.
	Projections []string
	Budget      format.Budget
	// Claim is zero unless a candidate has claimed a term, and not released it.
	Claim Claim
	// History is true if spec has a history or projections, or status still has the condition of one.
	History bool
	// SpecHash and StatusHash change when spec and status do.
	SpecHash, StatusHash uint64
	// SegmentsHash changes when the list of segments does.
	SegmentsHash uint64
	// SessionsHash changes when the sessions do, and is zero if there are none.
	SessionsHash uint64

	text string
}

// Claim is what it takes to time a leader's heartbeat.
type Claim struct {
	Nonce         string
	LeaseDuration time.Duration
}

// Sessions returns the open sessions, or none if they cannot be read.
func (s *AppState) Sessions() (all locks.Sessions) {
	if s.SessionsHash != 0 {
		all, _ = locks.Parse(gjson.Get(s.text, "extensions.sessions").Str)
	}
	return all
}

// Size returns about how many bytes this state added to etcd.
func (s *AppState) Size() int { return len(s.text) }

var hashSeed = maphash.MakeSeed()

// UnmarshalJSON never fails. Whatever it keeps beside the text is cloned, or a name in a
// queue would keep the whole text in memory.
func (s *AppState) UnmarshalJSON(text []byte) error {
	*s = AppState{text: string(text), Budget: format.DefaultBudget}
	for name, value := range gjson.Parse(s.text).ForEach {
		switch name.Str {
		case "metadata":
			s.readMetadata(value)
		case "spec":
			s.readSpec(value)
		case "extensions":
			s.SegmentsHash = maphash.String(hashSeed, value.Get("segments").Raw)
			if sessions := value.Get("sessions"); sessions.Exists() {
				s.SessionsHash = maphash.String(hashSeed, sessions.Raw)
			}
		case "leader":
			s.readLeader(value)
		case "status":
			s.StatusHash = maphash.String(hashSeed, value.Raw)
			s.History = s.History || strings.Contains(value.Raw, `"`+v1alpha1.ConditionHistoryComplete+`"`)
		}
	}
	return nil
}

func (s *AppState) readMetadata(metadata gjson.Result) {
	for name, value := range metadata.ForEach {
		switch name.Str {
		case "name":
			s.Name = strings.Clone(value.Str)
		case "namespace":
			s.Namespace = strings.Clone(value.Str)
		case "uid":
			s.UID = types.UID(strings.Clone(value.Str))
		case "resourceVersion":
			s.ResourceVersion = strings.Clone(value.Str)
		case "generation":
			s.Generation = value.Int()
		case "deletionTimestamp":
			if value.Str != "" {
				s.DeletionTimestamp = &metav1.Time{Time: value.Time()}
			}
		case "annotations":
			// An informer waits for the bookmark that has this one.
			if value.Get(gjson.Escape(metav1.InitialEventsAnnotationKey)).Str == "true" {
				s.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
			}
		}
	}
}

func (s *AppState) readSpec(spec gjson.Result) {
	s.SpecHash = maphash.String(hashSeed, spec.Raw)
	for name, value := range spec.ForEach {
		switch name.Str {
		case "projections":
			s.History = true
			for _, projection := range value.ForEach {
				if name := projection.Get("name").Str; name != "" {
					s.Projections = append(s.Projections, strings.Clone(name))
				}
			}
		case "history":
			s.History = true
		case "writeBudget":
			if quantity, err := resource.ParseQuantity(value.String()); err == nil {
				s.Budget = format.BudgetOf(&v1alpha1.AppStateSpec{WriteBudget: &quantity})
			}
		}
	}
}

func (s *AppState) readLeader(leader gjson.Result) {
	nonce, millis := leader.Get("nonce").Str, min(leader.Get("leaseDurationMillis").Int(), format.MaxLeaseDuration.Milliseconds())
	if leader.Get("holder").Str != "" && nonce != "" && millis > 0 {
		s.Claim = Claim{strings.Clone(nonce), time.Duration(millis) * time.Millisecond}
	}
}

// DeepCopyObject implements runtime.Object.
func (s *AppState) DeepCopyObject() runtime.Object {
	out := *s
	out.ObjectMeta, out.Projections = *s.DeepCopy(), slices.Clone(s.Projections)
	return &out
}

// AppStateList is a list of AppStates.
type AppStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []AppState `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *AppStateList) DeepCopyObject() runtime.Object {
	out := &AppStateList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*AppState))
	}
	return out
}
