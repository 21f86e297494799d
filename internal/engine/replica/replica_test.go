package replica

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/kube"
)

type clockOnly struct{ Server }

func (clockOnly) Now() time.Time { return time.Now() }

func TestAnotherPatchOfTheSameGenerationIsNoticedAfterARestore(t *testing.T) {
	c := New(clockOnly{}, nil, nil)
	for i, value := range []string{"before", "after"} {
		version := strconv.Itoa(i + 1)
		object := `{"data":{"k":"` + value + `"},"metadata":{"uid":"u","generation":2,"resourceVersion":"` + version + `"}}`
		require.NoError(t, c.applyEvent(c.startRequest(), kube.Event{Object: object, ResourceVersion: version}))
		assert.Equal(t, value, c.Current().Snapshot.Object().Keys.Get("k").Value)
	}
}
