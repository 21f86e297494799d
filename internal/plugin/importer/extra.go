package importer

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/appstate-dev/appstate/internal/jsonpatch"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
)

// addExtraFields gives an AppState that exists the fields of the backup that this build
// does not know. It replaces none, since it cannot tell what that would undo.
func (im *Import) addExtraFields(ctx context.Context, o *objects.Client, object *unstructured.Unstructured, dryRun bool) error {
	var operations []jsonpatch.Operation
	for _, name := range slices.Sorted(maps.Keys(im.export.Extra)) {
		var saved any
		if err := kubejson.Unmarshal(im.export.Extra[name], &saved); err != nil {
			return err
		}
		switch current, path := object.Object[name], "/"+jsonpatch.Escape(name); {
		case current == nil:
			operations = append(operations, jsonpatch.TestAbsent(path), jsonpatch.Add(path, im.export.Extra[name]))
		case !reflect.DeepEqual(current, saved):
			return conflictf("nothing was imported, since appstate %s has another value for the field %.100q, which this program "+
				"does not know: use a newer one, or delete the AppState and restore it whole", im.Name, name)
		}
	}
	if operations == nil {
		return nil
	}
	return o.PatchStrictly(ctx, im.Name, object.GetUID(), dryRun, operations...)
}
