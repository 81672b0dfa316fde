package cli

import (
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/fleet"
)

type renderReport struct {
	decl.Declaration
	failure
}

func (a *app) renderCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "render NODE",
		Short: "Print a node's declaration as JSON",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			f, err := a.openFleet(command.Context())
			if err != nil {
				return err
			}
			rollout, err := f.Judge(command.Context(), names, fleet.ToRender)
			if err != nil {
				return err
			}
			declaration, err := rollout.Declaration()
			if err != nil {
				a.report = &mirrorReport{Images: rollout.Images}
				a.tell(verdictsText(rollout.Images, a.gate.Now()))
				return err
			}
			a.report, a.json = &renderReport{Declaration: declaration}, true
			return nil
		},
	}
}
