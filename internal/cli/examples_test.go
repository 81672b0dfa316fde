package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// calls returns the arguments of each call of Outfit in a script.
func calls(t *testing.T, script string) (all [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, script)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, is := node.(*syntax.CallExpr); is && len(call.Args) > 0 && filepath.Base(call.Args[0].Lit()) == "outfit" {
			all = append(all, imagetest.Must(expand.Fields(&expand.Config{}, call.Args[1:]...)))
		}
		return true
	})
	return all
}

// parsed returns the command, and the arguments that aren't flags.
func parsed(args []string) (*cobra.Command, []string, error) {
	command, rest, err := new(app).rootCommand().Find(args)
	if command.InitDefaultHelpFlag(); err == nil {
		command.InitDefaultVersionFlag()
		err = command.ParseFlags(rest)
	}
	return command, command.Flags().Args(), err
}

func mustBeWhole(t *testing.T, where, script string) {
	t.Helper()
	for _, args := range calls(t, script) {
		command, rest, err := parsed(args)
		if err == nil {
			err = command.ValidateArgs(rest)
		}
		if err != nil {
			t.Errorf("%s: outfit %s: %v", where, strings.Join(args, " "), err)
		}
	}
}

func TestEachCommandsHelpHasExamplesThatParse(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		// Only the operator runs a stage.
		if !command.HasSubCommands() && command.Parent().Name() != "stage" && !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s has no example", command.CommandPath())
		}
		mustBeWhole(t, command.CommandPath(), command.Example)
		for _, under := range command.Commands() {
			visit(under)
		}
	}
	visit(new(app).rootCommand())
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	inline := regexp.MustCompile("`outfit ([a-z][^`|]*)`")
	for _, page := range append(imagetest.Must(filepath.Glob("../../docs/*.md")), "../../README.md", "../../CONTRIBUTING.md") {
		if filepath.Base(page) == "commands.md" {
			continue
		}
		for _, block := range clitest.Blocks(page) {
			if block.Language == "sh" {
				mustBeWhole(t, page, block.Text)
			}
		}
		for _, match := range inline.FindAllStringSubmatch(string(imagetest.Must(os.ReadFile(page))), -1) {
			if command, rest, err := parsed(strings.Fields(match[1])); err != nil || command.HasSubCommands() && len(rest) > 0 {
				t.Errorf("%s: %s: %v", page, match[0], err)
			}
		}
	}
}

func TestCompletionIsKeyedByCommandsThatExist(t *testing.T) {
	for path := range argumentNames {
		if command, _, err := parsed(strings.Fields(path)); err != nil || command.CommandPath() != "outfit "+path {
			t.Errorf("there is no command %q", path)
		}
	}
}
