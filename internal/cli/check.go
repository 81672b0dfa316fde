package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/words"
)

type checkReport struct {
	Valid  bool            `json:"valid"`
	Faults document.Faults `json:"faults"`
	failure
}

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Validate the project offline and report every fault at once",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			p, err := project.Check(a.folder)
			result := &checkReport{Valid: err == nil, Faults: document.Faults{}}
			a.report = result
			if faults, ok := errors.AsType[*document.FaultsError](err); ok {
				result.Faults = faults.Faults
			}
			if err == nil {
				err = a.requireCurrentLock(command.Context())
			}
			if err != nil {
				return err
			}
			a.printf("%s is valid: %s, %s, %s\n", p.Spec.Name,
				words.Count(len(p.Spec.Nodes), "node"), words.Count(len(p.Modules), "module"), words.Count(len(p.Images()), "image"))
			return nil
		},
	}
}
