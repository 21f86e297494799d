package store_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/client/store/storetest"
)

type line struct {
	ID int `json:"id"`
	N  int `json:"n,omitempty"`
}

// cart is an older replica's type.
type cart struct {
	Count int             `json:"count,omitempty"`
	Last  *line           `json:"last,omitempty"`
	Lines []line          `json:"lines,omitempty"`
	Saved map[string]line `json:"saved,omitempty"`
}

func TestAnOlderTypeKeepsTheMembersThatItLacks(t *testing.T) {
	t.Parallel()
	const lines = `{"lines":[{"id":1,"x":1},{"id":2,"x":2}]}`
	for name, c := range map[string]struct {
		stored string
		change func(*cart)
		want   string
	}{
		"at the top":             {`{ "count": 1, "id": 12345678901234567890, "x": null }`, func(c *cart) { c.Count++ }, `{"count":2,"id":12345678901234567890,"x":null}`},
		"beside a cleared field": {`{"count":1,"x":1}`, func(c *cart) { c.Count = 0 }, `{"x":1}`},
		"with another case":      {`{"COUNT":0,"Last":{"ID":1,"x":1}}`, func(c *cart) { c.Count, c.Last.ID = 1, 2 }, `{"count":1,"last":{"id":2,"x":1}}`},
		"not in a removed field": {`{"last":{"id":1,"x":1}}`, func(c *cart) { c.Last = nil }, `{}`},
		"in a map": {`{"saved":{"a":{"id":1,"x":1},"b":{"id":2,"x":2}}}`, func(c *cart) { delete(c.Saved, "b"); c.Saved["A"] = line{ID: 3} },
			`{"saved":{"A":{"id":3},"a":{"id":1,"x":1}}}`},
		"in an edited element": {lines, func(c *cart) { c.Lines = []line{{ID: 1}, {ID: 2, N: 5}, {ID: 6}} }, `{"lines":[{"id":1,"x":1},{"id":2,"n":5,"x":2},{"id":6}]}`},
		"in a moved element":   {lines, func(c *cart) { c.Lines = append(c.Lines[1:], line{ID: 3}) }, `{"lines":[{"id":2,"x":2},{"id":3}]}`},
		"not in a replacement": {lines, func(c *cart) { c.Lines[1] = line{ID: 5} }, `{"lines":[{"id":1,"x":1},{"id":5}]}`},
		"not in the successor of a removed element": {`{"lines":[{"id":1,"n":1,"x":1},{"id":2}]}`, func(c *cart) { c.Lines = []line{{ID: 2, N: 1}} },
			`{"lines":[{"id":2,"n":1}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			st, key := storetest.New(t), store.JSONKey[cart]("cart")
			for way, write := range map[string]func() error{
				"Update": func() error {
					return errOf(key.Update(t.Context(), st, func(v cart) (cart, error) { c.change(&v); return v, nil }))
				},
				"Write": func() error {
					return st.Update(t.Context(), func(tx *store.Tx) error {
						v, err := key.Read(tx)
						c.change(&v)
						return errors.Join(err, key.Write(tx, v))
					})
				},
				"Put with a version": func() error {
					v, version, err := key.Get(t.Context(), st)
					c.change(&v)
					return errors.Join(err, errOf(key.Put(t.Context(), st, v, store.IfVersion(version))))
				},
			} {
				put(t, st, "cart", c.stored)
				require.NoError(t, write())
				assert.Equal(t, c.want, value(t, st, "cart"), way)
			}
			require.NoError(t, errOf(key.Put(t.Context(), st, cart{})))
			assert.Equal(t, `{}`, value(t, st, "cart"), "a plain put replaces all")
		})
	}
}

// renamed prefers a field's earlier name, which it never writes.
type renamed struct{ New int }

func (r *renamed) UnmarshalJSON(text []byte) error {
	var both struct{ Old, New int }
	err := json.Unmarshal(text, &both)
	r.New = cmp.Or(both.Old, both.New)
	return err
}

func TestAKeptMemberNeverUndoesAWrite(t *testing.T) {
	t.Parallel()
	st, key := storetest.New(t), store.JSONKey[renamed]("k")
	put(t, st, "k", `{"Old":1}`)
	require.NoError(t, errOf(key.Update(t.Context(), st, func(r renamed) (renamed, error) { return renamed{r.New + 1}, nil })))
	assert.Equal(t, `{"New":2}`, value(t, st, "k"))
}
