package projection

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// addPrefix stores the keys under an item's prefix as one JSON object.
func (r *Renderer) addPrefix(ctx context.Context, c *Content, item v1alpha1.ProjectionItem) error {
	listed, err := r.globs.list(ctx, scope{item.Prefix, math.MaxInt})
	if err != nil {
		return err
	}
	members, size := map[string]json.RawMessage{}, c.size
	for _, key := range listed.keys {
		if strings.HasPrefix(key, v1alpha1.ReservedPrefix) && !strings.HasPrefix(item.Prefix, v1alpha1.ReservedPrefix) {
			continue
		}
		name := strings.TrimPrefix(key, item.Prefix)
		if members[name], err = r.member(ctx, key, item); err != nil {
			return err
		} else if size += len(name) + len(members[name]) + len(`"":,`); size > maxBytes {
			return tooLarge(item.As)
		}
	}
	if len(members) == 0 && item.Required {
		return Problemf(v1alpha1.ReasonRequiredMissing, "item %q is required, but no key starts with %.100q", item.As, item.Prefix)
	}
	return c.add(item.As, item.Prefix, encode(members))
}

// member returns a key's value as JSON.
func (r *Renderer) member(ctx context.Context, key string, item v1alpha1.ProjectionItem) (json.RawMessage, error) {
	value, _, err := r.source.Value(ctx, key)
	if err == nil {
		err = r.meter.spend(ctx, costOfAnOutputKey)
	}
	if err != nil {
		return nil, err
	}
	if encoded, err := r.typed(ctx, key, value); encoded != nil || err != nil {
		return encoded, err
	} else if !utf8.Valid(value) {
		return nil, Problemf(v1alpha1.ReasonInvalidValue, "item %q cannot hold key %.100q, whose value is not UTF-8 text", item.As, key)
	}
	return encode(string(value)), nil
}

// encode returns compact JSON in which "<" stays "<".
func encode[T string | map[string]json.RawMessage](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings and valid JSON always encode
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
