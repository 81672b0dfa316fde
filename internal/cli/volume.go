package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/volumes"
	"github.com/outfit/outfit/internal/project"
)

type volumesReport struct {
	Volumes []volumes.Volume `json:"volumes"`
	failure
}

type volumeRemovalReport struct {
	Removed []volumes.Volume `json:"removed"`
	failure
}

func (a *app) volumeCommand() *cobra.Command {
	command := group("volume", "List the data that nodes hold, and remove what nothing uses")
	var yes bool
	remove := &cobra.Command{
		Use:   "remove NODE VOLUME...",
		Short: "Delete volumes that nothing uses, with all their data",
		Long: "Delete volumes that nothing uses, with all their data. VOLUME is a name or a source from\n" +
			"`outfit volume list`. It refuses one that any container mounts, or that the project declares.",
		Example: "  outfit volume remove db1 postgres/data\n  outfit volume remove db1 outfit_postgres_data-2 --yes",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return a.removeVolumes(command.Context(), args[0], args[1:], yes)
		},
	}
	remove.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask; needed without a terminal")
	command.AddCommand(&cobra.Command{
		Use:     "list [NODE...]",
		Short:   "List each node's volumes, with their sizes and what uses them",
		Example: "  outfit volume list\n  outfit volume list db1 --json",
		RunE:    func(command *cobra.Command, names []string) error { return a.listVolumes(command.Context(), names) },
	}, remove)
	return command
}

func (a *app) listVolumes(ctx context.Context, names []string) error {
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	listed, err := volumes.List(ctx, f, names)
	a.report = &volumesReport{Volumes: orEmpty(listed)}
	rows := []string{"NODE\tNAME\tSOURCE\tSIZE\tSTATE\n"}
	for _, v := range listed {
		state := v.State
		if state == volumes.InUse {
			state = "used by " + text.Some(v.UsedBy)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", v.Node, v.Name, v.Source, v.Size, state))
	}
	if len(listed) > 0 {
		a.print(aligned(rows))
	} else if err == nil {
		a.print("There are no volumes.\n")
	}
	return err
}

func (a *app) removeVolumes(ctx context.Context, node string, names []string, yes bool) error {
	f, err := a.openFleet(ctx)
	if err != nil {
		return err
	}
	removed, err := volumes.Remove(ctx, f, node, names, func(chosen []volumes.Volume) error {
		shown := removalText(node, chosen)
		a.print(shown)
		if yes {
			return nil
		}
		return a.confirm(ctx, shown, "Delete for good?", "deleted")
	})
	a.report = &volumeRemovalReport{Removed: orEmpty(removed)}
	for _, v := range removed {
		a.printf("Removed %s from %s.\n", v.Source, node)
	}
	return err
}

func removalText(node string, chosen []volumes.Volume) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s:\n", node)
	for _, v := range chosen {
		fmt.Fprintf(&out, "  - delete volume %s %s\n", v.Name, volumeDetails(v.Name, v.Source, v.Size))
		if len(v.Rollbacks) > 0 {
			fmt.Fprintf(&out, "      ! a rollback may need it: %s would be without this data in release %s\n", v.Module, text.Some(v.Rollbacks))
		}
	}
	return out.String()
}
