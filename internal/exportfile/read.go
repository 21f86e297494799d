package exportfile

import (
	"encoding/json"
	"errors"
	"fmt"

	strictjson "sigs.k8s.io/json"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/jsonstream"
)

// These are above what any AppState holds, so that a file which passes one is refused there and then.
const (
	maxKeys  = v1alpha1.MaxPackedKeys + v1alpha1.MaxKeys
	maxBytes = v1alpha1.MaxPackedBytes + 2*v1alpha1.MaxObjectBytes
	// maxValueText allows for the escapes in the largest value, and maxOtherText is for all members but the keys.
	maxValueText = 3*v1alpha1.MaxPackedWriteBytes + 1<<10
	maxOtherText = 8 << 20
)

var errNoExport = errors.New("this is not the output of `kubectl appstate export`, which is JSON with \"format\": \"" + formatName + `"`)

func newReader(stream *jsonstream.Reader) *reader {
	return &reader{Reader: stream, others: map[string]json.RawMessage{}, seen: map[string]bool{}}
}

// whole reads a file that is one object.
func (r *reader) whole(member func(name string) error) error {
	if err := r.Object(member); err != nil {
		return err
	}
	return r.End()
}

// result returns the export, given the error of reading its members.
func (r *reader) result(err error) (*File, error) {
	if errors.Is(err, jsonstream.ErrEmpty) {
		return nil, err
	} else if headerErr := r.checkHeader(err == nil); headerErr != nil {
		return nil, headerErr // what is wrong with the header explains the rest
	} else if err == nil {
		err = r.finish()
	}
	if err != nil {
		return nil, fmt.Errorf("the export is damaged: %w", err)
	}
	return &r.file, nil
}

type reader struct {
	*jsonstream.Reader
	file File
	seen map[string]bool
	// others has the members that do not grow with the number of keys.
	others                  map[string]json.RawMessage
	keys, bytes, otherBytes int
}

func (r *reader) member(name string) error {
	if r.seen[name] {
		return fmt.Errorf("duplicate field %.100q", name)
	}
	switch r.seen[name] = true; name {
	case "data":
		return readMembers(r, name, &r.file.Data, r.count)
	case "binaryData":
		return readMembers(r, name, &r.file.BinaryData, func(key string, value format.Bytes) error { return r.count(key, string(value)) })
	case "attributes":
		return readMembers(r, name, &r.file.Attributes, func(key string, _ Attributes) error {
			if r.otherBytes += max(len(key)-v1alpha1.MaxKeyBytes, 0); len(r.file.Attributes) >= maxKeys || r.otherBytes > maxOtherText {
				return errors.New("it has more attributes than an AppState has keys")
			}
			return nil
		})
	}
	value, err := jsonstream.Value[json.RawMessage](r.Reader)
	switch {
	case err != nil:
		return err
	case value == nil:
		return fmt.Errorf("%.100q is null", name)
	}
	if r.others[name], r.otherBytes = *value, r.otherBytes+len(name)+len(*value)+100; r.otherBytes > maxOtherText {
		return fmt.Errorf("it has over %d MiB beside its keys", maxOtherText>>20)
	}
	return nil
}

func readMembers[V any](r *reader, name string, into *map[string]V, count func(key string, value V) error) error {
	err := r.Object(func(key string) error {
		value, err := jsonstream.Value[V](r.Reader)
		switch _, twice := (*into)[key]; {
		case err != nil:
			return err
		case value == nil:
			return fmt.Errorf("the value of %.100q is null", key)
		case twice:
			return fmt.Errorf("duplicate field %.100q", name+"."+key)
		}
		err = count(key, *value)
		put(into, key, *value)
		return err
	})
	if errors.Is(err, jsonstream.ErrShape) {
		return fmt.Errorf("%q is null, or no object", name)
	}
	return err
}

func (r *reader) count(key, value string) error {
	switch r.keys, r.bytes = r.keys+1, r.bytes+len(key)+len(value); {
	case r.keys > maxKeys:
		return fmt.Errorf("it has more than the %d keys that an AppState holds", maxKeys)
	case r.bytes > maxBytes:
		return fmt.Errorf("its keys and values pass the %d MiB that an AppState holds", v1alpha1.MaxPackedBytes>>20)
	}
	return nil
}

// checkHeader judges the members that have been read. Unless the file is whole, the others may be sound.
func (r *reader) checkHeader(whole bool) error {
	name, version := r.others["format"], r.others["version"]
	switch {
	case len(r.seen) == 0, (whole || name != nil) && (json.Unmarshal(name, &r.file.Format) != nil || r.file.Format != formatName):
		return errNoExport
	case !whole && version == nil:
	case json.Unmarshal(version, &r.file.Version) != nil || r.file.Version < firstVersion:
		return errors.New(`the export is damaged: "version" is not a positive integer`)
	case r.file.Version > latestVersion:
		return fmt.Errorf("the export has version %d, and this program reads up to %d: use a newer one", r.file.Version, latestVersion)
	}
	return nil
}

func (r *reader) finish() error {
	text, err := jsonstream.Encode(r.others, "")
	if err != nil {
		return err
	}
	f := &r.file
	if problems, err := strictjson.UnmarshalStrict(text, f); err != nil || problems != nil {
		return errors.Join(append(problems, err)...)
	}
	f.WritersKnewFolders = f.Annotations[format.FoldersAnnotation] == "0"
	delete(f.Annotations, format.FoldersAnnotation)
	return f.check()
}
