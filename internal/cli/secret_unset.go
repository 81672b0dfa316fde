package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/secret"
)

func (a *app) secretUnsetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unset MODULE/NAME|RECORD",
		Short: "Take back a `secret set` that hasn't been applied",
		Long: "Take back a `secret set` that hasn't been applied. The secret returns to the value that nodes have,\n" +
			"or to none. Once an apply has given the new value to any node, it can only be replaced.",
		Example: "  outfit secret unset shop/api-token",
		Args:    cobra.ExactArgs(1),
		RunE:    a.withVault(a.unsetSecret),
	}
}

func (a *app) unsetSecret(_ context.Context, v *secret.Vault, args []string) error {
	entry, restored, err := v.Unset(args[0])
	if err != nil {
		return err
	}
	a.report = &secretsReport{Secrets: []secret.Entry{entry}}
	if restored {
		a.printf("Took back the new value of %s. It has its earlier value again.\n", entry.Name)
	} else {
		a.printf("Took back %s. It has no value now.\n", entry.Name)
	}
	return nil
}
