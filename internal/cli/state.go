package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
)

type recoveryReport struct {
	inventory.Recovery
	failure
}

func (a *app) stateCommand() *cobra.Command {
	command := group("state", "Repair "+state.Folder)
	var prefer string
	recovery := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild lost, damaged or forked state from the nodes",
		Long: "Rebuild lost, damaged or forked state from the copies that the nodes keep. It changes no node,\n" +
			"and backs up each file that it replaces.",
		Example: "  outfit state recover",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.recoverState(command.Context(), inventory.Preference(prefer))
		},
	}
	recovery.Flags().StringVar(&prefer, "prefer", "", "`whose` value a secret from Outfit 0.1.0 gets where they differ: state or nodes")
	command.AddCommand(recovery)
	return command
}

func (a *app) recoverState(ctx context.Context, prefer inventory.Preference) error {
	if prefer != "" && prefer != inventory.PreferState && prefer != inventory.PreferNodes {
		return fault.Invalid.Errorf("--prefer takes state or nodes, not %q", prefer)
	}
	f, err := a.openBareFleet(ctx, project.Salvaged)
	if err != nil {
		return err
	}
	recovery, err := inventory.Recover(ctx, f, prefer)
	if err != nil {
		return err
	}
	a.report = &recoveryReport{Recovery: recovery}
	a.print(recoveryText(recovery))
	return f.Project.State.Gaps()
}

func recoveryText(recovery inventory.Recovery) string {
	var out strings.Builder
	for _, node := range recovery.Nodes {
		has := "no release"
		if node.Release.ID != "" {
			has = fmt.Sprintf("release %d (%s)", node.Release.Number, node.Release.ID)
		}
		switch {
		case node.Restored:
			fmt.Fprintf(&out, "%s: recovered, at %s\n", node.Name, has)
		case node.Forgotten:
			fmt.Fprintf(&out, "%s: stays forgotten until the next apply\n", node.Name)
		case node.Later > 0:
			fmt.Fprintf(&out, "%s: has %s, and is behind the state's release %d; apply it\n", node.Name, has, node.Later)
		default:
			fmt.Fprintf(&out, "%s: has %s, as the state says\n", node.Name, has)
		}
	}
	if len(recovery.Files) == 0 {
		return out.String() + "\nNothing to recover.\n"
	}
	for _, file := range recovery.Files {
		fmt.Fprintf(&out, "  changed %s\n", file)
	}
	fmt.Fprintf(&out, "\nChanged %s. Run `outfit plan`, and commit %s.\n", text.Count(len(recovery.Files), "file"), state.Folder)
	if recovery.Backup != "" {
		fmt.Fprintf(&out, "What was replaced is in %s.\n", recovery.Backup)
	}
	return out.String()
}
