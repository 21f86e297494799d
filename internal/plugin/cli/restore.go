package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/internal/exportfile"
	"github.com/appstate-dev/appstate/internal/plugin/input"
)

// readExports passes on each export in the file of --from-export.
func (im *importRun) readExports(use func(f *exportfile.File, listed bool) error) error {
	file, err := im.input.Open(im.exportPath)
	if err != nil {
		return err
	}
	defer file.Close()
	var useErr error
	err = exportfile.ReadEach(file, func(f *exportfile.File, listed bool) error {
		useErr = use(f, listed)
		return useErr
	})
	if err != nil && useErr == nil {
		return fmt.Errorf("%s: %w", input.Describe(im.exportPath), err)
	}
	return err
}

// readExport takes a single export whatever its name, or else the one in a list that has the name.
func (im *importRun) readExport() error {
	found := false
	err := im.readExports(func(f *exportfile.File, listed bool) error {
		if !listed || f.Name == im.Name {
			im.UseExport(f)
			found = true
		}
		return nil
	})
	if err == nil && !found {
		return failf(exitNotFound, "%s has no AppState %s: leave out the name to restore all that it has", input.Describe(im.exportPath), im.Name)
	}
	return err
}

// restoreAll restores each export under its own name, and goes on after one that fails. It holds one
// at a time, so only a file that can be read twice is checked whole before that.
func (im *importRun) restoreAll(cmd *cobra.Command) error {
	named := func(f *exportfile.File, _ bool) error { return checkName(f.Name) }
	if info, err := os.Stat(im.exportPath); err == nil && info.Mode().IsRegular() {
		if err := im.readExports(named); err != nil {
			return err
		}
	}
	ctx, stop := interruptible(cmd.Context())
	defer stop()
	var total, failed, code int
	blank, timeout := im.Import, im.timeout
	err := im.readExports(func(f *exportfile.File, _ bool) error {
		im.Import, im.timeout, total = blank, timeout, total+1
		im.Name = f.Name
		im.UseExport(f)
		im.allowTimeFor(cmd, im.Bytes())
		if err := im.withTimeout(ctx, im.run); err != nil {
			failed, code = failed+1, cmp.Or(code, im.report(cmd, err))
		}
		return ctx.Err()
	})
	if err == nil && failed > 0 {
		return failf(code, "could not restore %d of %s", failed, count(total, "AppState"))
	} else if err == nil && total == 0 {
		im.notef("%s has no AppState.", input.Describe(im.exportPath))
	}
	return err
}
