package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project"
)

type mirrorReport struct {
	Images []gate.Result `json:"images"`
	failure
}

func (a *app) mirrorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "mirror [IMAGE...]",
		Short: "Compose or copy images, scan them, and promote those that the policy accepts",
		RunE:  func(command *cobra.Command, names []string) error { return a.mirror(command.Context(), names) },
	}
	command.Flags().BoolVar(&a.gateOptions.Recheck, "recheck", false, "check every stored blob, and ask upstream for new signatures and other referrers")
	return command
}

func (a *app) mirror(ctx context.Context, names []string) error {
	p, err := a.open(ctx)
	if err != nil {
		return err
	}
	images := p.Images()
	if len(names) > 0 {
		if images, err = p.ImagesNamed(names); err != nil {
			return err
		}
	}
	_, results, err := a.mirrorImages(ctx, images)
	if err != nil {
		return err
	}
	if len(results) == 0 {
		a.print("The project has no images.\n")
	}
	if len(names) == 0 {
		for _, unused := range a.gate.Unused(results) {
			a.progress.Warn(unused)
		}
		err = a.gate.WarnOfSuperseded(ctx, slices.Sorted(maps.Keys(p.Spec.Nodes)), results)
	}
	return cmp.Or(err, gate.Refusal(results))
}

// mirrorImages locks, mirrors, and shows the verdicts.
func (a *app) mirrorImages(ctx context.Context, images []project.Image) (pins gate.Pins, results []gate.Result, err error) {
	if pins, err = a.gate.Lock(ctx, images); err == nil {
		results, err = a.gate.Mirror(ctx, pins, images)
	}
	if err == nil {
		a.report = &mirrorReport{Images: results}
		a.showVerdicts(results)
	}
	return pins, results, err
}
