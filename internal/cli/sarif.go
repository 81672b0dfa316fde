package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/gate/sarif"
	"github.com/outfit/outfit/internal/project"
)

// withSARIF gives --sarif to a command that reports verdicts. The file is written even if the command
// fails, so that an earlier run's is never taken for this one's.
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
		data, writeErr := sarif.Write(a.verdictsForSARIF(err))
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

// verdictsForSARIF returns the command's verdicts, and a further one for an error that they don't explain.
func (a *app) verdictsForSARIF(err error) (images []sarif.Image) {
	var results []gate.Result
	var declared []project.Image
	if verdicts, judged := a.report.(*mirrorReport); judged {
		results = verdicts.Images
		declared = a.project.Images()
	}
	for _, r := range results {
		at := yamldoc.Start(r.Name)
		if i := slices.IndexFunc(declared, func(i project.Image) bool { return i.GoesBy(r.Name) }); i >= 0 {
			at = a.inCheckout(declared[i].Source.At)
		}
		images = append(images, sarif.Image{Name: r.Name, Digest: r.Digest, At: at, Judgement: r.Judgement})
	}
	if refusal := gate.Refusal(results); err != nil && (refusal == nil || refusal.Error() != err.Error()) {
		var faults yamldoc.Faults
		at := yamldoc.Start(project.File)
		faults.Absorb(err)
		if len(faults) > 0 {
			at = faults[0].Position
		}
		images = append(images, sarif.Image{Name: "the command", At: a.inCheckout(at), Judgement: policy.Failure(err)})
	}
	return images
}

// inCheckout makes a position relative to the working directory, as code scanning expects.
// A module from a repository has no file there, so its position is the lock's.
func (a *app) inCheckout(at yamldoc.Position) yamldoc.Position {
	folder := project.FromHere(a.folder)
	if _, err := os.Stat(project.Resolve(folder, at.File)); err != nil && at.File != project.File {
		at = yamldoc.Start(project.LockFile)
	}
	if relative, err := filepath.Rel(project.FromHere("."), project.Resolve(folder, at.File)); err == nil {
		at.File = filepath.ToSlash(relative)
	}
	return at
}
