package state_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/internal/state"
)

// The files in testdata/attributes-1 never change. Beside the AppState, they have what its
// writer showed of it: the output of list, and the answer to a Consul client.
func TestStoredExpiryFlagsAndIndexesAreRead(t *testing.T) {
	read := func(name string) []byte {
		text, err := os.ReadFile("testdata/attributes-1/" + name)
		require.NoError(t, err)
		return text
	}
	var (
		listed []struct {
			Key, Value, Version string
			Expires             time.Time
		}
		served []struct{ Flags, CreateIndex, ModifyIndex uint64 }
	)
	require.NoError(t, json.Unmarshal(read("entries.json"), &listed))
	require.NoError(t, json.Unmarshal(read("consul.json"), &served))
	require.Len(t, listed, 3)
	o, err := state.Decode(string(read("appstate.json")))
	require.NoError(t, err)

	for i, want := range listed {
		r := o.Keys.Get(want.Key)
		require.NotNil(t, r, want.Key)
		assert.Equal(t, want.Value, r.Value)
		assert.Equal(t, want.Version, o.Keys.Version(r))
		assert.Equal(t, max(want.Expires.UnixMilli(), 0), r.Expires)
		created, modified := o.IndexesOf(r)
		assert.Equal(t, []uint64{served[i].Flags, served[i].CreateIndex, served[i].ModifyIndex}, []uint64{r.Flags, created, modified}, want.Key)
	}
}
