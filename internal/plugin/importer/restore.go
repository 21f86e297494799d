package importer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/jsonpatch"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
)

// restore uploads the segments, and then creates the AppState whole in one request, so that running
// apps never see it empty. A second request sets the owners of its fields, which a create cannot. In
// between, an annotation marks the object, so that running again finishes the work.
func (im *Import) restore(ctx context.Context, o *objects.Client) error {
	hash := sha256.New()
	if err := im.export.Write(hash); err != nil {
		return err
	}
	mark := fmt.Sprintf("%.8x", hash.Sum(nil))
	object, err := o.GetUntyped(ctx, im.Name)
	switch {
	case errors.Is(err, store.ErrNoAppState):
		if object, err = im.recreate(ctx, o, mark); err != nil {
			return err
		}
	case err != nil:
		return err
	case object.GetDeletionTimestamp() != nil:
		return im.beingDeleted(o)
	case object.GetAnnotations()[exportfile.AnnotationRestoring] == mark:
		// An earlier run created it, and only the owners are left to set.
	case im.Overwrite:
		return im.restoreInto(ctx, o, object)
	default:
		return im.alreadyExists(o)
	}
	if im.DryRun {
		steps, err := im.planAll(&NewAppState().Keys)
		if err != nil {
			return err
		}
		return im.Report.Planned(steps)
	}
	if err := im.restoreOwners(ctx, o, object); err != nil {
		return IncompleteError{fmt.Errorf("%w\nThe state is restored, but not who owns spec. Run the same command again before you apply a manifest", err)}
	}
	im.adoptSegments(ctx)
	im.deleteStrays(ctx, o)
	im.Report.Restored(len(im.values))
	return nil
}

func (im *Import) alreadyExists(o *objects.Client) error {
	return conflictf("appstate %s/%s exists: give --overwrite to write the saved keys into it, with --prune to delete its newer keys too, or restore under another name", o.Namespace, im.Name)
}

// recreate creates the AppState. It uploads nothing for a dry run, or if that fails.
func (im *Import) recreate(ctx context.Context, o *objects.Client, mark string) (*unstructured.Unstructured, error) {
	if err := im.export.CheckPlain(); err != nil {
		return nil, o.Fail("restore", im.Name, err)
	}
	if len(im.export.Packed) == 0 || im.DryRun {
		return im.create(ctx, o, mark, format.Run{}, im.DryRun)
	}
	if _, err := im.create(ctx, o, mark, format.Run{}, true); err != nil {
		return nil, err
	}
	segments, err := o.Segments(im.Name)
	if err != nil {
		return nil, err
	}
	u := &upload{segments: segments}
	packed, err := u.create(ctx, im)
	if err != nil {
		u.discard(ctx, im)
		return nil, o.Fail("upload the packed keys of", im.Name, err)
	}
	object, err := im.create(ctx, o, mark, packed, false)
	// A refusal may answer client-go's second try, after the first has created the AppState.
	if err != nil && !errors.As(err, new(UnknownOutcomeError)) {
		if _, readErr := o.GetUntyped(ctx, im.Name); errors.Is(readErr, store.ErrNoAppState) {
			u.discard(ctx, im)
		}
	}
	return object, err
}

func (im *Import) create(ctx context.Context, o *objects.Client, mark string, packed format.Run, dryRun bool) (*unstructured.Unstructured, error) {
	body, err := im.export.Object(im.Name, mark, packed)
	if err != nil {
		return nil, err
	}
	object, err := o.Create(ctx, body, dryRun)
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return object, nil
	case apierrors.IsAlreadyExists(err):
		// This may be the answer to client-go's own second try.
		if object, err = o.GetUntyped(ctx, im.Name); err == nil && object.GetAnnotations()[exportfile.AnnotationRestoring] == mark {
			return object, nil
		}
		return nil, im.alreadyExists(o)
	case dryRun, answered && (status.ErrStatus.Code/100 == 4 || strings.Contains(err.Error(), "too large")):
		return nil, o.Fail("restore", im.Name, err)
	}
	return nil, UnknownOutcomeError{fmt.Errorf("%w\nThe AppState may have been created. It is safe to run the same command again", o.Fail("restore", im.Name, err))}
}

func (im *Import) restoreOwners(ctx context.Context, o *objects.Client, object *unstructured.Unstructured) error {
	owners, err := im.export.RestoredOwners(object.GetManagedFields())
	if err != nil {
		return err
	}
	operations := []jsonpatch.Operation{jsonpatch.Remove("/metadata/annotations/" + jsonpatch.Escape(exportfile.AnnotationRestoring))}
	if len(owners) > 0 {
		operations = append(operations, jsonpatch.Add("/metadata/managedFields", owners))
	}
	return o.Patch(ctx, im.Name, object.GetUID(), operations...)
}

// restoreInto writes the saved keys to an AppState that exists, as when Git has
// created it again. Its spec and its other keys stay.
func (im *Import) restoreInto(ctx context.Context, o *objects.Client, object *unstructured.Unstructured) error {
	if err := im.addExtraFields(ctx, o, object, true); err != nil {
		return err
	}
	if handle, err := im.Open(ctx, false); err == nil {
		handle.Close()
	} else if !errors.Is(err, store.ErrCorrupt) {
		return err
	} else if err := im.dropDamaged(ctx, o); err != nil || im.DryRun {
		return err
	}
	if err := im.merge(ctx, o); err != nil || im.DryRun {
		return err
	}
	im.deleteStrays(ctx, o)
	if err := im.addExtraFields(ctx, o, object, false); err != nil {
		return fmt.Errorf("%w\nThe keys are restored. Run the same command again to restore the other fields", err)
	}
	if im.export.Term == 0 {
		return nil
	}
	state, err := o.Get(ctx, im.Name)
	if err != nil || state.Leader != nil && state.Leader.Term > im.export.Term {
		return err
	}
	// The API server refuses this if the term has risen further meanwhile.
	raised := v1alpha1.Leader{Term: im.export.Term + 1, LeaseDurationMillis: im.export.LeaseDurationMillis}
	if err := o.Patch(ctx, im.Name, state.UID, jsonpatch.Add("/leader", raised)); err != nil {
		return fmt.Errorf("%w\nThe keys are restored. Run the same command again to raise the term", err)
	}
	return nil
}

// dropDamaged gives up the segments that are missing or altered, since no key can be written
// in their ranges. That cannot be undone, so the import is validated first. A dry run ends there.
func (im *Import) dropDamaged(ctx context.Context, o *objects.Client) error {
	handle, err := im.Open(ctx, false, store.OnlyKeys())
	if err != nil {
		return err
	}
	defer handle.Close()
	steps, err := im.validate(ctx, o, handle.Snapshot().Object().WithoutPackedKeys())
	if err != nil {
		return err
	}
	if im.DryRun {
		im.Report.Warnf("segments are missing or altered, and would be given up: the plan takes every packed key for absent")
		return im.Report.Planned(steps)
	}
	lost, err := handle.DropDamaged(ctx)
	for _, keys := range lost {
		im.Report.Warnf("gave up a damaged segment: of the keys %s, those that the export lacks may be gone, or have older values", DescribeRange(keys))
	}
	return err
}

// DescribeRange completes "the keys".
func DescribeRange(keys format.Block) string {
	if last, inclusive := strings.CutSuffix(keys.Until, "\x00"); inclusive {
		return fmt.Sprintf("from %q to %q", keys.From, last)
	}
	return fmt.Sprintf("from %q to just before %q", keys.From, keys.Until)
}
