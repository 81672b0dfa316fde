package cli

import (
	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project"
)

// imageFlag is the values of --image.
type imageFlag []string

func (f *imageFlag) addTo(command *cobra.Command, usage string) {
	command.Flags().StringArrayVar((*[]string)(f), "image", nil, usage)
}

// override has the project loaded as if outfit.yaml had the flag's images.
func (a *app) override(images imageFlag) (err error) {
	if len(images) > 0 && a.locked {
		return fault.Invalid.Errorf("--image changes the lock, so it doesn't go with --locked")
	}
	a.overrides, err = project.ParseOverrides(a.folder, images)
	return err
}
