package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
)

type statusReport struct {
	inventory.FleetStatus
	failure
}

func (a *app) statusCommand() *cobra.Command {
	var check bool
	command := &cobra.Command{
		Use:     "status [NODE...]",
		Short:   "Show each node's release, health and drift, and today's verdict on its images",
		Example: "  outfit status\n  outfit status web1 --check",
		RunE:    func(command *cobra.Command, names []string) error { return a.status(command.Context(), names, check) },
	}
	command.Flags().BoolVar(&check, "check", false, "exit 4 unless every node is ok and every image is accepted")
	return command
}

func (a *app) status(ctx context.Context, names []string, check bool) error {
	p, loadErr := a.withModules(ctx)
	if loadErr == nil {
		return a.statusOf(ctx, p, names, check)
	}
	// A half-edited module, or a repository that is down, must not hide the nodes.
	p, _, err := project.EvenIfBroken(a.folder)
	if err != nil || a.locked || ctx.Err() != nil {
		return loadErr
	}
	a.progress.Warn("the project can't be loaded, so the nodes are compared only with the state and the lock")
	if err := a.statusOf(ctx, p, names, check); err != nil {
		return errors.Join(loadErr, err)
	}
	return loadErr
}

func (a *app) statusOf(ctx context.Context, p *project.Project, names []string, check bool) error {
	if err := a.openGate(ctx, p); err != nil {
		return err
	}
	if err := a.requireCurrentLock(ctx); err != nil {
		return err
	}
	f, err := a.fleetOf(ctx, p)
	if err != nil {
		return err
	}
	status, err := inventory.Status(ctx, f, names)
	if status.Nodes == nil {
		return err
	}
	a.report = &statusReport{FleetStatus: status}
	for _, node := range status.Nodes {
		a.print(nodeStatusText(node))
	}
	if len(status.Nodes) == 0 {
		a.print("The project has no nodes.\n")
	} else if len(status.Images) > 0 {
		a.print("\n")
	}
	a.showVerdicts(status.Images)
	if problems := status.Problems(); err == nil && check && len(problems) > 0 {
		return fault.Differs.Errorf("%s", strings.Join(problems, "\n"))
	}
	return err
}

func nodeStatusText(node inventory.NodeStatus) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s", node.Name, node.State)
	if !node.AppliedAt.IsZero() {
		fmt.Fprintf(&out, " (%s, release %d, last applied %s)",
			text.Count(len(node.Resources), "resource"), node.Release.Number, node.AppliedAt.Format(time.RFC3339))
	}
	out.WriteString("\n")
	for _, note := range node.Notes {
		fmt.Fprintf(&out, "  note: %s\n", strings.ReplaceAll(note, "\n", "\n  "))
	}
	if node.Reverted != nil {
		out.WriteString(unrestoredText(*node.Reverted))
	}
	for _, resource := range node.Resources {
		if resource.Replicas > 0 && resource.State == inventory.OK {
			fmt.Fprintf(&out, "  %s %s: %d replicas run\n", resource.Type, resource.ID, resource.Replicas)
		}
		for _, problem := range resource.Problems {
			fmt.Fprintf(&out, "  %s %s: %s\n", resource.Type, resource.ID, strings.ReplaceAll(problem, "\n", "\n  "))
		}
	}
	for _, held := range node.Images {
		fmt.Fprintf(&out, "  holds %s\n", state.Tagged(held.Short(), node.Tags[held]))
	}
	for _, v := range node.Volumes {
		out.WriteString(volumeStatusText(v))
	}
	for _, c := range node.Certificates {
		if day := c.Ends.UTC().Format(time.DateOnly); time.Now().After(c.Ends) {
			fmt.Fprintf(&out, "  the certificate %s expired on %s\n", c.ID, day)
		} else if c.Due {
			fmt.Fprintf(&out, "  the certificate %s expires on %s\n", c.ID, day)
		}
	}
	for _, c := range node.Unmanaged {
		fmt.Fprintf(&out, "  unmanaged container %s (%s): it never went through the gate\n", c.Name, c.Image)
	}
	return out.String()
}
