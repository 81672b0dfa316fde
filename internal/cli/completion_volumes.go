package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet/volumes"
	"github.com/outfit/outfit/internal/project"
)

// completionTimeout keeps a node that doesn't answer from holding the shell up.
const completionTimeout = 5 * time.Second

// completeRemovable offers a node, and then asks that node for the volumes that nothing uses, which only it knows.
func (a *app) completeRemovable(command *cobra.Command, args []string, prefix string) (found []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		return a.completing(nodeNames)(command, args, prefix)
	}
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	a.progress = progress.NewLines(io.Discard)
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	listed, _ := volumes.List(ctx, f, args[:1]) // a failure offers nothing
	for _, v := range listed {
		if len(v.UsedBy) == 0 && v.Kind == "volume" && strings.HasPrefix(v.Source, prefix) && !slices.Contains(args[1:], v.Source) {
			found = append(found, v.Source)
		}
	}
	return found, cobra.ShellCompDirectiveNoFileComp
}
