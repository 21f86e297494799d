package importer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/jsonstream"
	"github.com/appstate-dev/appstate/internal/plugin/input"
)

// consulEntry is one key in the output of consul kv export.
type consulEntry struct {
	Key   string       `json:"key"`
	Flags uint64       `json:"flags"`
	Value format.Bytes `json:"value"`
	// Consul Enterprise adds these.
	Namespace string `json:"namespace"`
	Partition string `json:"partition"`
}

// ReadConsul reads the output of consul kv export.
func (im *Import) ReadConsul(path string) error {
	file, err := im.Input.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	r, values := jsonstream.NewReader(file, 2*input.MaxValueBytes), map[string]string{}
	if im.attributes == nil {
		im.attributes = map[string]exportfile.Attributes{}
	}
	var passedLimit error
	err = r.List(func() error {
		entry, err := jsonstream.Value[consulEntry](r)
		if err != nil || entry == nil {
			return cmp.Or(err, jsonstream.ErrShape)
		} else if err := format.CheckKey(entry.Key); err != nil {
			return fmt.Errorf("%.80q is not a key: %w", entry.Key, err)
		} else if _, twice := values[entry.Key]; twice {
			return fmt.Errorf("it has the key %q twice: export one namespace and partition at a time", entry.Key)
		}
		values[entry.Key], im.attributes[entry.Key] = string(entry.Value), exportfile.Attributes{Flags: entry.Flags}
		passedLimit = im.Input.Count(path, len(entry.Value))
		return passedLimit
	})
	if err == nil {
		err = r.End()
	}
	switch {
	case passedLimit != nil:
		return passedLimit
	case errors.Is(err, jsonstream.ErrShape):
		return fmt.Errorf("%s is not the output of `consul kv export`, which is a JSON list of keys", input.Describe(path))
	case err != nil:
		return fmt.Errorf("%s cannot be read as the output of `consul kv export`: %w", input.Describe(path), err)
	}
	return im.add(input.Describe(path), values)
}
