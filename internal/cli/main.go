// Package cli is the command line: a file per command, which takes flags in, calls a
// workflow and writes its result out.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/node/agent"
)

var errInterrupted = errors.New("interrupted; run the command again to carry on")

// Main runs the command in os.Args and returns its exit code.
func Main() int {
	if agent.Invoked(os.Args) {
		return agent.Main()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// After the first signal, a second one ends the program at once.
	context.AfterFunc(ctx, stop)
	// A reader that goes away, as in `outfit apply | head`, must not end an apply halfway.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	command, err := a.rootCommand().ExecuteContextC(ctx)
	a.close()
	switch {
	case err != nil && !a.started:
		a.json = a.json || slices.Contains(ownArguments(), "--json")
		err = fault.WithHint(fault.Invalid.Errorf("%s", strings.TrimSpace(err.Error())), usageHint(command))
	case err != nil && ctx.Err() != nil:
		err = errInterrupted
	}
	return a.finish(err)
}

// ownArguments leaves out those of a command that Outfit is to run.
func ownArguments() []string {
	if dash := slices.Index(os.Args, "--"); dash >= 0 {
		return os.Args[:dash]
	}
	return os.Args
}

func usageHint(command *cobra.Command) string {
	if !command.HasParent() || command.HasSubCommands() {
		return fmt.Sprintf("see `%s --help`", command.CommandPath())
	}
	return fmt.Sprintf("it is `%s %s`; see `%s --help`", command.Parent().CommandPath(), command.Use, command.CommandPath())
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "outfit",
		Short: "Deploy software to Linux machines, with every image pinned, scanned and admitted",
		Long: `Outfit takes software from upstream registries to Linux machines and Kubernetes clusters,
and deploys no image until it has been pinned, scanned and admitted.

A later step runs the earlier ones that it needs, so "outfit apply" alone does it all.

Exit codes: 0 done, 1 something failed, 2 the command line or a file is wrong,
3 refused by policy, 4 --check or --locked found a difference.`,
		Example:           "  outfit init --from compose.yaml --ssh web1\n  outfit apply\n  outfit why CVE-2024-0727",
		Version:           version.Outfit,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRun:  func(command *cobra.Command, _ []string) { a.started = command.Name() != cobra.ShellCompRequestCmd },
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.folder, "directory", "C", ".", "the project's `folder`")
	flags.BoolVar(&a.json, "json", false, "print one JSON document on standard output")
	flags.BoolVar(&a.offline, "offline", false, "contact no repository, upstream or advisory feed")
	flags.BoolVar(&a.locked, "locked", false, "fail rather than change outfit.lock")
	cobra.EnableCommandSorting = false // they stand in the order in which they are used
	addUnder(root, "From a project to its nodes:",
		a.initCommand(), a.checkCommand(), a.lockCommand(), a.mirrorCommand(), a.renderCommand(),
		a.planCommand(), a.applyCommand(), a.rollbackCommand())
	addUnder(root, "Seeing what is there:",
		a.statusCommand(), a.historyCommand(), a.logsCommand(), a.whyCommand(), a.outdatedCommand(), a.reportCommand())
	addUnder(root, "Working with what runs:", a.execCommand(), a.runCommand(), a.restartCommand(), a.jobCommand())
	addUnder(root, "Data:", a.volumeCommand(), a.backupCommand(), a.restoreCommand())
	addUnder(root, "Secrets, state and modules:",
		a.secretCommand(), a.stateCommand(), a.nodeCommand(), a.moduleCommand(), a.bundleCommand())
	addUnder(root, "Images:",
		a.scanCommand(), a.waiveCommand(), a.sbomCommand(), a.advisoriesCommand(), a.serveCommand(), a.pruneCommand())
	addUnder(root, "Kubernetes:", a.clusterCommand(), a.stageCommand())
	root.AddCommand(a.schemasCommand(), a.completionCommand(), a.versionCommand())
	a.addCompletion(root)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it was just added
	help.Example = "  outfit help secret set"
	help.Args = func(_ *cobra.Command, args []string) error {
		_, _, err := root.Find(args)
		return err
	}
	return root
}

func addUnder(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

// group returns a command that only has others under it.
func group(use, short string) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var names []string
			for _, under := range command.Commands() {
				names = append(names, under.Name())
			}
			return fault.Invalid.Errorf("%s needs %s", use, text.Either(names))
		},
	}
}
