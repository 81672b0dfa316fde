package cli

import (
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/project"
)

func (a *app) rollbackCommand() *cobra.Command {
	var flags rolloutFlags
	var to string
	command := &cobra.Command{
		Use:   "rollback [NODE...]",
		Short: "Return the fleet to an earlier release",
		Long: "Return the fleet to an earlier release's modules, settings and images, with today's credentials\n" +
			"and nodes. It needs no repository, upstream or store, and it doesn't restore data.",
		Example: "  outfit rollback\n  outfit rollback --to 12 --yes",
		RunE: func(command *cobra.Command, names []string) error {
			if command.Flags().Changed("to") && to == "" {
				return fault.Invalid.Errorf("--to needs a release's number or id")
			}
			return a.rollOut(command.Context(), flags, func() (*rollout.Rollout, error) {
				f, err := a.openBareFleet(command.Context(), project.WithState)
				if err != nil {
					return nil, err
				}
				return rollout.StartRollback(command.Context(), f, to, names)
			})
		},
	}
	command.Flags().StringVar(&to, "to", "", "the `release`, by number or id; the default is the last that differs")
	flags.addTo(command)
	return command
}
