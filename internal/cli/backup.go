package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/backups"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

type backupsReport struct {
	Backups []backups.Listed `json:"backups"`
	failure
}

type backupRunsReport struct {
	Modules []backups.Outcome `json:"modules"`
	failure
}

const atUsage = "the `target` that has the repository, as in backups.to, if the project no longer says so"

func (a *app) backupCommand() *cobra.Command {
	command := group("backup", "Make, list and verify backups")
	var via, at string
	list := &cobra.Command{
		Use:     "list [NODE[/MODULE]]",
		Short:   "List the backups in the nodes' repositories",
		Example: "  outfit backup list\n  outfit backup list db1/postgres --json\n  outfit backup list lost-node --via db2",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.listBackups(command.Context(), args, via, at)
		},
	}
	list.Flags().StringVar(&via, "via", "", "have this `node` read the other's repository, as when that one is lost")
	list.Flags().StringVar(&at, "at", "", atUsage)
	command.AddCommand(&cobra.Command{
		Use:     "run [NODE[/MODULE]]",
		Short:   "Back up now, and wait for it",
		Long:    "Back up now, just as the schedule would, and wait for it. A backup goes on if you interrupt this command.",
		Example: "  outfit backup run\n  outfit backup run db1/postgres",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.workOnBackups(command.Context(), args, backups.Run)
		},
	}, list, &cobra.Command{
		Use:   "verify [NODE[/MODULE]]",
		Short: "Prove that the newest backups restore",
		Long: "Restore the newest backup into throwaway volumes, start the module's containers on them with no network,\n" +
			"and run their checks. The module itself runs on undisturbed.",
		Example: "  outfit backup verify\n  outfit backup verify db1/postgres",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.workOnBackups(command.Context(), args, backups.Verify)
		},
	})
	return command
}

// nodeOrModule reads an argument that may be missing.
func nodeOrModule(args []string) (named spec.Instance, _ error) {
	if len(args) == 0 {
		return named, nil
	}
	node, module, hasModule := strings.Cut(args[0], "/")
	if named.Node.UnmarshalText([]byte(node)) != nil || hasModule && named.Module.UnmarshalText([]byte(module)) != nil {
		return named, fault.Invalid.Errorf("%q is not NODE or NODE/MODULE", args[0])
	}
	return named, nil
}

func targetAt(written string) (at spec.BackupTarget, _ error) {
	if written == "" {
		return at, nil
	}
	if err := at.UnmarshalText([]byte(written)); err != nil {
		return at, fault.Invalid.Errorf("--at: %w", err)
	}
	return at, nil
}

func (a *app) workOnBackups(ctx context.Context, args []string, work func(context.Context, *fleet.Fleet, spec.Instance) ([]backups.Outcome, error)) error {
	target, err := nodeOrModule(args)
	if err != nil {
		return err
	}
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	outcomes, err := work(ctx, f, target)
	a.report = &backupRunsReport{Modules: orEmpty(outcomes)}
	for _, outcome := range outcomes {
		if outcome.Passed {
			a.printf("%s: %s\n", outcome.Instance, outcome.Summary)
		} else {
			a.printf("%s: failed\n", outcome.Instance)
		}
	}
	return err
}

func (a *app) listBackups(ctx context.Context, args []string, via, at string) error {
	named, err := nodeOrModule(args)
	if err != nil {
		return err
	}
	source := backups.Source{Instance: named}
	if source.At, err = targetAt(at); err != nil {
		return err
	}
	if named.Node == "" && via+at != "" {
		return fault.Invalid.Errorf("--via and --at need the node whose backups are to be listed")
	}
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	listed, err := backups.List(ctx, f, source, spec.Name(via))
	a.report = &backupsReport{Backups: orEmpty(listed)}
	if len(listed) > 0 {
		a.print(backupsText(listed))
	} else if err == nil {
		a.print("There are no backups yet.\n")
	}
	return err
}

func backupsText(listed []backups.Listed) string {
	rows := []string{"MODULE\tSNAPSHOT\tTIME\tSIZE\tHOLDS\n"}
	newest := map[spec.Instance]string{}
	for _, b := range listed {
		at := spec.Instance{Node: b.Node, Module: spec.Name(b.Module)}
		newest[at] = cmp.Or(newest[at], b.Series)
		var holds []string
		if b.Dump != "" {
			holds = append(holds, "a dump")
		}
		if b.Files != "" {
			holds = append(holds, "files")
		}
		text := strings.Join(holds, " and ")
		if b.Release > 0 {
			text += fmt.Sprint(", from before release ", b.Release)
		} else if b.Before != "" {
			text += ", from before a release"
		}
		if b.Series != newest[at] {
			text += ", by another machine than the newest"
		}
		rows = append(rows, fmt.Sprintf("%s/%s\t%s\t%s\t%s\t%s\n", b.Node, b.Module, b.Snapshot, b.Time.UTC().Format(time.RFC3339), units.BytesSize(float64(b.Bytes)), text))
	}
	return aligned(rows)
}
