package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/words"
)

func (a *app) applyCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "apply [NODE...]",
		Short: "Show the plan, ask, and roll it out",
		RunE:  func(command *cobra.Command, names []string) error { return a.apply(command.Context(), names, yes) },
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask; needed without a terminal")
	return command
}

func (a *app) apply(ctx context.Context, names []string, yes bool) error {
	rollout, err := a.judge(ctx, names, fleet.ToApply)
	if err != nil {
		return err
	}
	defer rollout.Close()
	if err := a.plan(ctx, rollout); err != nil {
		return err
	}
	steps, _ := rollout.Changes()
	if !rollout.Idle() && !yes {
		if err := a.confirm(ctx, planText(rollout), "Apply?", "applied"); err != nil {
			return err
		}
	}
	err = rollout.Apply(ctx)
	switch {
	case slices.ContainsFunc(rollout.Nodes, func(n *fleet.Node) bool { return n.Outcome == fleet.Stopped || n.Outcome == fleet.CutOff }):
		a.print(outcomesText(rollout))
		return fault.WithHint(err, "nothing was undone; fix the cause, or put the project back as it was, and apply again")
	case err == nil && steps > 0:
		a.printf("Applied %s.\n", changesText(rollout))
	}
	return err
}

func outcomesText(rollout *fleet.Rollout) string {
	var out strings.Builder
	for _, node := range rollout.Nodes {
		changes := words.Count(len(node.Steps), "change")
		switch node.Outcome {
		case fleet.Applied:
			fmt.Fprintf(&out, "%s: applied %s\n", node.Name, changes)
		case fleet.Stopped:
			fmt.Fprintf(&out, "%s: stopped after %d of %s\n", node.Name, node.Done, changes)
		case fleet.CutOff:
			fmt.Fprintf(&out, "%s: unknown; it had reported %d of %s when the connection ended\n", node.Name, node.Done, changes)
		case fleet.Skipped:
			fmt.Fprintf(&out, "%s: not started\n", node.Name)
		case fleet.Unchanged:
		}
	}
	return out.String()
}
