package cli

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/secret"
)

type secretValueReport struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	failure
}

func (a *app) secretGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "get NAME",
		Short: "Print an escrowed secret, with an admin's key",
		Long: "Print an escrowed secret, with an admin's key. NAME is as `outfit secret list` shows it.\n" +
			"The value is printed exactly, with no line break added.",
		Example: "  outfit secret get db1/postgres/admin\n  outfit secret get shop/api-token > token.txt",
		Args:    cobra.ExactArgs(1),
		RunE:    a.withVault(a.getSecret),
	}
}

func (a *app) getSecret(_ context.Context, v *secret.Vault, args []string) error {
	entry, value, err := v.Get(args[0])
	switch {
	case err != nil:
		return err
	case a.json && !utf8.ValidString(value):
		return fault.Invalid.Errorf("the secret %s isn't text, so JSON can't hold it; leave out --json", entry.Name)
	case a.json:
		a.report = &secretValueReport{Name: entry.Name, Value: value}
		return nil
	}
	a.writeDocument([]byte(value))
	if isTerminal(a.stdout) && !strings.HasSuffix(value, "\n") {
		a.tell("\n") // before the shell's prompt
	}
	return nil
}
