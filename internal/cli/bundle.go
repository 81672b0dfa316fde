package cli

import (
	"cmp"
	"context"
	"errors"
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
	pins, results, err := a.mirrorImages(ctx, p.Images(), nil) // the other site's nodes may be of any platform
	if err != nil {
		return err
	}
	summary, err := export.Write(ctx, pins.Lock, results)
	if err != nil {
		return err
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	a.report = &exportReport{summary, file, info.Size(), mirrorReport{Images: results}}
	a.printf("Wrote %s (%s) for %s.\nIts digest is %s\n", file, units.HumanSize(float64(info.Size())), bundleText(summary, len(results)), summary.Digest)
	return nil
}

func bundleText(s bundle.Summary, images int) string {
	return fmt.Sprintf("%s, %s and %s of advisories", text.Count(len(s.Modules), "module"), text.Count(images, "image"), text.Count(len(s.Advisories), "source"))
}

func (a *app) importBundle(ctx context.Context, file string, expected digest.Digest) error {
	imported, err := bundle.Import(ctx, a.folder, file, expected, gate.Options{Locked: a.locked, Progress: a.progress, Now: time.Now})
	if err != nil {
		return err
	}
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
		a.progress.Warn(fmt.Sprintf("these differ from the bundle's, and stay as they are: %s; to take the bundle's, move them away and import again, from the last whole bundle on",
			text.Some(imported.Kept)))
	}
	a.printf("Imported %s, exported %s.\n", imported.Digest, imported.Exported.Format(time.RFC3339))
	report := &importReport{imported, mirrorReport{Images: []gate.Result{}}}
	defer func() { a.report = report }()

	// The other site's verdicts are no evidence here.
	a.offline, a.locked = true, true
	p, err := a.open(ctx)
	if errors.Is(err, project.ErrNone) {
		a.progress.Warn(fmt.Sprintf("the bundle has no %s; put the project's here, and run `outfit apply --offline`", project.File))
		return nil
	}
	if err == nil {
		var results []gate.Result
		_, results, err = a.mirrorImages(ctx, p.Images(), a.gate.PlatformsOf(p))
		report.Images, err = append(report.Images, results...), cmp.Or(err, gate.Refusal(results))
		for _, departure := range imported.Departures(p, results) {
			a.progress.Warn(departure)
		}
	}
	if err != nil {
		a.progress.Note("the bundle is imported, but the project can't be applied from it as it stands")
	}
	return err
}
