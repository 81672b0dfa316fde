package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/sarif"
)

// withSARIF gives --sarif to a command that reports verdicts. The file is written however the command
// ends, so that an earlier run's is never taken for this one's.
func (a *app) withSARIF(command *cobra.Command) *cobra.Command {
	var file string
	command.Flags().StringVar(&file, "sarif", "", "also write the verdicts and findings to this `file` as SARIF; - prints only that")
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case !command.Flags().Changed("sarif"):
			return run(command, args)
		case file == "":
			return fault.Invalid.Errorf("--sarif needs a file, or -")
		case file == "-" && a.json:
			return fault.Invalid.Errorf("--json and --sarif - both want standard output; give --sarif a file")
		}
		a.silent = file == "-"
		err := run(command, args)
		images, failure := a.verdictsForSARIF(), err
		if len(images) > 0 {
			failure = nil
		}
		data, writeErr := sarif.Write(images, failure)
		if writeErr == nil {
			writeErr = a.writeOutput(file, data)
		}
		if writeErr != nil {
			return errors.Join(err, fmt.Errorf("--sarif: %w", writeErr))
		}
		return err
	}
	return command
}

func (a *app) verdictsForSARIF() (images []sarif.Image) {
	verdicts, judged := a.report.(*mirrorReport)
	if !judged {
		return nil
	}
	declared := a.project.Images()
	for _, r := range verdicts.Images {
		at := document.Start(r.Name)
		if i := slices.IndexFunc(declared, func(i project.Image) bool { return i.GoesBy(r.Name) }); i >= 0 {
			at = a.inCheckout(declared[i].Source.At)
		}
		images = append(images, sarif.Image{Name: r.Name, Digest: r.Digest, At: at, Judgement: r.Judgement})
	}
	return images
}

// inCheckout counts a path from here, as code scanning does. For a module from a repository it is the lock's.
func (a *app) inCheckout(at document.Position) document.Position {
	if _, err := os.Stat(project.Resolve(a.project.Folder, at.File)); err != nil {
		at = document.Start(project.LockFile)
	}
	if relative, err := filepath.Rel(project.FromHere("."), project.Resolve(a.project.Folder, at.File)); err == nil && filepath.IsLocal(relative) {
		at.File = filepath.ToSlash(relative)
	}
	return at
}
