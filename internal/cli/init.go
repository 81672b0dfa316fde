package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/starter"
)

type initReport struct {
	Files []string `json:"files"`
	failure
}

func (a *app) initCommand() *cobra.Command {
	var example bool
	command := &cobra.Command{
		Use:   "init",
		Short: "Start a project",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			kind, next := starter.Empty, "Add a module under modules/ and a node to outfit.yaml, then run `outfit check`."
			if example {
				kind, next = starter.Example, "Run `outfit apply` there. It needs no network, root or container engine."
			}
			files, err := starter.Write(a.folder, kind)
			if err == nil {
				a.showWritten(files, next)
			}
			return err
		},
	}
	command.Flags().BoolVar(&example, "example", false, "write the quick start, which needs no network, root or container engine")
	return command
}

func (a *app) showWritten(files []string, next string) {
	a.report = &initReport{Files: files}
	for _, file := range files {
		a.printf("wrote %s\n", filepath.Join(a.folder, file))
	}
	a.print(next + "\n")
}
