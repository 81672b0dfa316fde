package cli

import (
	"context"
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
	var kubernetes, showPrivate bool
	var namespace spec.Name
	command := &cobra.Command{
		Use:     "render NODE | --kubernetes",
		Short:   "Print a node's declaration as JSON, or MirroredImages for the project's images",
		Example: "  outfit render web1\n  outfit render --kubernetes --namespace shop | kubectl apply -f -",
		Args: func(command *cobra.Command, names []string) error {
			if kubernetes && showPrivate {
				return errors.New("--show-private goes with a node")
			}
			if kubernetes {
				return cobra.ExactArgs(0)(command, names)
			}
			if namespace != "" {
				return errors.New("--namespace goes with --kubernetes")
			}
			return cobra.ExactArgs(1)(command, names)
		},
		RunE: func(command *cobra.Command, names []string) error {
			if kubernetes {
				return a.renderKubernetes(command.Context(), string(namespace))
			}
			return a.renderNode(command.Context(), names[0], showPrivate)
		},
	}
	command.Flags().BoolVar(&kubernetes, "kubernetes", false, "print a MirroredImage for each locked image that comes from a registry")
	command.Flags().BoolVar(&showPrivate, "show-private", false, "print the content of private files too; secrets stay sealed")
	command.Flags().Func("namespace", "with --kubernetes, their `namespace`", func(name string) error { return namespace.UnmarshalText([]byte(name)) })
	return command
}

func (a *app) renderNode(ctx context.Context, name string, showPrivate bool) error {
	f, err := a.openFleet(ctx)
	if err != nil {
		return err
	}
	rendered, images, err := rollout.Render(ctx, f, name)
	if err != nil {
		if len(images) > 0 {
			a.report = &mirrorReport{Images: images}
			a.tell(a.verdictsText(images))
		}
		return err
	}
	declaration := rendered.Shown()
	if showPrivate {
		declaration = rendered.Declaration
	}
	a.report = &renderReport{Declaration: declaration}
	a.json = true
	return nil
}
