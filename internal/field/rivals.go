package field

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/appstate-dev/appstate/internal/textfile"
)

// rivals is the ways in which one value can be read.
type rivals struct {
	readings []reading
	// remedy says how to pick one.
	remedy string
	// strict makes any reading's error count. Otherwise that only shows that the file is not meant for it.
	strict bool
}

type reading struct {
	name string
	*Document
}

// agreed returns the value on which all readings agree that have the field and can read it.
func (d *Document) agreed(pointer string) (_ []byte, found bool, err error) {
	var values []string
	readers := map[string][]string{}
	for _, r := range d.rivals.readings {
		value, found, getErr := r.Get(pointer)
		if getErr != nil && (d.rivals.strict || errors.As(getErr, new(textfile.NotUTF8))) {
			return nil, false, getErr
		}
		if d.steps, err = d.steps+r.Steps(), cmp.Or(err, getErr); found {
			if readers[string(value)] == nil {
				values = append(values, string(value))
			}
			readers[string(value)] = append(readers[string(value)], r.name)
		}
	}
	switch len(values) {
	case 0:
		return nil, false, err
	case 1:
		return []byte(values[0]), true, nil
	}
	const most = 5
	var shown []string
	for _, value := range values[:min(len(values), most)] {
		shown = append(shown, fmt.Sprintf("%.60q in %s", value, strings.Join(readers[value][:min(len(readers[value]), most)], ", ")))
	}
	return nil, false, fmt.Errorf("it is %s: %s", strings.Join(shown, "; "), d.rivals.remedy)
}
