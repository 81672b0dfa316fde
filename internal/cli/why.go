package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/project/spec"
)

func (a *app) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "why THING",
		Short: "Show where a flaw, package, image, file, module or port is, and what put it there",
		Long: "Show where a flaw, package, image, module or port is, and what put it there. It goes by the\n" +
			"project and its kept releases, and contacts no node. A name is taken for a module, then a port,\n" +
			"then an image, and last a flaw or package; image:NAME and package:NAME say which is meant.\n" +
			"IMAGE:/PATH traces a file in an image.",
		Example: "  outfit why CVE-2024-0727\n  outfit why libssl3\n  outfit why postgres/server\n" +
			"  outfit why runner:/usr/local/bin/tofu\n  outfit why postgres\n  outfit why 53/udp",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return a.why(command.Context(), args[0]) },
	}
}

func (a *app) why(ctx context.Context, thing string) error {
	if strings.TrimSpace(strings.TrimPrefix(thing, "package:")) == "" {
		return fault.Invalid.Errorf("why needs a name")
	}
	p, err := a.openAsLocked(ctx, a.withModules)
	if err != nil {
		return err
	}
	if _, isModule := p.Modules[spec.Name(thing)]; isModule {
		return a.whyModule(p, thing)
	}
	if portPattern.MatchString(thing) {
		return a.whyPort(p, thing)
	}
	f, err := a.fleetOf(ctx, p)
	if err != nil {
		return err
	}
	name, isStatedImage := strings.CutPrefix(thing, "image:")
	if image, file, isFile := strings.Cut(name, ":/"); isFile {
		return a.whyFile(ctx, f, image, "/"+file)
	}
	isKnownImage := slices.ContainsFunc(inventory.ImageNames(f), func(known string) bool { return isCalled(f, known, name) })
	if isStatedImage || isKnownImage || strings.HasPrefix(name, "sha256:") {
		return a.whyImage(ctx, f, name)
	}
	return a.whyInImages(ctx, f, strings.TrimPrefix(thing, "package:"))
}
