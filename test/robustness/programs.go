//go:build robustness

package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/appstate-dev/appstate/internal/testing/testenv"
	"github.com/appstate-dev/appstate/test/robustness/mutant"
)

// buildClient builds the client program, with a mutation unless that is nil.
func (t *test) buildClient(ctx context.Context, m *mutant.Mutant) (string, error) {
	return t.build(ctx, t.root, m)
}

// buildWithWrongClock builds it with a changed standard library, which compiles every package anew.
func (t *test) buildWithWrongClock(ctx context.Context) (string, error) {
	goroot, err := testenv.Output(ctx, t.root, "go", "env", "GOROOT")
	if err != nil {
		return "", err
	}
	return t.build(ctx, strings.TrimSpace(goroot), &mutant.NoTrueClock)
}

// build builds the client program. The mutant's file is under mutated.
func (t *test) build(ctx context.Context, mutated string, m *mutant.Mutant) (string, error) {
	dir, err := os.MkdirTemp(t.scratch, "client-")
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, "client")
	command := []string{"go", "build", "-tags=robustness", "-buildvcs=false", "-ldflags=-w", "-o", program}
	if m != nil {
		overlay, err := m.Overlay(mutated, dir)
		if err != nil {
			return "", err
		}
		command = append(command, "-overlay", overlay)
	}
	_, err = testenv.Output(ctx, t.root, append(command, "./test/robustness/client")...)
	return program, err
}
