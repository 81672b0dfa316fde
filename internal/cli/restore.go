package cli

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/backups"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/project"
)

type restoreReport struct {
	backups.Restoration
	Restored bool `json:"restored"`
	failure
}

func (a *app) restoreCommand() *cobra.Command {
	var from, at string
	var yes bool
	command := &cobra.Command{
		Use:   "restore NODE/MODULE",
		Short: "Replace a module's data with a backup",
		Long: "Replace a module's data with a backup. The module runs until the whole backup lies beside its data.\n" +
			"If it then fails its checks it gets its present data back, and otherwise that is kept aside.",
		Example: "  outfit restore db1/postgres\n  outfit restore db1/postgres --from 4f1c09aa --yes\n  outfit restore db2/postgres --from db1/postgres",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("from") && from == "" {
				return fault.Invalid.Errorf("--from is empty; leave it out for the newest backup")
			}
			return a.restore(command.Context(), args, from, at, yes)
		},
	}
	command.Flags().StringVar(&from, "from", "", "the `backup`: SNAPSHOT, or another module's as NODE/MODULE[:SNAPSHOT] (default the newest)")
	command.Flags().StringVar(&at, "at", "", atUsage)
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask; needed without a terminal")
	return command
}

var fromPattern = regexp.MustCompile(`^(?:([^/:]+/[^/:]+)(?::([0-9a-f]{4,64}))?|([0-9a-f]{4,64}))?$`)

func sourceOf(from, at string) (source backups.Source, _ backup.Choice, err error) {
	parts := fromPattern.FindStringSubmatch(from)
	if parts == nil {
		return source, backup.Choice{}, fault.WithHint(fault.Invalid.Errorf("--from takes SNAPSHOT or NODE/MODULE[:SNAPSHOT], not %q", from),
			"`outfit backup list` shows the snapshots")
	}
	if source.Instance, err = nodeOrModule(strings.Fields(parts[1])); err == nil {
		source.At, err = targetAt(at)
	}
	return source, backup.Choice{Snapshot: parts[2] + parts[3]}, err
}

func (a *app) restore(ctx context.Context, args []string, from, at string, yes bool) error {
	target, err := nodeOrModule(args)
	if err != nil || target.Module == "" {
		return fault.Invalid.Errorf("%q is not NODE/MODULE", args[0])
	}
	source, choice, err := sourceOf(from, at)
	if err != nil {
		return err
	}
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	restoration, err := backups.PlanRestore(ctx, f, target, source, choice)
	if err != nil {
		return err
	}
	report := &restoreReport{Restoration: restoration}
	a.report = report
	shown := restorationText(restoration)
	a.print(shown)
	if !yes {
		if err := a.confirm(ctx, shown, "Restore?", "restored"); err != nil {
			return err
		}
	}
	if err := report.Run(ctx, f); err != nil {
		return err
	}
	report.Restored = true
	a.print(restoredDataText(report.Restoration))
	return nil
}

func restorationText(r backups.Restoration) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: restore the backup %s\n", r.Instance, r.Backup)
	for _, data := range r.Replaced {
		fmt.Fprintf(&out, "  ~ replace %s %s (%s now)\n", data.Kind, data.Name, data.Size)
	}
	for _, data := range r.Unchanged {
		fmt.Fprintf(&out, "  = %s %s isn't in the backup, and stays as it is\n", data.Kind, data.Name)
	}
	for _, entry := range r.Unused {
		fmt.Fprintf(&out, "  - the backup's %s is left out, since the module has no place for it\n", entry)
	}
	if len(r.Stopped) > 0 {
		fmt.Fprintf(&out, "  ! stop %s for the exchange\n", text.Some(r.Stopped))
	}
	fmt.Fprintf(&out, "  ! it loses all that was written in the %s since then; the present data is kept aside\n", time.Since(r.Backup.Time).Round(time.Second))
	return out.String()
}

func restoredDataText(r backups.Restoration) string {
	return fmt.Sprintf("Restored %s from %s. Its earlier data stays in %s.\n", r.Instance, r.Backup, strings.Join(r.Aside, " and "))
}
