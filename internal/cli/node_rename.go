package cli

import (
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

type nodeRenameReport struct {
	From spec.Name `json:"from,omitempty"`
	To   spec.Name `json:"to,omitempty"`
	failure
}

func (a *app) renameNodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rename OLD NEW",
		Short: "Have the state follow a node's new name",
		Long: "Have the state follow a node's new name, once outfit.yaml has that. The node keeps its keys,\n" +
			"secrets, logins, consumers and history. It contacts no node.",
		Example: "  outfit node rename db db1",
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.renameNode(spec.Name(args[0]), spec.Name(args[1]))
		},
	}
}

func (a *app) renameNode(from, to spec.Name) error {
	p, err := project.WithState(a.folder)
	if err != nil {
		return err
	}
	p.Warn = a.progress.Warn
	if err := p.RenameNode(from, to); err != nil {
		return err
	}
	a.report = &nodeRenameReport{From: from, To: to}
	a.printf("Renamed %s to %s. Run `outfit apply`, then commit %s.\n", from, to, state.Folder)
	return nil
}
