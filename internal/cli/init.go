package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/admin"
	"github.com/outfit/outfit/internal/starter"
)

type initReport struct {
	Files []string `json:"files"`
	// AdminKey is the private key's path.
	AdminKey string `json:"admin_key,omitempty"`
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
			var keyPath string
			files, err := starter.Write(a.folder, kind, func() (public string) {
				public, path, _, err := admin.Own()
				if err != nil {
					a.progress.Warn(fmt.Sprintf("admins is left empty: %v", err))
					return ""
				}
				keyPath, next = path, fmt.Sprintf("Your admin key is %s. Back it up: it opens the project's escrowed secrets.\n%s", path, next)
				return public
			})
			if err == nil {
				a.showWritten(initReport{Files: files, AdminKey: keyPath}, next)
			}
			return err
		},
	}
	command.Flags().BoolVar(&example, "example", false, "write the quick start, which needs no network, root or container engine")
	return command
}

func (a *app) showWritten(written initReport, next string) {
	a.report = &written
	for _, file := range written.Files {
		a.printf("wrote %s\n", filepath.Join(a.folder, file))
	}
	a.print(next + "\n")
}
