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

// completeOverride offers MODULE/KEY=, and leaves the reference to the user.
func (a *app) completeOverride(command *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
	found, directive := a.completing(overrideStarts)(command, args, start)
	return found, directive | cobra.ShellCompDirectiveNoSpace
}

func overrideStarts(p *project.Project, _ []string) (found []string) {
	for _, name := range p.ModuleImageNames() {
		found = append(found, name+"=")
	}
	return found
}

// override has the project loaded as if outfit.yaml had the flag's images.
func (a *app) override(images imageFlag) (err error) {
	if len(images) > 0 && a.locked {
		return fault.Invalid.Errorf("--image changes the lock, so it doesn't go with --locked")
	}
	a.overrides, err = project.ParseOverrides(a.folder, images)
	return err
}
