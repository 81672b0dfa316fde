package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/docker/go-units"
	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/bundle"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project"
)

type exportReport struct {
	bundle.Summary
	File string `json:"file"`
	Size int64  `json:"size"`
	// LeftOut are the paths that ignore files kept out.
	LeftOut []string `json:"left_out"`
	mirrorReport
}

type importReport struct {
	bundle.Imported
	mirrorReport
}

func (a *app) bundleCommand() *cobra.Command {
	command := group("bundle", "Take all that a project needs to a disconnected site, in one file")
	var since, expected string
	export := &cobra.Command{
		Use:     "export FILE",
		Short:   "Lock and mirror the project, and write its files, modules, images, advisories and lock",
		Example: "  outfit bundle export march.bundle\n  outfit bundle export april.bundle --since march.bundle",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.exportBundle(command.Context(), project.FromHere(args[0]), project.FromHere(since))
		},
	}
	export.Flags().StringVar(&since, "since", "", "leave out what this earlier `bundle` has")
	receive := &cobra.Command{
		Use:     "import FILE",
		Short:   "Verify a bundle, take its content and lock, and judge its images here",
		Example: "  outfit bundle import shop.bundle -C shop\n  outfit apply --offline -C shop",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("digest") && digest.Digest(expected).Validate() != nil {
				return fault.Invalid.Errorf("--digest takes the one that export printed, and %q is not a digest", expected)
			}
			return a.importBundle(command.Context(), project.FromHere(args[0]), digest.Digest(expected))
		},
	}
	receive.Flags().StringVar(&expected, "digest", "", "exit 3 unless the bundle has this `digest`, which export printed")
	command.AddCommand(export, receive)
	return command
}

func (a *app) exportBundle(ctx context.Context, file, since string) error {
	p, err := a.open(ctx)
	if err != nil {
		return err
	}
	export, err := bundle.NewExport(ctx, p, a.gate, file, since)
	if err != nil {
		return err
	}
	var results []gate.Result
	summary, err := export.Run(ctx, func(verdicts []gate.Result) {
		results = verdicts
		a.showMirrored(verdicts)
	})
	if err != nil {
		return err
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	for _, name := range export.LeftOut() {
		a.progress.Note("left out " + name)
	}
	a.report = &exportReport{summary, file, info.Size(), export.LeftOut(), mirrorReport{Images: results}}
	a.printf("Wrote %s (%s) for %s.\n", file, units.HumanSize(float64(info.Size())), bundleText(summary, len(results)))
	a.printf("Its digest is %s\n", summary.Digest)
	return nil
}

func bundleText(s bundle.Summary, images int) string {
	return fmt.Sprintf("%s, %s and %s of advisories",
		text.Count(len(s.Modules), "module"), text.Count(images, "image"), text.Count(len(s.Advisories), "source"))
}

func (a *app) importBundle(ctx context.Context, file string, expected digest.Digest) error {
	options := gate.Options{Locked: a.locked, Progress: a.progress, Now: time.Now}
	imported, err := bundle.Import(ctx, a.folder, file, expected, options)
	if err != nil {
		return err
	}
	a.showImported(imported)
	admission, err := imported.Admit(ctx, a.folder, options)
	a.project = admission.Project
	a.report = &importReport{imported, mirrorReport{Images: orEmpty(admission.Images)}}
	a.showVerdicts(admission.Images)
	for _, warning := range admission.Warnings {
		a.progress.Warn(warning)
	}
	if err != nil {
		a.progress.Note("the bundle is imported, but the project can't be applied from it as it stands")
	}
	return err
}

func (a *app) showImported(imported bundle.Imported) {
	for _, change := range imported.Changes {
		a.progress.Note("lock: " + change.String())
	}
	if len(imported.Written) > 0 {
		a.progress.Note("wrote " + text.Some(imported.Written))
	}
	if len(imported.Removed) > 0 {
		a.progress.Note("removed " + text.Some(imported.Removed))
	}
	if len(imported.Kept) > 0 {
		a.progress.Warn(fmt.Sprintf("these differ from the bundle's, and stay as they are: %s; "+
			"to take the bundle's, move them away and import again, from the last whole bundle on", text.Some(imported.Kept)))
	}
	a.printf("Imported %s, exported %s.\n", imported.Digest, imported.Exported.Format(time.RFC3339))
}
