package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/spec"
)

// gateFlags stand in for the gate's keys, where there is no project or for one scan.
type gateFlags struct {
	scanner    string
	advisories []string
}

func (a *app) scanCommand() *cobra.Command {
	var flags gateFlags
	command := &cobra.Command{
		Use:     "scan REF",
		Short:   "Judge one image, with or without a project, and list all its findings",
		Long:    "Judge one image and list all its findings. REF is one of the project's images or any\nreference. Without a project the gate's defaults apply. Nothing is promoted.",
		Example: "  outfit scan nginx:1.27\n  outfit scan archive:app.tar --advisories ./advisories",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return a.scan(command.Context(), args[0], flags) },
	}
	command.Flags().StringVar(&flags.scanner, "scanner", "", "use this `scanner` in place of gate.scanner")
	command.Flags().StringArrayVar(&flags.advisories, "advisories", nil, "use this `source` (a folder, zip or URL) in place of gate.advisories; may be repeated")
	return command
}

func (a *app) scan(ctx context.Context, subject string, flags gateFlags) error {
	if _, err := a.openIfAny(ctx, a.withModules, flags); err != nil {
		return err
	}
	result, err := a.gate.Scan(ctx, subject)
	if err != nil {
		return err
	}
	results := []gate.Result{result}
	a.report = &mirrorReport{Images: results}
	a.print(verdictText(result, a.gate.Now(), true))
	a.warnOf(results)
	return gate.Refusal(results)
}

func (f gateFlags) applyTo(settings *spec.Gate) error {
	if f.scanner != "" {
		if err := settings.Scanner.UnmarshalText([]byte(f.scanner)); err != nil {
			return fault.Invalid.Errorf("--scanner: %w", err)
		}
		if settings.Scanner == spec.Zot && settings.Registry == "" {
			return fault.Invalid.Errorf("--scanner: Zot scans only its own images; name it in a project's gate.registry")
		}
	}
	if f.advisories != nil {
		settings.Advisories = make([]spec.AdvisorySource, len(f.advisories))
	}
	for i, written := range f.advisories {
		source := &settings.Advisories[i]
		if err := source.UnmarshalText([]byte(written)); err != nil {
			return fault.Invalid.Errorf("--advisories: %w", err)
		} else if !source.IsURL() {
			*source = spec.AdvisorySource(project.FromHere(string(*source)))
		}
	}
	return nil
}
