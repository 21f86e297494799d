package store_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/testing/faults"
)

func TestReplicasShareCommitsAndLeaveNoProposal(t *testing.T) {
	t.Parallel()
	const replicas, each = 12, 15
	s, link := newPackedShop(t), &faults.Link{}
	var (
		crowd sync.WaitGroup
		sums  sync.Map
	)
	for i := range replicas {
		st := s.openWith(link.Config(cluster(t).Config))
		crowd.Go(func() {
			for range each {
				sum, err := st.Increment(patient(t), "n", 1)
				_, repeated := sums.LoadOrStore(sum, true)
				assert.NoError(t, err)
				assert.False(t, repeated)
				assert.NoError(t, errOf(st.Put(patient(t), job(i), fmt.Append(nil, sum))))
			}
		})
	}
	crowd.Wait()
	assert.Equal(t, strconv.Itoa(replicas*each), s.stored().Data["n"])
	assert.Less(t, s.stored().Ledger.Sequence, int64(2*replicas*each))
	assert.Positive(t, link.Count(faults.Proposals))

	api, err := kube.New(cluster(t).Config, kube.Proposals, s.namespace, "shop")
	require.NoError(t, err)
	eventually(t, func() bool {
		left, err := api.List(t.Context(), format.ProposalSelector("shop"))
		return err == nil && left.Objects == nil && s.stored().Annotations[format.CommitterAnnotation] == ""
	})
}
