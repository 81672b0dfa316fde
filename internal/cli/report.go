package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/report"
)

const defaultReportFile = "report.html"

type fleetReport struct {
	*report.Fleet
	// File is where the page was written.
	File string `json:"file,omitempty"`
	failure
}

func (a *app) reportCommand() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "report",
		Short: "Write one HTML page of what runs where, and why it was admitted",
		Long: "Write one self-contained HTML page of the nodes, their modules and wiring, each image's verdict, findings,\n" +
			"waivers and provenance, the open ports and the releases. It goes by the project and its state, and\n" +
			"holds no secret or setting. It fetches images and advisories as `mirror` does. It contacts the nodes\n" +
			"only if they make backups, to ask how those stand.",
		Example: "  outfit report -o fleet.html\n  outfit report --json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			switch {
			case file == "-" && a.json:
				return fault.Invalid.Errorf("--json and -o - both want standard output; give -o a file")
			case file == "" && command.Flags().Changed("output"):
				return fault.Invalid.Errorf("-o needs a file, or -")
			case file != "" || a.json:
			case isTerminal(a.stdout):
				file = defaultReportFile
			default:
				file = "-"
			}
			return a.writePage(command.Context(), file)
		},
	}
	command.Flags().StringVarP(&file, "output", "o", "", "the page's `file` (default standard output, or on a terminal "+defaultReportFile+")")
	return command
}

func (a *app) writePage(ctx context.Context, file string) error {
	p, err := a.openAsLocked(ctx, a.withModules)
	if err != nil {
		return err
	}
	f, err := a.fleetOf(ctx, p)
	if err != nil {
		return err
	}
	found, err := inventory.Audit(ctx, f)
	if err != nil {
		return err
	}
	a.report = &fleetReport{Fleet: found}
	if file != "" {
		html, err := found.HTML()
		if err == nil {
			err = a.writeOutput(file, html)
		}
		if err != nil {
			return err
		}
	}
	if file != "" && file != "-" {
		a.report = &fleetReport{Fleet: found, File: file}
		a.printf("Wrote %s: %s, %s, %s.\n", file,
			text.Count(len(found.Nodes), "node"), text.Count(len(found.Images), "image"), text.Count(len(found.Releases), "release"))
	}
	if len(found.Gaps) > 0 {
		return errors.New("the report is incomplete, and says so:\n  " + strings.Join(found.Gaps, "\n  "))
	}
	return nil
}
