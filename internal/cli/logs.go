package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project"
)

type logsReport struct {
	Lines []nodeLine `json:"lines"`
	failure
}

type nodeLine struct {
	Node string `json:"node"`
	protocol.Line
}

func (a *app) logsCommand() *cobra.Command {
	var wanted protocol.Logs
	var since string
	command := &cobra.Command{
		Use:   "logs [NODE] MODULE[.ID]",
		Short: "Show the logs of a module's containers, services and jobs",
		Long: "Show the logs of a module's containers, services and jobs, or of one of them, with all its replicas.\n" +
			"With no NODE, show them on every node that has the module. Secrets are hidden.",
		Example: "  outfit logs db1 postgres\n  outfit logs web1 shop.worker --since 2h\n  outfit logs shop -f -n 0",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) (err error) {
			last := len(args) - 1
			wanted.Target, err = targetOf(args[last])
			if err == nil && command.Flags().Changed("since") {
				wanted.Since, err = parseSince(since, time.Now())
				wanted.AllLines = !command.Flags().Changed("lines")
			}
			if err != nil {
				return err
			}
			return a.logs(command.Context(), args[:last], wanted)
		},
	}
	command.Flags().BoolVarP(&wanted.Follow, "follow", "f", false, "go on with new lines until interrupted, across restarts and updates")
	command.Flags().IntVarP(&wanted.Lines, "lines", "n", 200, "start with the last `N` lines of each")
	command.Flags().StringVar(&since, "since", "", "show all lines since `WHEN`: a duration such as 90m or 2d, or a time such as 14:30 or 2026-03-01T14:30Z")
	return command
}

func (a *app) logs(ctx context.Context, nodes []string, wanted protocol.Logs) error {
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
	everywhere := len(nodes) == 0
	if everywhere {
		if nodes, err = inventory.NodesWith(f, wanted.Module); err != nil {
			return err
		}
	}
	report := &logsReport{Lines: []nodeLine{}}
	a.report = report
	reading, stop := context.WithCancel(ctx)
	defer stop()
	err = inventory.Logs(reading, f, nodes, wanted, func(node string, line protocol.Line) {
		switch {
		case a.json:
			report.Lines = append(report.Lines, nodeLine{node, line})
		case everywhere:
			a.printf("%s/%s | %s\n", node, line.Source(), line.Text)
		default:
			a.printf("%s | %s\n", line.Source(), line.Text)
		}
		if a.outputErr != nil {
			stop() // as in `outfit logs -f | head`
		}
	})
	if a.outputErr != nil || wanted.Follow && ctx.Err() != nil {
		return nil
	}
	return err
}
