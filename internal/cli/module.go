package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/scaffold"
	"github.com/outfit/outfit/internal/project/spec"
)

type searchReport struct {
	Modules []module.Match `json:"modules"`
	failure
}

type publishReport struct {
	module.Publication
	failure
}

func (a *app) moduleCommand() *cobra.Command {
	command := group("module", "Start, find and publish modules")
	command.AddCommand(&cobra.Command{
		Use:     "new NAME",
		Short:   "Start a module in ./modules",
		Example: "  outfit module new web",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return a.newModule(args[0]) },
	}, a.searchCommand(), a.publishCommand())
	return command
}

func (a *app) newModule(name string) error {
	if err := new(spec.Name).UnmarshalText([]byte(name)); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	if yamldoc.IsExtension(name) {
		return fault.Invalid.Errorf("a module's name can't start with x-, since its settings would be ignored")
	}
	return a.start(func(folder string) (scaffold.Draft, error) { return scaffold.Module(folder, name) },
		fmt.Sprintf("Add %s to a node's modules in %s, then run `outfit plan`.", name, project.File))
}

func (a *app) searchCommand() *cobra.Command {
	var types []string
	command := &cobra.Command{
		Use:     "search [WORD...]",
		Short:   "List the modules that have each word in their name, description, tags or provisions",
		Example: "  outfit module search database\n  outfit module search --type provider --type core",
		RunE: func(command *cobra.Command, words []string) error {
			query := module.Query{Words: words}
			for _, label := range types {
				if err := addType(&query, label); err != nil {
					return err
				}
			}
			return a.search(command.Context(), query)
		},
	}
	command.Flags().StringSliceVar(&types, "type", nil, "only modules of this `type`, or from a repository of this type")
	return command
}

// addType takes a label for a type of module or of repository, whichever the query still lacks.
func addType(query *module.Query, label string) error {
	if query.ModuleType == "" {
		if err := query.ModuleType.UnmarshalText([]byte(label)); err == nil {
			return nil
		}
	}
	if query.RepositoryType == "" {
		if err := query.RepositoryType.UnmarshalText([]byte(label)); err == nil {
			return nil
		}
	}
	return fault.Invalid.Errorf("--type %s: give one type of module (taskserv, provider, cluster), "+
		"one of repository (core, extensions, platform, workspace), or one of each", label)
}

func (a *app) search(ctx context.Context, query module.Query) error {
	p, err := project.Bare(a.folder)
	if err != nil {
		return err
	}
	matches, err := module.Search(ctx, p, query, a.moduleOptions())
	a.report = &searchReport{Modules: matches}
	rows := []string{"NAME\tVERSION\tREPOSITORY\tTYPE\tDESCRIPTION\n"}
	for _, m := range matches {
		from := string(m.Repository)
		if m.HiddenBy != "" {
			from += fmt.Sprintf(" (hidden by %s)", m.HiddenBy)
		}
		description := strings.Join(strings.Fields(m.Description), " ")
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", m.Name, m.Version, from, m.Type, description))
	}
	if len(matches) > 0 {
		a.print(aligned(rows))
	} else if err == nil {
		a.print("No module matches.\n")
	}
	return err
}

func (a *app) publishCommand() *cobra.Command {
	var to string
	command := &cobra.Command{
		Use:   "publish MODULE --to DESTINATION",
		Short: "Validate and pack a module, and add its version to a repository",
		Long: "Validate and pack a module, and add its version to a repository. MODULE is a name in\n" +
			"./modules or a folder. A version that is there already is never overwritten.",
		Example: "  outfit module publish postgres --to core\n  outfit module publish . --to oci://registry.example.com/modules\n" +
			"  outfit module publish postgres --to http-layout:/srv/www/modules",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return a.publish(command.Context(), args[0], to) },
	}
	command.Flags().StringVar(&to, "to", "", "the `destination`: a repository of the project, oci://HOST/NAMESPACE, http-layout:FOLDER or local:FOLDER")
	return command
}

func (a *app) publish(ctx context.Context, target, to string) error {
	if to == "" {
		return fault.Invalid.Errorf("publish needs --to: a repository of the project, oci://HOST/NAMESPACE, http-layout:FOLDER or local:FOLDER")
	}
	p, err := a.orNone(project.Bare(a.folder))
	if err != nil {
		return err
	}
	result, err := module.Publish(ctx, p, target, to, a.moduleOptions())
	if err != nil {
		return err
	}
	a.report = &publishReport{Publication: result}
	if result.Published {
		a.printf("Published %s %s to %s (%s)\n", result.Name, result.Version, to, result.Digest)
	} else {
		a.printf("%s already has %s %s with this very content (%s)\n", to, result.Name, result.Version, result.Digest)
	}
	return nil
}
