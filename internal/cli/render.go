package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

type renderReport struct {
	resource.Declaration
	failure
}

func (a *app) renderCommand() *cobra.Command {
	var kubernetes bool
	var namespace spec.Name
	command := &cobra.Command{
		Use:     "render NODE | --kubernetes",
		Short:   "Print a node's declaration as JSON, or MirroredImages for the project's images",
		Example: "  outfit render web1\n  outfit render --kubernetes --namespace shop | kubectl apply -f -",
		Args: func(command *cobra.Command, names []string) error {
			if kubernetes {
				return cobra.ExactArgs(0)(command, names)
			} else if namespace != "" {
				return errors.New("--namespace goes with --kubernetes")
			}
			return cobra.ExactArgs(1)(command, names)
		},
		RunE: func(command *cobra.Command, names []string) error {
			if kubernetes {
				return a.renderKubernetes(command.Context(), string(namespace))
			}
			f, err := a.openFleet(command.Context())
			if err != nil {
				return err
			}
			r, err := rollout.Judge(command.Context(), f, names, rollout.ToRender)
			if err != nil {
				return err
			}
			declaration, err := r.Declaration()
			if err != nil {
				a.report = &mirrorReport{Images: r.Images}
				a.tell(a.verdictsText(r.Images))
				return err
			}
			a.report, a.json = &renderReport{Declaration: declaration}, true
			return nil
		},
	}
	command.Flags().BoolVar(&kubernetes, "kubernetes", false, "print a MirroredImage for each locked image that comes from a registry")
	command.Flags().Func("namespace", "with --kubernetes, their `namespace`", func(name string) error { return namespace.UnmarshalText([]byte(name)) })
	return command
}
