package replica

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/kube"
)

// heldServer answers each GET when the test says so.
type heldServer struct {
	Server
	gets chan heldGet
}

type heldGet struct {
	ctx    context.Context
	answer chan error
}

func (heldServer) Now() time.Time { return time.Now() }

func (s heldServer) Get(ctx context.Context) (kube.Reply, error) {
	get := heldGet{ctx: ctx, answer: make(chan error)}
	s.gets <- get
	select {
	case err := <-get.answer:
		return kube.Reply{Body: `{"metadata":{"uid":"u","resourceVersion":"1"}}`}, err
	case <-ctx.Done():
		return kube.Reply{}, ctx.Err()
	}
}

// heldReader returns the GETs of a shared reader, and a function that begins a read. That returns
// once the read can get no further.
func heldReader() (gets chan heldGet, begin func(context.Context) <-chan error) {
	gets = make(chan heldGet, 10)
	reader := NewSharedReader(New(heldServer{gets: gets}, nil, nil))
	return gets, func(ctx context.Context) <-chan error {
		result := make(chan error, 1)
		go func() {
			_, err := reader.Read(ctx)
			result <- err
		}()
		synctest.Wait()
		return result
	}
}

func TestCallersShareOnlyAReadThatHasNotBeenSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gets, begin := heldReader()
		first, second, third := begin(t.Context()), begin(t.Context()), begin(t.Context())
		(<-gets).answer <- nil
		require.NoError(t, <-first)

		shared, last, failure := <-gets, begin(t.Context()), errors.New("the server is down")
		shared.answer <- failure
		require.ErrorIs(t, <-second, failure)
		require.ErrorIs(t, <-third, failure)
		(<-gets).answer <- nil
		require.NoError(t, <-last)
	})
}

func TestASharedReadEndsWithItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gets, begin := heldReader()
		begin(t.Context())
		hung := <-gets
		early, leaveEarly := context.WithCancel(t.Context())
		late, leaveLate := context.WithCancel(t.Context())
		first, second := begin(early), begin(late)
		shared := <-gets
		require.NoError(t, hung.ctx.Err(), "a read that hangs holds the next one back only for a time")

		leaveEarly()
		require.ErrorIs(t, <-first, context.Canceled)
		require.NoError(t, shared.ctx.Err())
		leaveLate()
		require.ErrorIs(t, <-second, context.Canceled)
		assert.ErrorIs(t, shared.ctx.Err(), context.Canceled)
	})
}

func TestAReadThatAllHaveLeftIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gets, begin := heldReader()
		begin(t.Context())
		<-gets
		ctx, leave := context.WithCancel(t.Context())
		left := begin(ctx)
		leave()
		require.ErrorIs(t, <-left, context.Canceled)
		time.Sleep(2 * maxReadWait)
		require.Empty(t, gets)

		next := begin(t.Context())
		(<-gets).answer <- nil
		assert.NoError(t, <-next)
	})
}
