package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/resource"
)

// mostRestoredShown keeps a large revert from burying the error. Each step has had its line of progress.
const mostRestoredShown = 10

// rolloutFlags are those of the commands that change nodes.
type rolloutFlags struct {
	yes       bool
	batch     int
	allAtOnce bool
	onFailure string
	abandon   abandonFlag
	moveData  bool
	upgrade   []string
	// These are only for apply.
	unknownOnce unknownOnceFlag
	skipBackup  bool
}

func (f *rolloutFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVarP(&f.yes, "yes", "y", false, "don't ask; needed without a terminal")
	command.Flags().IntVar(&f.batch, "batch", rollout.DefaultBatch, "change at most `N` nodes at a time")
	command.Flags().BoolVar(&f.allAtOnce, "all-at-once", false, "restart a module's running copies together, not one first and then half at a time")
	command.Flags().StringVar(&f.onFailure, "on-failure", "revert", "`revert` the nodes that were changed, or stop and leave them")
	f.addDataFlags(command)
	command.Flags().StringSliceVar(&f.upgrade, "upgrade-data", nil, "dump and restore the data of `NODE/MODULE`, whose new image can't start on it; may be repeated")
}

func (f *rolloutFlags) options() (rollout.Options, error) {
	if f.batch < 1 {
		return rollout.Options{}, fault.Invalid.Errorf("--batch must be at least 1, not %d", f.batch)
	}
	choice := strings.ToLower(f.onFailure)
	if choice != "revert" && choice != "stop" {
		return rollout.Options{}, fault.Invalid.Errorf("--on-failure is revert or stop, not %q", f.onFailure)
	}
	return rollout.Options{Batch: f.batch, Stop: choice == "stop"}, nil
}

// start checks the flags first, and then hands them to the rollout.
func (f *rolloutFlags) start(start func() (*rollout.Rollout, error)) (*rollout.Rollout, error) {
	abandoned, abandonErr := f.abandon.modules()
	upgraded, upgradeErr := modulesIn("--upgrade-data", f.upgrade)
	unknownOnce, onceErr := f.unknownOnce.choice()
	if err := cmp.Or(abandonErr, upgradeErr, onceErr); err != nil {
		return nil, err
	}
	r, err := start()
	if err != nil {
		return nil, err
	}
	r.AllAtOnce = f.allAtOnce
	r.UnknownOnce = unknownOnce
	r.MoveData = f.moveData
	r.SkipBackup = f.skipBackup
	r.UpgradeData = upgraded
	r.AbandonData(abandoned)
	return r, nil
}

func (a *app) applyCommand() *cobra.Command {
	var flags rolloutFlags
	var images imageFlag
	command := &cobra.Command{
		Use:     "apply [NODE...]",
		Short:   "Show the plan, ask, and roll it out",
		Example: "  outfit apply\n  outfit apply web1 --yes\n  outfit apply --yes --image shop/app=ghcr.io/acme/shop:v2\n  outfit apply --batch 1 --on-failure stop",
		RunE: func(command *cobra.Command, names []string) error {
			if err := a.override(images); err != nil {
				return err
			}
			ctx := command.Context()
			return a.rollOut(ctx, flags, func() (*rollout.Rollout, error) { return a.startRollout(ctx, names, rollout.ToApply) })
		},
	}
	flags.addTo(command)
	flags.unknownOnce.addTo(command)
	command.Flags().BoolVar(&flags.skipBackup, "skip-backup", false, "make no backup before the once steps")
	images.addTo(command, "record `MODULE/KEY=REF` in outfit.yaml and the lock, and apply that image; may be repeated")
	return command
}

func (a *app) rollOut(ctx context.Context, flags rolloutFlags, start func() (*rollout.Rollout, error)) error {
	options, err := flags.options()
	if err != nil {
		return err
	}
	r, err := flags.start(start)
	if err != nil {
		return err
	}
	defer r.Close()
	p, err := a.plan(ctx, r)
	if err != nil {
		return err
	}
	if !p.Idle() && !flags.yes {
		if err := a.confirm(ctx, planText(p), "Apply?", "applied"); err != nil {
			return err
		}
	}
	result, err := r.Apply(ctx, p, options)
	a.report = applyReport(p, result)
	if result.Release == nil {
		return err
	}
	if err != nil {
		a.print(outcomesText(result) + onceOutcomesText(result.Once))
		return err
	}
	a.printf("Applied %s, as release %d.\n", changesText(result.Changes()), result.Release.Number)
	if p.Restores > 0 {
		a.printf("The nodes are back at release %d. The project's files are unchanged, so the next apply goes forward again.\n", p.Restores)
	}
	return passedOverError(result)
}

func outcomesText(result rollout.Result) string {
	var out strings.Builder
	fmt.Fprintf(&out, "\nRelease %d is %s.\n", result.Release.Number, result.Release.Outcome)
	for _, node := range result.Nodes {
		progress := fmt.Sprintf("%d of %s", node.Done, text.Count(len(node.Steps), "change"))
		switch node.Outcome {
		case rollout.Applied:
			fmt.Fprintf(&out, "%s: applied %s\n", node.Name, text.Count(len(node.Steps)-node.LeftOut, "change"))
		case rollout.Reverted:
			fmt.Fprintf(&out, "%s: reverted after %s, and %s\n", node.Name, endText(node, progress), restoredTo(node.Previous))
		case rollout.Stopped:
			fmt.Fprintf(&out, "%s: stopped after %s\n", node.Name, endText(node, progress))
		case rollout.CutOff:
			fmt.Fprintf(&out, "%s: unknown; it had reported %s when the connection ended\n", node.Name, progress)
			if node.HasTimer {
				out.WriteString("  unless it had confirmed them, it reverts by itself within a minute\n")
			}
		case rollout.Skipped:
			fmt.Fprintf(&out, "%s: not started\n", node.Name)
		case rollout.Unchanged:
			if len(node.Faults) > 0 {
				fmt.Fprintf(&out, "%s: no changes\n", node.Name)
			}
		}
		out.WriteString(setbacksText(node))
		if node.Reverted != nil {
			out.WriteString(restoredText(node.Reverted.Restored) + unrestoredText(*node.Reverted))
		}
	}
	return out.String()
}

// endText names the step that failed, if one did. It isn't among those done, though it may have replaced a container.
func endText(node rollout.NodeResult, progress string) string {
	for i, step := range node.Steps {
		if node.FailedAt != nil && step.Key == node.FailedAt.Key && step.Last == node.FailedAt.Last {
			return fmt.Sprintf("change %d of %d failed", i+1, len(node.Steps))
		}
	}
	return progress
}

func setbacksText(node rollout.NodeResult) (text string) {
	for _, id := range node.Faults {
		text += fmt.Sprintf("  still failing: %s\n", id)
	}
	for _, hold := range node.Held {
		text += fmt.Sprintf("  held back: %s, because %s\n", hold.Module, hold.Reason)
	}
	return text
}

func restoredTo(previous resource.Release) string {
	if previous.ID == "" {
		return "has none of Outfit's resources again"
	}
	if previous.Unsettled() {
		return "restored as it was last confirmed"
	}
	return fmt.Sprint("restored to release ", previous.Number)
}

func restoredText(steps []string) (text string) {
	for i, step := range steps {
		if i == mostRestoredShown && len(steps) > i+1 {
			return text + fmt.Sprintf("  and %d more\n", len(steps)-i)
		}
		text += "  " + step + "\n"
	}
	return text
}

func unrestoredText(reversion resource.Reversion) (text string) {
	for _, module := range reversion.Kept {
		why := "for `revert: false` or an upgrade of its data"
		if slices.Contains(reversion.Spared, module) {
			why = "since the earlier version didn't come back on another node"
		}
		text += fmt.Sprintf("  not reverted: %s stays as release %d left it, %s\n", module, reversion.Release.Number, why)
	}
	for _, failure := range reversion.Failed {
		text += "  not restored: " + strings.ReplaceAll(failure, "\n", "\n  ") + "\n"
	}
	return text
}
