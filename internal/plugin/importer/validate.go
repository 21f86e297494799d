package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/internal/outcome"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/state"
)

// request is the body of the dry run. It serves both as an AppState to create and as a
// merge patch, in which nil removes a key.
type request struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              v1alpha1.AppStateSpec `json:"spec,omitzero"`
	Data              map[string]*string    `json:"data,omitempty"`
	BinaryData        map[string][]byte     `json:"binaryData,omitempty"`
	Ledger            *v1alpha1.Ledger      `json:"ledger,omitempty"`
	Extensions        *sequence             `json:"extensions,omitempty"`
}

type sequence struct {
	Sequence int64 `json:"sequence"`
}

// packing covers the keys that are packed, or that the import's commit will pack. The
// API server never sees those.
func (im *Import) packing(object *v1alpha1.AppState) lsm.Packing {
	packing := object.Spec.Packed
	if im.packsFolders {
		packing = lsm.Folders
	}
	if object.Extensions == nil {
		return lsm.PackingOf(packing)
	}
	return lsm.PackingOf(packing, object.Extensions.Packed)
}

func (im *Import) requestFor(object *v1alpha1.AppState, steps []Step) request {
	r := request{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: v1alpha1.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: im.Name},
		Data:       map[string]*string{}, BinaryData: map[string][]byte{},
	}
	packed := im.packing(object)
	for _, s := range steps {
		_, wasText := object.Data[s.Key]
		_, wasBinary := object.BinaryData[s.Key]
		switch value := im.values[s.Key]; {
		case s.Action == Keep, packed.Covers(s.Key):
		case s.Action == Delete && wasText:
			r.Data[s.Key] = nil
		case s.Action == Delete:
			r.BinaryData[s.Key] = nil
		case utf8.ValidString(value):
			if r.Data[s.Key] = &value; wasBinary {
				r.BinaryData[s.Key] = nil
			}
		default:
			if r.BinaryData[s.Key] = []byte(value); wasText {
				r.Data[s.Key] = nil
			}
		}
	}
	// Admission lets only a commit replace all keys or change a document, and knows one by its rising sequence.
	if r.Ledger = (&v1alpha1.Ledger{Sequence: math.MaxInt64}); object.Extensions != nil {
		r.Extensions = &sequence{math.MaxInt64}
	}
	if im.Adopt {
		r.Spec.Projections = im.specWithProjection(object.Spec).Projections
	}
	return r
}

// validate plans the import, and has the API server check its result without storing it.
func (im *Import) validate(ctx context.Context, o *objects.Client, present *state.Object) ([]Step, error) {
	object := &v1alpha1.AppState{}
	current, err := o.GetUntyped(ctx, im.Name)
	if err == nil {
		object, err = objects.Typed(current)
	}
	if err != nil && !errors.Is(err, store.ErrNoAppState) {
		return nil, err
	}
	if object.DeletionTimestamp != nil {
		return nil, im.beingDeleted(o)
	}
	steps, err := im.planAll(&present.Keys)
	if err != nil {
		return nil, err
	}
	if err := im.checkLocally(present, steps); err != nil {
		return nil, o.Fail("import into", im.Name, err)
	}
	body, err := json.Marshal(im.requestFor(object, steps))
	if err != nil {
		return nil, err
	}
	var result *unstructured.Unstructured
	if current != nil {
		result, err = o.AppStates.Patch(ctx, im.Name, types.MergePatchType, body, objects.PatchOptions(true))
	} else {
		result, err = o.Create(ctx, body, true)
	}
	if err != nil {
		return nil, o.Fail("import into", im.Name, err)
	}
	if im.Adopt {
		return steps, im.validateAdoption(ctx, o, result, present, steps)
	}
	return steps, nil
}

// beingDeleted stops an import whose keys would be deleted with the AppState.
func (im *Import) beingDeleted(o *objects.Client) error {
	return fmt.Errorf("nothing was imported, since appstate %s/%s is being deleted: run this again when it has gone", o.Namespace, im.Name)
}

// checkLocally makes the store's checks of types and limits, which a dry run of the API server leaves
// out. It does not use Put, whose limit for one transaction the steps may pass together.
func (im *Import) checkLocally(present *state.Object, steps []Step) error {
	draft := present.AsPacked().Edit(state.TxInfoAt(time.Now()))
	for _, s := range steps {
		switch s.Action {
		case Keep:
		case Delete:
			draft.Remove(draft.Keys.Written().Get(s.Key))
		default:
			if err := present.Types().CheckWrite(s.Key, im.values[s.Key]); err != nil {
				return outcome.ForKey(s.Key, outcome.Invalid(err))
			}
			var lasting format.Attributes
			if current := draft.Keys.Get(s.Key); current != nil {
				lasting = current.Lasting()
			}
			draft.Set(s.Key, im.values[s.Key], lasting)
			im.restoreAttributes(draft, s.Key)
		}
	}
	im.packsFolders = draft.FoldersAreDue() || draft.NeedsFolders()
	return cmp.Or(present.Check(nil), draft.CheckLimitsOnceFoldersPack())
}
