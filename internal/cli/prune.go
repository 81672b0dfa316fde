package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/prune"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
)

type pruneReport struct {
	*prune.Plan
	failure
}

func (a *app) pruneCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:     "prune",
		Short:   "Remove the images that no lock, node or kept release needs",
		Example: "  outfit prune --yes",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.prune(command.Context(), yes) },
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask; needed without a terminal")
	return command
}

func (a *app) prune(ctx context.Context, yes bool) error {
	p, err := project.Bare(a.folder)
	if err != nil {
		return err
	}
	lock, err := gate.Exclude(ctx, p.Cache, a.progress)
	if err != nil {
		return err
	}
	defer lock.Close()
	// The project is read again, because whoever was waited for may have changed it.
	a.gateOptions.Alone = true
	f, err := a.openFleet(ctx)
	if err != nil {
		return err
	}
	pruning, err := inventory.PlanPruning(ctx, f)
	if err != nil {
		return err
	}
	a.report = &pruneReport{Plan: pruning}
	if len(pruning.Images) > 0 && !yes {
		if pruning, err = a.confirmPruning(ctx, f, pruning); err != nil {
			return err
		}
		a.report = &pruneReport{Plan: pruning}
	}
	err = pruning.Run(ctx)
	a.print(unwantedText(pruning))
	if len(pruning.Images) == 0 {
		a.print("There is no image to remove.\n")
	}
	if pruning.Freed > 0 {
		a.printf("Freed %s.\n", units.HumanSize(float64(pruning.Freed)))
	}
	return err
}

// confirmPruning asks the nodes again after the user, who may have taken a long time.
func (a *app) confirmPruning(ctx context.Context, f *fleet.Fleet, shown *prune.Plan) (*prune.Plan, error) {
	a.print(unwantedText(shown))
	if err := a.confirm(ctx, unwantedText(shown), "Remove?", "removed"); err != nil {
		return nil, err
	}
	current, err := inventory.PlanPruning(ctx, f)
	if err != nil {
		return nil, err
	}
	return current, current.Within(shown)
}

func unwantedText(pruning *prune.Plan) string {
	var out strings.Builder
	for _, u := range pruning.Images {
		outcome := string(u.Outcome)
		if outcome == "" {
			outcome = "unneeded"
		}
		line := fmt.Sprintf("%-8s  %s  %s", outcome, resource.Image{Name: u.Repository, Digest: u.Digest}.Short(), u.Reason)
		out.WriteString(strings.TrimSpace(line) + "\n")
	}
	return out.String()
}
