package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/project"
)

func (a *app) emptyCommand() *cobra.Command {
	var flags rolloutFlags
	command := &cobra.Command{
		Use:   "empty NODE...",
		Short: "Take the modules off a node that was deleted from the project",
		Long: "Take the modules off a node that was deleted from the project, as an apply with no modules would.\n" +
			"Its volumes and data stay, and the state keeps its secrets until `outfit node forget`.",
		Example: "  outfit node empty web3",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			return a.rollOut(ctx, flags, func() (*rollout.Rollout, error) {
				f, err := a.openFleet(ctx)
				if err != nil {
					return nil, err
				}
				return rollout.StartEmptying(ctx, f, names)
			})
		},
	}
	flags.addTo(command)
	return command
}

// stillRunningText is for a node whose last record is about to be dropped.
func stillRunningText(deleted project.DeletedNode) string {
	return fmt.Sprintf("  still running: %s; Outfit will no longer report or reach it. Unless the machine is gone, first run `outfit node empty %s`\n",
		text.Some(deleted.Modules), deleted.Name)
}
