package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
)

func (a *app) scanCommand() *cobra.Command {
	var flags project.GateFlags
	var platforms []string
	command := &cobra.Command{
		Use:     "scan REF",
		Short:   "Judge one image, with or without a project, and list all its findings",
		Long:    "Judge one image and list all its findings. REF is one of the project's images or any\nreference. Without a project the gate's defaults apply. Nothing is promoted.",
		Example: "  outfit scan nginx:1.27\n  outfit scan archive:app.tar --advisories ./advisories",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.scan(command.Context(), args[0], flags, platforms)
		},
	}
	command.Flags().StringVar(&flags.Scanner, "scanner", "", "use this `scanner` in place of gate.scanner")
	command.Flags().StringArrayVar(&flags.Advisories, "advisories", nil, "use this `source` (a folder, zip or URL) in place of gate.advisories; may be repeated")
	command.Flags().StringSliceVar(&platforms, "platform", nil, "judge only this `platform`, such as linux/arm64; may be repeated")
	return a.withSARIF(command)
}

func (a *app) scan(ctx context.Context, written string, flags project.GateFlags, platforms []string) error {
	a.platformsNamed = len(platforms) > 0
	named := make([]oci.Platform, len(platforms))
	for i, platform := range platforms {
		if err := named[i].UnmarshalText([]byte(platform)); err != nil {
			return fault.Invalid.Errorf("--platform: %w", err)
		}
	}
	p, err := a.openIfAny(ctx, a.withModules, flags)
	if err != nil {
		return err
	}
	subject, err := gate.FindSubject(ctx, a.pinner(), written)
	if err != nil {
		return err
	}
	result, err := a.gate.Scan(ctx, subject, a.gate.PlatformsOf(p), named)
	if err != nil {
		return err
	}
	results := []gate.Result{result}
	a.report = &mirrorReport{Images: results}
	a.print(a.verdictText(result, true))
	a.warnOf(results)
	return gate.Refusal(results)
}
