package exportfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/appstate-dev/appstate/internal/jsonstream"
)

// A list has the exports of several AppStates as its items.
const (
	listFormat  = `"appstate.dev/export-list"`
	listVersion = "1"
)

// WriteList writes the exports that next returns until that is nil, and holds one at a time. After
// an error the list is left open, so that it cannot pass for whole.
func WriteList(out io.Writer, next func() (*File, error)) error {
	_, err := fmt.Fprintf(out, `{"format": %s, "version": %s, "items": [`+"\n", listFormat, listVersion)
	for separator := ""; err == nil; separator = ",\n" {
		var file *File
		if file, err = next(); err == nil && file == nil {
			_, err = io.WriteString(out, "]}\n")
			return err
		} else if err == nil {
			_, err = io.WriteString(out, separator)
			err = cmp.Or(err, file.Write(out))
		}
	}
	return err
}

// ReadEach reads one export or a list of them, and calls use with each export as soon as it is read. listed
// is true for an item of a list. ReadEach refuses a file with anything that it would otherwise have to drop.
func ReadEach(file io.Reader, use func(f *File, listed bool) error) error {
	r, hasItems := newReader(jsonstream.NewReader(file, maxValueText)), false
	isList := func() bool { return string(r.others["format"]) == listFormat }
	checkVersion := func() error {
		if version := r.others["version"]; version != nil && string(version) != listVersion {
			return fmt.Errorf("the list has version %.20s, and this program reads only %s: use a newer one", version, listVersion)
		}
		return nil
	}
	var itemErr error
	err := r.whole(func(name string) error {
		if name != "items" || !isList() || hasItems {
			return r.member(name)
		} else if hasItems, itemErr = true, checkVersion(); itemErr != nil {
			return itemErr
		}
		return r.List(func() error {
			item := newReader(r.Reader)
			var f *File
			if f, itemErr = item.result(item.Object(item.member)); itemErr == nil {
				itemErr = use(f, true)
			}
			return itemErr
		})
	})
	switch {
	case !isList():
		f, err := r.result(err)
		if err != nil {
			return err
		}
		return use(f, false)
	case itemErr != nil:
		return itemErr
	case err != nil:
		return fmt.Errorf("the export is damaged: %w", err)
	case !hasItems || !r.seen["version"] || len(r.seen) != 2:
		return errors.New(`the export is damaged: a list has "format", "version" and "items", and nothing else`)
	}
	return checkVersion()
}
