package envfile

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/sirupsen/logrus"

	"github.com/appstate-dev/appstate/internal/textfile"
)

// ParseDotenv reads a file as Docker Compose does. A variable's value comes from lookup, or else from
// the file, or else from earlier files. A warning names each variable that lookup had, or that no one
// had. ParseDotenv fails once the values that it has filled in pass a limit in bytes.
func ParseDotenv(content []byte, lookup func(key string) (string, bool), earlier map[string]string, limit int) (*File, error) {
	text, err := textfile.Decode(content)
	if err != nil {
		return nil, err
	}
	logrus.SetOutput(io.Discard) // the library would log what the warnings say
	file, taken, unset, filled := &File{Values: map[string]string{}}, map[string]bool{}, map[string]bool{}, 0
	resolve := func(name string) (string, bool) {
		value, inEnvironment := lookup(name)
		own, inFile := file.Values[name]
		if !inFile {
			own, inFile = earlier[name]
		}
		if inEnvironment {
			taken[name] = true
		} else if value = own; !inFile {
			unset[name] = true
		}
		if filled += len(value); filled > limit {
			return "", true
		}
		return value, inEnvironment || inFile
	}
	// The library would keep a CR within quotes.
	source := strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) + "\n")
	if err := dotenv.ParseWithFormat(source, "it as Compose does", file.Values, resolve, dotenv.DotEnv); err != nil {
		return nil, fmt.Errorf("%.300s", strings.TrimSpace(err.Error()))
	} else if filled > limit {
		return nil, fmt.Errorf("its variables fill in more than %d MiB", limit>>20)
	}
	for _, name := range slices.Sorted(maps.Keys(taken)) {
		file.Warnings = append(file.Warnings, fmt.Sprintf("%.80s comes from your environment, as with Compose", name))
	}
	for _, name := range slices.Sorted(maps.Keys(unset)) {
		file.Warnings = append(file.Warnings, fmt.Sprintf("%.80s is set neither on an earlier line nor in your environment", name))
	}
	return file, nil
}
