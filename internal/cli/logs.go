package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project"
)

type logsReport struct {
	Lines []protocol.Line `json:"lines"`
	failure
}

func (a *app) logsCommand() *cobra.Command {
	var wanted protocol.Logs
	command := &cobra.Command{
		Use:     "logs NODE MODULE",
		Short:   "Show the logs of a module's containers and services",
		Example: "  outfit logs db1 postgres\n  outfit logs web1 shop -f -n 0",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			wanted.Module = args[1]
			return a.logs(command.Context(), args[0], wanted)
		},
	}
	command.Flags().BoolVarP(&wanted.Follow, "follow", "f", false, "go on with new lines until interrupted")
	command.Flags().IntVarP(&wanted.Lines, "lines", "n", 200, "start with the last `N` lines of each")
	return command
}

func (a *app) logs(ctx context.Context, node string, wanted protocol.Logs) error {
	if wanted.Follow && a.json {
		return fault.Invalid.Errorf("--follow never ends, so it doesn't go with --json")
	}
	if wanted.Lines < 0 {
		return fault.Invalid.Errorf("--lines can't be negative")
	}
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	report := &logsReport{Lines: []protocol.Line{}}
	a.report = report
	reading, stop := context.WithCancel(ctx)
	defer stop()
	err = inventory.Logs(reading, f, node, wanted, func(line protocol.Line) {
		if a.json {
			report.Lines = append(report.Lines, line)
			return
		}
		a.printf("%s | %s\n", line.Resource, line.Text)
		if a.outputErr != nil {
			stop() // as in `outfit logs -f | head`
		}
	})
	if a.outputErr != nil || wanted.Follow && ctx.Err() != nil {
		return nil
	}
	return err
}
