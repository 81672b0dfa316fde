package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/project"
)

func (a *app) rollbackCommand() *cobra.Command {
	var flags rolloutFlags
	var to string
	command := &cobra.Command{
		Use:   "rollback [NODE...]",
		Short: "Undo the last change, or return to an earlier release",
		Long: "Undo the last change to the nodes' modules, settings and images, or refuse and say why. A second\n" +
			"rollback goes further back. Secrets stay today's. It needs no repository or upstream, and it\n" +
			"doesn't restore data.",
		Example: "  outfit rollback\n  outfit rollback --to 12 --yes",
		RunE: func(command *cobra.Command, names []string) error {
			if command.Flags().Changed("to") && to == "" {
				return fault.Invalid.Errorf("--to needs a release's number or id")
			}
			return a.rollOut(command.Context(), flags, func() (*rollout.Rollout, error) {
				f, err := a.openBareFleet(command.Context(), a.evenIfBroken)
				if err != nil {
					return nil, err
				}
				return rollout.StartRollback(command.Context(), f, to, names)
			})
		},
	}
	command.Flags().StringVar(&to, "to", "", "the `release`, by number or id; the default is the one before the last change")
	flags.addTo(command)
	return command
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
