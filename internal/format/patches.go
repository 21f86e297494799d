package format

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/internal/jsonpatch"
)

// Patch is a write of an AppState that cannot conflict, since the server retries it until it lands.
// The server stores the whole object again, so a patch pays the write budget as a commit does.
type Patch func(Payment) (types.PatchType, []byte)

// Payment is the part of a patch that lowers the balance. The zero value pays nothing.
type Payment struct {
	// Before is the metadata that it was worked out from, and After the new balance.
	Before *Metadata
	After  Balance
	// Exact makes the patch fail if the balance has changed since. Otherwise the patch may
	// undo what a commit has just paid, but that commit cannot hold it up.
	Exact bool
}

// MayHaveFailedOn reports whether the payment can be why a patch was refused, given later metadata.
func (p Payment) MayHaveFailedOn(now *Metadata) bool {
	return !p.After.Time.IsZero() && (now.hasAnnotations != p.Before.hasAnnotations || p.Exact && now.Balance != p.Before.Balance)
}

const annotationsPath = "/metadata/annotations"

func annotationPath(name string) string { return annotationsPath + "/" + jsonpatch.Escape(name) }

// patch returns a JSON patch of these operations and the payment.
func (p Payment) patch(uid types.UID, operations ...jsonpatch.Operation) (types.PatchType, []byte) {
	path := annotationPath(BalanceAnnotation)
	switch {
	case p.After.Time.IsZero():
	case !p.Before.hasAnnotations:
		operations = append(operations, jsonpatch.TestAbsent(annotationsPath), jsonpatch.Add(annotationsPath, p.annotations()))
	case p.Exact:
		operations = append(operations, jsonpatch.Test(path, p.Before.balanceText), jsonpatch.Add(path, p.After.String()))
	default:
		operations = append(operations, jsonpatch.Add(path, p.After.String()))
	}
	return types.JSONPatchType, jsonpatch.For(uid, operations...)
}

// annotations returns the payment for a merge patch, which cannot be exact.
func (p Payment) annotations() map[string]string {
	if p.After.Time.IsZero() {
		return nil
	}
	return map[string]string{BalanceAnnotation: p.After.String()}
}

const pausePath = "/ledger/pauseMillis"

// PausePatch sets Ledger.Pause, in an AppState that has had a commit. With first, it fails if
// another writer has asked for a pause, since it would make that one's commit conflict.
func PausePatch(uid types.UID, pause time.Duration, first bool) Patch {
	operations := []jsonpatch.Operation{jsonpatch.Add(pausePath, pause.Milliseconds())}
	if first {
		operations = slices.Insert(operations, 0, jsonpatch.TestAbsent(pausePath))
	}
	return func(p Payment) (types.PatchType, []byte) { return p.patch(uid, operations...) }
}

// CommitterPatch replaces the committer that some metadata names. An empty id removes the name.
func CommitterPatch(meta *Metadata, next WriterID) Patch {
	path := annotationPath(CommitterAnnotation)
	test, change := jsonpatch.Test(path, meta.Committer), jsonpatch.Add(path, next)
	if meta.Committer == "" {
		test = jsonpatch.TestAbsent(path)
	}
	if next == "" {
		change = jsonpatch.Remove(path)
	}
	return func(p Payment) (types.PatchType, []byte) { return p.patch(meta.UID, test, change) }
}
