package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/backups"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/project"
)

func (a *app) rollbackCommand() *cobra.Command {
	var flags rolloutFlags
	var to string
	var withData bool
	command := &cobra.Command{
		Use:   "rollback [NODE...]",
		Short: "Undo the last change, or return to an earlier release",
		Long: "Undo the last change to the nodes' modules, settings and images, or refuse and say why. A second\n" +
			"rollback goes further back. Secrets stay today's. It needs no repository or upstream, and it\n" +
			"restores data only with --with-data.",
		Example: "  outfit rollback\n  outfit rollback --to 12 --yes\n  outfit rollback --with-data",
		RunE: func(command *cobra.Command, names []string) error {
			if command.Flags().Changed("to") && to == "" {
				return fault.Invalid.Errorf("--to needs a release's number or id")
			}
			if len(names) == 1 && strings.Trim(names[0], "0123456789") == "" && to == "" {
				a.progress.Note(fmt.Sprintf("%s is taken for a node; for the release, write --to %[1]s", names[0]))
			}
			if withData && command.Flags().Changed("on-failure") {
				return fault.Invalid.Errorf("--with-data never reverts, since the later version doesn't fit the earlier data; leave --on-failure out")
			}
			ctx := command.Context()
			start := func() (*rollout.Rollout, error) {
				f, err := a.openBareFleet(ctx, a.evenIfBroken)
				if err != nil {
					return nil, err
				}
				return rollout.StartRollback(ctx, f, to, names)
			}
			if withData {
				if err := a.rewindData(ctx, flags, start); err != nil {
					return err
				}
				flags.yes = true
				flags.onFailure = "stop"
			}
			return a.rollOut(ctx, flags, start)
		},
	}
	command.Flags().StringVar(&to, "to", "", "the `release`, by number or id; the default is the one before the last change")
	command.Flags().BoolVar(&withData, "with-data", false, "first return to the backups from before the once steps that it undoes")
	flags.addTo(command)
	return command
}

// rewindData asks once, for the data and for the rollback that follows.
func (a *app) rewindData(ctx context.Context, flags rolloutFlags, start func() (*rollout.Rollout, error)) error {
	if _, err := flags.options(); err != nil {
		return err
	}
	r, err := flags.start(start)
	if err != nil {
		return err
	}
	defer r.Close()
	rewind, err := backups.PlanRewind(ctx, r.Fleet(), r.Return())
	if err != nil {
		return err
	}
	p, err := a.plan(ctx, r)
	if err != nil {
		return err
	}
	shown := fmt.Sprintf("\nFirst stop %s, and take the data back:\n", text.Some(rewind.Modules))
	for _, restoration := range rewind.Restorations {
		shown += restorationText(restoration)
	}
	for _, provider := range rewind.Unsaved {
		shown += fmt.Sprintf("%s: it has no backup from then, and keeps today's data\n", provider)
	}
	a.print(shown)
	if !flags.yes {
		if err := a.confirm(ctx, planText(p)+shown, "Roll back with the data?", "rolled back"); err != nil {
			return err
		}
	}
	if err := rewind.Run(ctx, r.Fleet()); err != nil {
		return err
	}
	for _, restoration := range rewind.Restorations {
		a.print(restoredDataText(restoration))
	}
	return nil
}

func (a *app) evenIfBroken(folder string) (*project.Project, error) {
	p, passedOver, err := project.EvenIfBroken(folder)
	if err == nil && len(passedOver) > 0 {
		a.progress.Warn("the project has faults, which a rollback can do without:\n" + passedOver.Err().Error())
	}
	return p, err
}

// passedOverError names the commands that failed in a rollback that went on, or is nil.
func passedOverError(result rollout.Result) error {
	var errs []error
	for _, node := range result.Nodes {
		for _, failure := range node.PassedOver {
			errs = append(errs, fleet.NodeError(node.Name, errors.New(failure)))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return fault.WithHint(errors.Join(errs...),
		"the rollback went on past that, and is done; the command runs again with the next apply. Another rollback would go further back")
}
