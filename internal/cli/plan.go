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

func (a *app) planCommand() *cobra.Command {
	var check, watch bool
	var flags rolloutFlags
	var images imageFlag
	command := &cobra.Command{
		Use:     "plan [NODE...]",
		Short:   "Show what apply would change, with diffs",
		Example: "  outfit plan\n  outfit plan web1 --watch\n  outfit plan --check --locked",
		RunE: func(command *cobra.Command, names []string) error {
			if err := a.override(images); err != nil {
				return err
			}
			if watch && (check || a.json) {
				return fault.Invalid.Errorf("--watch never ends, so it goes with neither --check nor --json")
			}
			if watch {
				return a.watch(command.Context(), func() error { return a.showPlan(command.Context(), names, flags, false) })
			}
			return a.showPlan(command.Context(), names, flags, check)
		},
	}
	command.Flags().BoolVar(&check, "check", false, "exit 4 if anything would change")
	command.Flags().BoolVar(&watch, "watch", false, "plan again whenever the project, its modules or a watched repository changes")
	flags.addDataFlags(command)
	flags.unknownOnce.addTo(command)
	images.addTo(command, "plan with the image `MODULE/KEY=REF`, and write neither outfit.yaml nor the lock; may be repeated")
	return command
}

func (a *app) showPlan(ctx context.Context, names []string, flags rolloutFlags, check bool) error {
	abandoned, err := flags.abandon.modules()
	if err != nil {
		return err
	}
	unknownOnce, err := flags.unknownOnce.choice()
	if err != nil {
		return err
	}
	r, err := a.startRollout(ctx, names, rollout.ToPlan)
	if err != nil {
		return err
	}
	defer r.Close()
	r.UnknownOnce = unknownOnce
	r.MoveData = flags.moveData
	r.AbandonData(abandoned)
	p, err := a.plan(ctx, r)
	if err != nil || !check {
		return err
	}
	if p.Idle() && len(names) == 0 && len(p.Deleted) > 0 {
		return fault.Differs.Errorf("node %s has left the project, and still runs modules", p.Deleted[0].Name)
	}
	if p.Idle() {
		return nil
	}
	steps, nodes := p.Changes()
	if steps == 0 {
		return fault.Differs.Errorf("the escrowed secrets are sealed to other admins than the project lists")
	}
	return fault.Differs.Errorf("the nodes differ from the project: %s", changesText(steps, nodes))
}

func (a *app) startRollout(ctx context.Context, names []string, purpose rollout.Purpose) (*rollout.Rollout, error) {
	f, err := a.openFleet(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range f.Project.OverriddenRecipes() {
		a.progress.Warn(fmt.Sprintf("--image replaces the whole recipe that outfit.yaml has for %s; keep a recipe in its module instead", name))
	}
	return rollout.Start(ctx, f, names, purpose)
}

// plan shows the verdicts, and then the plan.
func (a *app) plan(ctx context.Context, r *rollout.Rollout) (rollout.Plan, error) {
	p, err := r.Plan(ctx, a.showVerdicts)
	a.report = planReport(p)
	if err != nil {
		return p, err
	}
	if len(p.Images) > 0 {
		a.print("\n")
	}
	a.print(planText(p))
	return p, nil
}

func changesText(steps, nodes int) string {
	return fmt.Sprintf("%s on %s", text.Count(steps, "change"), text.Count(nodes, "node"))
}

func planText(p rollout.Plan) string {
	if len(p.Nodes)+len(p.Deleted) == 0 {
		return "The project has no nodes, so there is nothing to do.\n"
	}
	var out strings.Builder
	if len(p.Undoes) == 1 {
		fmt.Fprintf(&out, "This undoes release %d.\n", p.Undoes[0])
	} else if len(p.Undoes) > 1 {
		fmt.Fprintf(&out, "This undoes the releases %s, which were one change.\n", text.Some(p.Undoes))
	}
	out.WriteString(wiringText(p))
	out.WriteString(dataText(p))
	for _, node := range p.Nodes {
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
		for _, change := range node.Volumes {
			out.WriteString(volumeChangeText(change))
		}
	}
	for _, deleted := range p.Deleted {
		fmt.Fprintf(&out, "%s: deleted\n  note: %s\n", deleted.Name, deleted)
	}
	if p.Idle() && len(p.Deleted)+len(p.Behind) > 0 {
		return out.String() + "\nNothing to do here, but not every node is as the project says.\n"
	}
	if p.Idle() {
		return out.String() + "\nNothing to do.\nNo health checks were run; `outfit status` runs them.\n"
	}
	return out.String() + onceText(p.Once) + orderText(p.Order) + "\n" + interruptionsText(p) + "Plan: " + changesText(p.Changes()) + ".\n"
}

func orderText(order []rollout.Sequence) string {
	if len(order) == 0 {
		return ""
	}
	var out strings.Builder
	for _, sequence := range order {
		var turns []string
		for _, nodes := range sequence.Turns {
			turns = append(turns, text.Some(nodes))
		}
		fmt.Fprintf(&out, "  %s: %s\n", sequence.Module, strings.Join(turns, ", then "))
	}
	return "order:\n" + out.String()
}

func wiringText(p rollout.Plan) string {
	var out strings.Builder
	for _, b := range p.Bindings {
		if b.Action == render.Bind {
			fmt.Fprintf(&out, "  + new binding: %s gets %s from %s, as %s\n", b.Consumer, b.Provision, b.Provider, b.Login)
		} else {
			fmt.Fprintf(&out, "  - withdrawn binding: %s no longer gets %s from %s, as %s\n", b.Consumer, b.Provision, b.Provider, b.Login)
		}
	}
	for _, name := range p.Minted {
		fmt.Fprintf(&out, "  + mint the secret %s\n", name)
	}
	for _, name := range p.Issued {
		fmt.Fprintf(&out, "  + issue a certificate for %s\n", name)
	}
	for _, key := range p.Admins.Added {
		fmt.Fprintf(&out, "  + seal the escrowed secrets to the admin %s\n", key)
	}
	for _, key := range p.Admins.Removed {
		fmt.Fprintf(&out, "  - no longer seal them to %s\n", key)
	}
	if out.Len() == 0 {
		return ""
	}
	return "wiring:\n" + out.String()
}

func stepText(step plan.Step) string {
	sign := "~"
	switch step.Action {
	case plan.Create:
		sign = "+"
	case plan.Remove:
		sign = "-"
	case plan.Update, plan.Repair, plan.Restart, plan.Record:
	}
	what := step.Verb() + " " + step.Type
	if step.Verb() == step.Type {
		what = step.Type
	}
	lines := []string{fmt.Sprintf("  %s %s %s: %s", sign, what, step.ID, step.Subject)}
	lines = append(lines, step.Reasons...)
	lines = append(lines, replacementLines(step.Replacement)...)
	if step.Last {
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
