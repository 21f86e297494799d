package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/appstate-dev/appstate/internal/waiting"
)

// errQuotaRace replaces the conflict of a lost race at a quota, since that says nothing of the object.
var errQuotaRace = errors.New("the request met others at the namespace's ResourceQuota")

// lostQuotaRace reports whether admission could not count a request against a ResourceQuota,
// because other requests kept changing that. The same request may succeed next time.
func lostQuotaRace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return errors.Is(err, errQuotaRace) ||
		ok && apierrors.IsConflict(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "resourcequotas"
}

// PastQuota repeats a request, of any client, for as long as it loses races at a ResourceQuota.
func PastQuota(ctx context.Context, request func() error) error {
	var backoff waiting.Backoff
	for {
		if err := request(); !lostQuotaRace(err) || !backoff.Wait(ctx, err) {
			return err
		}
	}
}
