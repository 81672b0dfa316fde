package cli

import (
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/scan/sbom"
	"github.com/outfit/outfit/internal/secret"
)

// names lists what may follow the arguments so far.
type names func(p *project.Project, args []string) []string

// argumentNames are by command. One that isn't here takes files, or nothing.
var argumentNames = map[string]names{
	"lock":           anyOf(moduleNames, imageNames),
	"mirror":         imageNames,
	"render":         byPosition(nodeNames),
	"plan":           nodeNames,
	"apply":          nodeNames,
	"status":         nodeNames,
	"rollback":       nodeNames,
	"logs":           byPosition(anyOf(nodeNames, loggedAnywhere), loggedNames),
	"job list":       nodeNames,
	"job run":        byPosition(nodeNames, jobNames),
	"backup run":     byPosition(anyOf(nodeNames, instanceNames)),
	"backup list":    byPosition(anyOf(nodeNames, instanceNames)),
	"backup verify":  byPosition(anyOf(nodeNames, instanceNames)),
	"restore":        byPosition(instanceNames),
	"exec":           byPosition(nodeNames, containerNames),
	"run":            byPosition(nodeNames, containerNames),
	"restart":        byPosition(nodeNames, workloadNames),
	"secret get":     byPosition(escrowedNames),
	"secret unset":   byPosition(pendingSecretNames),
	"why":            byPosition(anyOf(moduleNames, imageNames)),
	"secret set":     byPosition(secretNames(true)),
	"secret rotate":  byPosition(secretNames(false)),
	"node forget":    byPosition(enrolledNames),
	"node rename":    byPosition(enrolledNames, nodeNames),
	"volume list":    nodeNames,
	"node empty":     deletedNames,
	"node attest":    nodeNames,
	"module publish": byPosition(moduleNames),
	"scan":           byPosition(imageNames),
	"waive":          imageNames,
	"sbom":           byPosition(imageNames),
}

// addCompletion gives a command and those under it their arguments' and flags' choices.
func (a *app) addCompletion(command *cobra.Command) {
	path := strings.TrimPrefix(command.CommandPath(), "outfit ")
	takesFiles := strings.Contains(command.Use, " FILE") || strings.Contains(command.Use, " PATH")
	if list, has := argumentNames[path]; has {
		command.ValidArgsFunction = a.completing(list)
	} else if path == "volume remove" {
		command.ValidArgsFunction = a.completeRemovable
	} else if !takesFiles && command.ValidArgs == nil || path == "init" {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	among := func(words ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	}
	destinations := repositoryNames
	if path == "rollback" {
		destinations = releaseNumbers
	}
	flags := map[string]cobra.CompletionFunc{
		"directory":    cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		"on-failure":   among("revert", "stop"),
		"unknown-once": among("rerun", "done"),
		"scanner":      among(spec.Builtin.Words()...),
		"format":       among(string(sbom.CycloneDX), string(sbom.SPDX)),
		"type":         among(slices.Concat(spec.ModuleType("").Words(), spec.RepositoryType("").Words())...),
		"to":           a.completing(destinations),
		"via":          a.completing(nodeNames),
		"upgrade-data": a.completing(instanceNames),
	}
	if path == "plan" || path == "apply" {
		flags["image"] = a.completeOverride
	}
	for flag, complete := range flags {
		if command.LocalFlags().Lookup(flag) != nil {
			_ = command.RegisterFlagCompletionFunc(flag, complete) // it only fails for a flag that isn't there
		}
	}
	for _, under := range command.Commands() {
		a.addCompletion(under)
	}
}

func (a *app) completing(list names) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
		// The shell takes what follows a colon for a word of its own.
		if strings.HasPrefix(start, "archive:") || strings.HasPrefix(start, "oci:") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		p := a.loadLeniently(command.Context())
		if p == nil || p.Spec == nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		takesModule := strings.Contains(command.Use, "MODULE[.ID]") // which may have its node's name
		found := slices.DeleteFunc(list(p, args), func(name string) bool {
			return !strings.HasPrefix(name, start) || name == "" || slices.Contains(args, name) && !takesModule
		})
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

// loadLeniently loads the project offline and silently, and tolerates a project that is being edited.
func (a *app) loadLeniently(ctx context.Context) *project.Project {
	options := a.moduleOptions()
	options.Progress = progress.NewLines(io.Discard)
	p, _ := module.Check(ctx, a.folder, options)
	if p == nil {
		p, _ = project.Read(a.folder, new(yamldoc.Faults))
	}
	return p
}

func anyOf(lists ...names) names {
	return func(p *project.Project, args []string) (all []string) {
		for _, list := range lists {
			all = append(all, list(p, args)...)
		}
		return all
	}
}

func byPosition(lists ...names) names {
	return func(p *project.Project, args []string) []string {
		if len(args) >= len(lists) {
			return nil
		}
		return lists[len(args)](p, args)
	}
}

func texts(all iter.Seq[spec.Name]) (found []string) {
	for name := range all {
		found = append(found, string(name))
	}
	return found
}

func nodeNames(p *project.Project, _ []string) []string { return texts(maps.Keys(p.Spec.Nodes)) }

func enrolledNames(p *project.Project, _ []string) []string { return texts(maps.Keys(p.State.Nodes)) }

func deletedNames(p *project.Project, _ []string) (found []string) {
	for _, deleted := range p.DeletedNodes() {
		found = append(found, string(deleted.Name))
	}
	return found
}

func moduleNames(p *project.Project, _ []string) []string {
	found := texts(maps.Keys(p.Modules))
	for _, use := range p.Spec.Named() {
		found = append(found, string(use.Name))
	}
	return found
}

func imageNames(p *project.Project, _ []string) (found []string) {
	for _, i := range p.Images() {
		found = append(found, i.Name)
	}
	return found
}

func secretNames(supplied bool) names {
	return func(p *project.Project, _ []string) (found []string) {
		for _, entry := range (&secret.Vault{Project: p}).List() {
			if supplied == (entry.Kind == state.Supplied || entry.Kind == state.RecordKey) {
				found = append(found, entry.Name)
			}
		}
		return found
	}
}

func releaseNumbers(p *project.Project, _ []string) (found []string) {
	for _, release := range p.State.History() {
		if release.Outcome == state.Applied {
			found = append(found, strconv.Itoa(release.Number))
		}
	}
	return found
}

func repositoryNames(p *project.Project, _ []string) (found []string) {
	for _, repository := range p.Spec.Repositories {
		found = append(found, string(repository.Name))
	}
	return found
}

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "completion bash|zsh|fish",
		Short:     "Print a shell's completion script, which knows the project's nodes, modules and images",
		Example:   "  source <(outfit completion bash)\n  outfit completion fish > ~/.config/fish/completions/outfit.fish",
		ValidArgs: []string{"bash", "zsh", "fish"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) error {
			if a.json {
				return fault.Invalid.Errorf("a completion script isn't JSON")
			}
			switch root := command.Root(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return root.GenZshCompletion(a.stdout)
			default:
				return root.GenFishCompletion(a.stdout, true)
			}
		},
	}
}
