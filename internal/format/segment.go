package format

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/jsonpatch"
)

// RunID is the random part of the names of a run's segments. It has 80 bits, since
// knowing a name is enough to read a segment.
type RunID string

const runIDLength = 16

var runIDSyntax = regexp.MustCompile(`^[a-z2-7]{16}$`)

// NewRunID returns an id that no run has had.
func NewRunID() RunID { return RunID(strings.ToLower(rand.Text()[:runIDLength])) }

// Suffix returns what follows the AppState's name and a dot in the name of a segment.
func (id RunID) Suffix(segment int) string { return string(id) + "-" + strconv.Itoa(segment) }

// RunOfSegment returns the run that a segment's name gives, and whether it is of this AppState.
func RunOfSegment(appState, name string) (RunID, bool) {
	suffix, ours := strings.CutPrefix(name, appState+".")
	id, _, _ := strings.Cut(suffix, "-")
	return RunID(id), ours && runIDSyntax.MatchString(id) && !strings.Contains(suffix, ".")
}

// SegmentCost returns about how many bytes a segment with this much data adds to etcd.
func SegmentCost(data int) int {
	const frame = 1280
	return frame + base64.StdEncoding.EncodedLen(min(data, segmentBytes))
}

// Labels is the JSON of an AppState's metadata.labels, or empty.
type Labels string

func (l Labels) decode() map[string]string {
	labels := map[string]string{}
	if l != "" {
		must(json.Unmarshal([]byte(l), &labels)) // the API server has checked them
	}
	return labels
}

// SegmentOwner is the AppState, as its segments show it.
type SegmentOwner struct {
	Name string
	// UID is empty if the AppState does not exist yet.
	UID    types.UID
	Labels Labels
}

// metadata returns that of a segment, without its name.
func (o SegmentOwner) metadata() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Labels: o.Labels.decode()}
	if len(meta.Labels) > 0 {
		// Among the labels may be one by which a deployment tool knows its own objects.
		meta.Annotations = map[string]string{
			"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
			"argocd.argoproj.io/sync-options":    "Prune=false,Delete=false",
			"kustomize.toolkit.fluxcd.io/prune":  "disabled",
		}
	}
	meta.Labels[v1alpha1.LabelOwner] = o.Name
	if o.UID != "" {
		meta.OwnerReferences = []metav1.OwnerReference{OwnerReference(o.Name, o.UID)}
	}
	return meta
}

// NewSegment returns the body of the request that creates a segment.
func NewSegment(owner SegmentOwner, name string, data []byte) []byte {
	meta := owner.metadata()
	meta.Name = name
	text, err := json.Marshal(meta)
	must(err)
	out := fmt.Appendf(make([]byte, 0, SegmentCost(len(data))), `{"apiVersion":%q,"kind":"AppStateSegment","metadata":%s,"data":"`, v1alpha1.SchemeGroupVersion, text)
	return append(base64.StdEncoding.AppendEncode(out, data), `"}`...)
}

// AdoptionPatch returns the JSON patch that gives a segment its owner, and just that owner's labels.
func AdoptionPatch(owner SegmentOwner) []byte {
	meta := owner.metadata()
	patch := []jsonpatch.Operation{jsonpatch.Add("/metadata/ownerReferences", meta.OwnerReferences), jsonpatch.Add("/metadata/labels", meta.Labels)}
	if meta.Annotations != nil {
		patch = append(patch, jsonpatch.Add("/metadata/annotations", meta.Annotations))
	}
	text, err := json.Marshal(patch)
	must(err)
	return text
}

// AppendSegmentData appends the data in the JSON of one of the block's segments.
func (b Block) AppendSegmentData(data []byte, object string) ([]byte, error) {
	data, err := base64.StdEncoding.AppendDecode(data, []byte(gjson.Get(object, "data").Str))
	if err != nil {
		return nil, b.Damaged(errors.New("has been altered"))
	}
	return data, nil
}
