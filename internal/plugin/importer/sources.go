package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/plugin/envfile"
	"github.com/appstate-dev/appstate/internal/plugin/input"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
	"github.com/appstate-dev/appstate/internal/plugin/unshared"
)

// ErrUnnamedStdin means that standard input was given as a file, without a key.
var ErrUnnamedStdin = errors.New("standard input has no name: write --from-file KEY=-")

// UseExport takes a backup, which must be the only source.
func (im *Import) UseExport(file *exportfile.File) {
	// A backup may hold keys that only an outside writer could store, so they go unchecked.
	im.export, im.values, im.attributes = file, joinValues(file.Data, file.BinaryData), file.Attributes
}

// Bytes returns the length of the keys and values that have been read.
func (im *Import) Bytes() (sum int) {
	for key, value := range im.values {
		sum += len(key) + len(value)
	}
	return sum
}

func joinValues[B []byte | format.Bytes](text map[string]string, binary map[string]B) map[string]string {
	values := make(map[string]string, len(text)+len(binary))
	for key, value := range text {
		values[key] = value
	}
	for key, value := range binary {
		values[key] = string(value)
	}
	return values
}

func (im *Import) add(source string, values map[string]string) error {
	if im.values == nil {
		im.values = map[string]string{}
	}
	for key, value := range values {
		if err := format.CheckKey(key); err != nil {
			return fmt.Errorf("%s: %.80q is not a key: %w", source, key, err)
		}
		if _, twice := im.values[key]; twice {
			return fmt.Errorf("%s: another source has the key %q too: import one at a time, the later with --overwrite", source, key)
		}
		im.values[key] = value
	}
	return nil
}

// ReadFiles reads a file or a directory, given as [KEY=]PATH. Unlike kubectl, it takes
// a path that exists for a path even if it has a "=".
func (im *Import) ReadFiles(source string) error {
	info, err := os.Stat(source)
	if key, path, named := strings.Cut(source, "="); err != nil && named {
		return im.readFile(key, path)
	}
	switch {
	case source == input.Stdin:
		return ErrUnnamedStdin
	case err != nil:
		return err
	case !info.IsDir():
		return im.readFile(filepath.Base(source), source)
	}
	files, others, err := im.Input.List(source)
	if err != nil {
		return err
	}
	for _, path := range others {
		im.Report.Warnf("skipped %s, which is not a file", path)
	}
	for _, path := range files {
		if err := im.readFound(path); err != nil {
			return err
		}
	}
	return nil
}

// readFound reads a file of a directory, unless it is one to take only when it is named.
func (im *Import) readFound(path string) error {
	key := filepath.Base(path)
	value, err := im.Input.ReadValue(path)
	if err != nil {
		return err
	}
	if reason := unshared.Check(key, []byte(value)); reason != nil {
		im.Report.Warnf("held back %s, since %v: to import it, name it with --from-file", path, reason)
		im.heldBack = append(im.heldBack, key)
		return nil
	}
	return im.add(input.Describe(path), map[string]string{key: value})
}

func (im *Import) readFile(key, path string) error {
	value, err := im.Input.ReadValue(path)
	if err != nil {
		return err
	}
	return im.add(input.Describe(path), map[string]string{key: value})
}

// ReadEnvFile reads a file of KEY=VALUE lines, as kubectl does.
func (im *Import) ReadEnvFile(path string) error {
	return im.readVariables(path, func(content []byte) (*envfile.File, error) { return envfile.Parse(content, os.LookupEnv) })
}

// ReadDotenv reads one as Compose does.
func (im *Import) ReadDotenv(path string) error {
	return im.readVariables(path, func(content []byte) (*envfile.File, error) {
		return envfile.ParseDotenv(content, os.LookupEnv, im.values, input.MaxValueBytes)
	})
}

func (im *Import) readVariables(path string, parse func([]byte) (*envfile.File, error)) error {
	content, err := im.Input.Read(path, input.MaxEnvFileBytes)
	if err != nil {
		return err
	}
	file, err := parse(content)
	if err != nil {
		return fmt.Errorf("%s: %w", input.Describe(path), err)
	}
	for _, value := range file.Values {
		if err := im.Input.Count(path, len(value)); err != nil {
			return err
		}
	}
	if len(file.Values) == 0 {
		file.Warnings = append(file.Warnings, "there is no KEY=VALUE line")
	}
	for _, warning := range file.Warnings {
		im.Report.Warnf("%s: %s", input.Describe(path), warning)
	}
	return im.add(input.Describe(path), file.Values)
}

// ReadConfigMap reads the keys of a ConfigMap.
func (im *Import) ReadConfigMap(ctx context.Context, o *objects.Client, name string) (err error) {
	if im.configMap, err = o.Core.ConfigMaps(o.Namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("read ConfigMap %s/%s: %w", o.Namespace, name, err)
	}
	if im.Adopt {
		if err := im.checkAdoptable(); err != nil {
			return err
		}
	}
	return im.add("ConfigMap "+name, joinValues(im.configMap.Data, im.configMap.BinaryData))
}
