package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project"
)

func (a *app) scanCommand() *cobra.Command {
	var flags project.GateFlags
	command := &cobra.Command{
		Use:     "scan REF",
		Short:   "Judge one image, with or without a project, and list all its findings",
		Long:    "Judge one image and list all its findings. REF is one of the project's images or any\nreference. Without a project the gate's defaults apply. Nothing is promoted.",
		Example: "  outfit scan nginx:1.27\n  outfit scan archive:app.tar --advisories ./advisories",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return a.scan(command.Context(), args[0], flags) },
	}
	command.Flags().StringVar(&flags.Scanner, "scanner", "", "use this `scanner` in place of gate.scanner")
	command.Flags().StringArrayVar(&flags.Advisories, "advisories", nil, "use this `source` (a folder, zip or URL) in place of gate.advisories; may be repeated")
	return a.withSARIF(command)
}

func (a *app) scan(ctx context.Context, subject string, flags project.GateFlags) error {
	if _, err := a.openIfAny(ctx, a.withModules, flags); err != nil {
		return err
	}
	result, err := a.gate.Scan(ctx, subject)
	if err != nil {
		return err
	}
	results := []gate.Result{result}
	a.report = &mirrorReport{Images: results}
	a.print(a.verdictText(result, true))
	a.warnOf(results)
	return gate.Refusal(results)
}
