// Command api guards the CRDs' schemas. Run from the top of the checkout, it fails if a line of
// hack/api/promised no longer holds. Otherwise it adds what is new to those files.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const promisedDir = "hack/api/promised"

// kinds are the custom resources, each with the name of its file in promisedDir.
var kinds = []struct{ plural, promised string }{
	{"appstates", "crd"},
	{"appstatesegments", "crd-segments"},
	{"appstateheartbeats", "crd-heartbeats"},
	{"appstateproposals", "crd-proposals"},
}

// surface is the schemas: by file name, one fact a line.
type surface map[string][]string

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func run() error {
	present := surface{}
	for _, kind := range kinds {
		crd, err := readCRD("config/crd/appstate.dev_" + kind.plural + ".yaml")
		if err != nil {
			return err
		}
		present[kind.promised] = crdFacts(crd)
	}
	promised, err := readSurface(promisedDir)
	if err != nil {
		return err
	}
	if broken := promised.missingFrom(present); broken != nil {
		return fmt.Errorf("released programs or stored objects rely on what has changed or gone:\n%s\n"+
			"If the change only allows more, remove those lines from %s and run make generate", strings.Join(broken, "\n"), promisedDir)
	}

	for name, facts := range present {
		slices.Sort(facts)
		err = errors.Join(err, os.WriteFile(filepath.Join(promisedDir, name+".txt"), []byte(strings.Join(facts, "\n")+"\n"), 0o644))
	}
	return err
}

func readSurface(dir string) (surface, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s := surface{}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		s[strings.TrimSuffix(file.Name(), ".txt")] = strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
	return s, nil
}

func (s surface) missingFrom(present surface) (missing []string) {
	for name, facts := range s {
		for _, fact := range facts {
			if !slices.Contains(present[name], fact) {
				missing = append(missing, name+": "+fact)
			}
		}
	}
	slices.Sort(missing)
	return missing
}
