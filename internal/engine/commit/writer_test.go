package commit_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/engine/commit"
	"github.com/appstate-dev/appstate/internal/engine/replica"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/state"
)

// lossyServer loses every first request to write, and the reply to every second.
type lossyServer struct {
	replica.Server
	object string
	puts   int
}

func (s *lossyServer) Now() time.Time { return time.Time{} }

func (s *lossyServer) Get(context.Context) (kube.Reply, error) {
	return kube.Reply{Body: s.object}, nil
}

func (s *lossyServer) Put(_ context.Context, body []byte) (kube.Reply, error) {
	if s.puts++; s.puts%2 == 0 {
		version := func(v string) string { return `"resourceVersion":"` + v + `"` }
		s.object = strings.Replace(string(body), version(format.MetadataOf(s.object).ResourceVersion), version(strconv.Itoa(s.puts)), 1)
	}
	return kube.Reply{}, errors.New("the connection was cut")
}

type noProposals struct{ commit.Proposals }

func (noProposals) Withdraw(context.Context) {}

type commitCounter struct {
	commit.Observer
	commits int
}

func (c *commitCounter) Committed(int, time.Duration) { c.commits++ }

func TestATransactionRunsAndLandsOnceWithoutAnyReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, counter := replica.New(&lossyServer{object: `{"metadata":{"uid":"u","resourceVersion":"1"}}`}, nil, nil), &commitCounter{}
		_, err := r.Read(t.Context())
		require.NoError(t, err)
		c := commit.New(r, noProposals{}, "test", counter, logr.Discard())
		go c.Run(t.Context())

		runs := 0
		for range 3 {
			err := c.Apply(t.Context(), commit.Ordinary, func(d *state.Draft) error {
				runs++
				d.Set("runs", strconv.Itoa(runs), format.Attributes{})
				return nil
			})
			require.NoError(t, err)
		}
		assert.Equal(t, "3", r.Current().Keys.Get("runs").Value)
		assert.EqualValues(t, 3, r.Current().Ledger.Commits.Sequence)
		assert.Equal(t, 3, counter.commits)
	})
}
