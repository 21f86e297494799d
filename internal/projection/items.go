package projection

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/field"
)

// maxFieldSourceBytes bounds a value that a field is read from. Only a packed one can be larger.
const maxFieldSourceBytes = 2 << 20

// addItems adds the entries that a projection lists in items.
func (r *Renderer) addItems(ctx context.Context, c *Content, items []v1alpha1.ProjectionItem) (err error) {
	// In this order each value is fetched once, and only one is held.
	items = slices.SortedStableFunc(slices.Values(items), func(a, b v1alpha1.ProjectionItem) int { return cmp.Compare(a.Key, b.Key) })
	var from *origin
	for _, item := range items {
		if item.Prefix != "" {
			if err := r.addPrefix(ctx, c, item); err != nil {
				return err
			}
			continue
		}
		if from == nil || from.key != item.Key {
			if from, err = r.originOf(ctx, item); err != nil {
				return err
			}
		}
		if item.Source == v1alpha1.ItemSourceLeader {
			c.LeaderKeys = append(c.LeaderKeys, item.As)
		}
		switch result, err := r.read(ctx, from, item); {
		case err != nil:
			return err
		case result.err != nil:
			return Problemf(v1alpha1.ReasonInvalidValue, "item %q cannot read %.100q from %s: %v", item.As, item.Field, from.name, result.err)
		case result.found:
			if err := c.add(item.As, item.Key, result.value); err != nil {
				return err
			}
		case item.Required && from.exists:
			return Problemf(v1alpha1.ReasonRequiredMissing, "item %q is required, but %s", item.As, from.lacks(item))
		case item.Required:
			return Problemf(v1alpha1.ReasonRequiredMissing, "item %q is required, but %s is absent", item.As, from.name)
		case from.exists && (item.Source != v1alpha1.ItemSourceLeader || !leaderField.MatchString(item.Field)):
			c.missing = append(c.missing, fmt.Sprintf("item %.100q, since %s", item.As, from.lacks(item)))
		}
	}
	return nil
}

// leaderField matches the fields that come and go with a leader, whose absence is no mistake.
var leaderField = regexp.MustCompile(`^/(holder|leaseDurationMillis|addresses(/[^/]*)?)$`)

// origin is the value that some items are taken from.
type origin struct {
	key, name string
	value     []byte
	exists    bool
	// sum is the digest of value, once a field has been read.
	sum *digest
}

func (o *origin) lacks(item v1alpha1.ProjectionItem) string {
	if item.Document != nil {
		return fmt.Sprintf("%s has no field %.100q in document %d", o.name, item.Field, *item.Document)
	}
	return fmt.Sprintf("%s has no field %.100q", o.name, item.Field)
}

func (r *Renderer) originOf(ctx context.Context, item v1alpha1.ProjectionItem) (*origin, error) {
	if item.Source != v1alpha1.ItemSourceLeader {
		value, exists, err := r.value(ctx, item.Key)
		return &origin{key: item.Key, name: fmt.Sprintf("key %.100q", item.Key), value: value, exists: exists}, err
	}
	leader := r.source.Leader()
	from := &origin{name: "the leader record", exists: leader != nil}
	if from.exists {
		// The nonce completes the fence, which is for the leader alone to hold.
		record := *leader
		record.Nonce, record.Guard, record.Patches = "", "", 0
		from.value, _ = json.Marshal(record) // strings and numbers always encode
	}
	return from, nil
}

func (r *Renderer) read(ctx context.Context, from *origin, item v1alpha1.ProjectionItem) (fieldResult, error) {
	if !from.exists || item.Field == "" {
		return fieldResult{value: from.value, found: from.exists}, nil
	}
	if len(from.value) > maxFieldSourceBytes {
		return fieldResult{err: fmt.Errorf("it is over %d MiB: give the field a key of its own", maxFieldSourceBytes>>20)}, nil
	}
	if from.sum == nil {
		from.sum = new(sha256.Sum256(from.value))
	}
	return r.fields.read(ctx, from.value, fieldID{documentID{*from.sum, field.SyntaxOf(item)}, item.Field})
}
