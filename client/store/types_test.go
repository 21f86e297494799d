package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

func TestTypesHoldForPlainAndPackedKeys(t *testing.T) {
	t.Parallel()
	for _, packed := range []string{`[]`, `[""]`} {
		s := newPackedShop(t)
		s.patch(`{"spec":{"packed":` + packed + `}}`)
		st := s.open()
		put(t, st, "tenants/old/limit", "many")
		s.patch(`{"spec":{"types":[{"key":"tenants/*/limit","type":"Integer","maximum":5},
			{"key":"*.json","type":"JSON","schema":{"properties":{"url":{"type":"string"}}}}]}}`)
		ctx := patient(t)

		put(t, st, "tenants/a/limit", "5")
		put(t, st, "app.json", `{"url": "a"}`)
		for refusal, err := range map[string]error{
			`"tenants/b/limit": invalid: spec.types allows only a decimal`: errOf(st.Put(ctx, "tenants/b/limit", []byte("x"))),
			`"tenants/a/limit": invalid: spec.types sets a maximum of 5`:   errOf(st.Increment(ctx, "tenants/a/limit", 1)),
			`"app.json": invalid: the value does not fit its schema in spec.types: at "/url", type`: st.Update(ctx, func(tx *store.Tx) error {
				return tx.Put("app.json", []byte(`{"url": 42}`))
			}),
		} {
			assert.ErrorIs(t, err, store.ErrInvalid)
			assert.ErrorContains(t, err, refusal)
		}
		assert.Equal(t, "many", value(t, st, "tenants/old/limit"), "a value that is older than its type can be read, to mend it")
	}
}

func TestReadOnlyHidesAnEarlierValueUntilThatIsDeleted(t *testing.T) {
	t.Parallel()
	for _, packed := range []string{`[]`, `[""]`} {
		s := newPackedShop(t)
		s.patch(`{"spec":{"packed":` + packed + `,"defaults":{"bin/run":"ours"}}}`)
		st := s.open()
		for _, key := range []string{"bin/run", "bin/other", "bin/kept"} {
			put(t, st, key, "theirs")
		}
		_, err := st.Put(patient(t), "bin/brief", nil, store.TTL(time.Millisecond))
		require.NoError(t, err)
		before := st.Snapshot()

		s.patch(`{"spec":{"types":[{"key":"bin/*","readOnly":true}]}}`)
		after, err := st.Refresh(patient(t))
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"bin/run": "ours"}, contents(after.List("bin/")))
		assert.Len(t, after.Diff(before, "bin/r"), 1, "watchers are told")

		s.patch(`{"spec":{"defaults":{"bin/run":"changed"}}}`)
		changed, err := st.Refresh(patient(t))
		require.NoError(t, err)
		assert.Len(t, changed.Diff(after, "bin/"), 1)

		require.NoError(t, st.Delete(patient(t), "bin/run"))
		require.NoError(t, st.Delete(patient(t), "bin/other"))
		s.patch(`{"spec":{"types":null}}`)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Equal(c, map[string]string{"bin/run": "changed", "bin/kept": "theirs"}, contents(all(t, st)))
		}, testenv.Patience, testenv.Poll)
	}
}
