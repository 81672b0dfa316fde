package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/gate/prune"
	"github.com/outfit/outfit/internal/node/resource"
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
	a.gateOptions.Alone = true // Prune takes the cache's lock
	options := inventory.PruneOptions{Folder: a.folder, Progress: a.progress, Open: a.openFleet}
	if !yes {
		options.Confirm = func(plan *prune.Plan) error {
			a.print(pruneText(plan))
			return a.confirm(ctx, pruneText(plan), "Remove?", "removed")
		}
	}
	result, err := inventory.Prune(ctx, options)
	if result.Plan != nil {
		a.report = &pruneReport{Plan: result.Plan}
	}
	if !result.Started {
		return err
	}
	a.print(pruneText(result.Plan))
	if len(result.Images) == 0 {
		a.print("There is no image to remove.\n")
	}
	a.print(leftText(result.Left))
	if result.Freed > 0 {
		a.printf("Freed %s.\n", units.HumanSize(float64(result.Freed)))
	}
	return err
}

// leftText counts the images that were left, by who needs them.
func leftText(left []prune.Left) string {
	counts := map[string]int{}
	for _, image := range left {
		reason := "that no project claims; --json lists them"
		if len(image.Projects) > 0 {
			reason = "in use by project " + strings.Join(image.Projects, " and ")
		}
		counts[reason]++
	}
	var out strings.Builder
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&out, "Left %s %s.\n", text.Count(counts[reason], "image"), reason)
	}
	return out.String()
}

func pruneText(plan *prune.Plan) string {
	var out strings.Builder
	for _, u := range plan.Images {
		outcome := string(u.Outcome)
		if outcome == "" {
			outcome = "unneeded"
		}
		line := fmt.Sprintf("%-8s  %s  %s", outcome, resource.Image{Name: u.Repository, Digest: u.Digest}.Short(), u.Reason)
		out.WriteString(strings.TrimSpace(line) + "\n")
	}
	return out.String()
}
