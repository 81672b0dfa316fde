package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/fleet/operate"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project"
)

type restartReport struct {
	Restarted []protocol.Restarted `json:"restarted"`
	failure
}

func (a *app) restartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restart NODE MODULE[.ID]",
		Short: "Restart a module's containers and services, with no interruption where they can swap",
		Long: "Restart a module's containers and services, or one of them, and wait until each is ready.\n" +
			"A container that an update would start first is swapped, and goes on serving.\n" +
			"They restart as the node has them: nothing that has changed in the project is applied.",
		Example: "  outfit restart web1 shop\n  outfit restart web1 shop.worker",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return a.restart(command.Context(), args[0], args[1])
		},
	}
}

func (a *app) restart(ctx context.Context, node, named string) error {
	target, err := targetOf(named)
	if err != nil {
		return err
	}
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	restarted, err := operate.Restart(ctx, f, node, target)
	a.report = &restartReport{Restarted: orEmpty(restarted)}
	for _, workload := range restarted {
		a.printf("Restarted %s %s on %s.\n", workload.Type, workload.ID, node)
	}
	return err
}
