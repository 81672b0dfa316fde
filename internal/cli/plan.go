package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/plan"
)

type rolloutReport struct {
	*rollout.Rollout
	failure
}

func (a *app) planCommand() *cobra.Command {
	var check, watch bool
	command := &cobra.Command{
		Use:     "plan [NODE...]",
		Short:   "Show what apply would change, with diffs",
		Example: "  outfit plan\n  outfit plan web1 --watch\n  outfit plan --check --locked",
		RunE: func(command *cobra.Command, names []string) error {
			if watch && (check || a.json) {
				return fault.Invalid.Errorf("--watch never ends, so it goes with neither --check nor --json")
			} else if watch {
				return a.watch(command.Context(), func() error { return a.showPlan(command.Context(), names, false) })
			}
			return a.showPlan(command.Context(), names, check)
		},
	}
	command.Flags().BoolVar(&check, "check", false, "exit 4 if anything would change")
	command.Flags().BoolVar(&watch, "watch", false, "plan again whenever the project, its modules or a watched repository changes")
	return command
}

func (a *app) showPlan(ctx context.Context, names []string, check bool) error {
	r, err := a.judge(ctx, names, rollout.ToPlan)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := a.plan(ctx, r); err != nil {
		return err
	}
	if steps, _ := r.Changes(); check && steps == 0 && !r.Idle() {
		return fault.Differs.Errorf("the escrowed secrets are sealed to other admins than the project lists")
	} else if check && steps > 0 {
		return fault.Differs.Errorf("the nodes differ from the project: %s", changesText(r))
	}
	return nil
}

func (a *app) judge(ctx context.Context, names []string, purpose rollout.Purpose) (*rollout.Rollout, error) {
	f, err := a.openFleet(ctx)
	if err != nil {
		return nil, err
	}
	r, err := rollout.Judge(ctx, f, names, purpose)
	if err == nil {
		a.report = &rolloutReport{Rollout: r}
	}
	return r, err
}

func (a *app) plan(ctx context.Context, r *rollout.Rollout) error {
	a.showVerdicts(r.Images)
	if err := r.Plan(ctx); err != nil {
		return err
	}
	if len(r.Images) > 0 {
		a.print("\n")
	}
	a.print(planText(r))
	return nil
}

func changesText(r *rollout.Rollout) string {
	steps, nodes := r.Changes()
	return fmt.Sprintf("%s on %s", text.Count(steps, "change"), text.Count(nodes, "node"))
}

func planText(r *rollout.Rollout) string {
	if len(r.Nodes) == 0 {
		return "The project has no nodes, so there is nothing to do.\n"
	}
	var out strings.Builder
	out.WriteString(wiringText(r))
	for _, node := range r.Nodes {
		if len(node.Steps) == 0 {
			fmt.Fprintf(&out, "%s: no changes\n", node.Name)
		} else {
			fmt.Fprintf(&out, "%s: %s\n", node.Name, text.Count(len(node.Steps), "change"))
		}
		for _, note := range node.Notes {
			fmt.Fprintf(&out, "  note: %s\n", note)
		}
		for _, step := range node.Steps {
			out.WriteString(stepText(step))
		}
	}
	if r.Idle() {
		return out.String() + "\nNothing to do.\n"
	}
	return out.String() + "\nPlan: " + changesText(r) + ".\n"
}

func wiringText(r *rollout.Rollout) string {
	var out strings.Builder
	for _, b := range r.Bindings {
		if b.Action == render.Bind {
			fmt.Fprintf(&out, "  + new binding: %s gets %s from %s, as %s\n", b.Consumer, b.Provision, b.Provider, b.Login)
		} else {
			fmt.Fprintf(&out, "  - withdrawn binding: %s no longer gets %s from %s, as %s\n", b.Consumer, b.Provision, b.Provider, b.Login)
		}
	}
	for _, name := range r.Minted {
		fmt.Fprintf(&out, "  + mint the secret %s\n", name)
	}
	for _, name := range r.Issued {
		fmt.Fprintf(&out, "  + issue a certificate for %s\n", name)
	}
	for _, key := range r.Admins.Added {
		fmt.Fprintf(&out, "  + seal the escrowed secrets to the admin %s\n", key)
	}
	for _, key := range r.Admins.Removed {
		fmt.Fprintf(&out, "  - no longer seal them to %s\n", key)
	}
	if out.Len() == 0 {
		return ""
	}
	return "wiring:\n" + out.String()
}

func stepText(step plan.Step) string {
	sign, what := "~", step.Verb()+" "+step.Type
	switch step.Action {
	case plan.Create:
		sign = "+"
	case plan.Remove:
		sign = "-"
	case plan.Update, plan.Repair, plan.Restart, plan.Record:
	}
	if step.Verb() == step.Type {
		what = step.Type
	}
	lines := []string{fmt.Sprintf("  %s %s %s: %s", sign, what, step.ID, step.Subject)}
	if lines = append(lines, step.Reasons...); step.Last {
		lines = append(lines, "in the last wave, once what is leaving has stopped")
	}
	for _, notice := range step.Notices {
		lines = append(lines, "! "+notice)
	}
	// The diff's two header lines only repeat the path.
	if parts := strings.SplitN(step.Diff, "\n", 3); len(parts) == 3 {
		lines = append(lines, strings.TrimSuffix(parts[2], "\n"))
	}
	return strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n      ") + "\n"
}
