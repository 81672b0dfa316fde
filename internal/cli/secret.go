package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/secret"
)

const maxSecretSize = 1 << 20

type secretsReport struct {
	Secrets []secret.Entry `json:"secrets"`
	failure
}

func (a *app) secretCommand() *cobra.Command {
	command := group("secret", "Supply, read, rotate and list secrets")
	command.AddCommand(&cobra.Command{
		Use:   "set MODULE/NAME|RECORD",
		Short: "Supply a secret, or a record's key, from standard input",
		Long: "Supply a secret, or a record's key, from standard input. The line break after a value\n" +
			"of one line is dropped. Nodes get it with the next apply.",
		Example: "  outfit secret set shop/api-token < token.txt",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("secret set takes one name, and reads the value from standard input")
			}
			return nil
		},
		RunE: a.withVault(a.setSecret),
	}, a.secretUnsetCommand(), a.secretGetCommand(), &cobra.Command{
		Use:   "rotate NAME",
		Short: "Mint a secret anew, for the next apply",
		Long: "Mint a secret anew, for the next apply. NAME is as `outfit secret list` shows it, or\n" +
			"MODULE/NAME for that on every node, or a provision for all its credentials.",
		Example: "  outfit secret rotate web1/shop/database\n  outfit secret rotate postgres/admin\n  outfit secret rotate database",
		Args:    cobra.ExactArgs(1),
		RunE:    a.withVault(a.rotateSecret),
	}, &cobra.Command{
		Use:     "list",
		Short:   "List secrets and who can open them, but never their values",
		Example: "  outfit secret list",
		Args:    cobra.NoArgs,
		RunE:    a.withVault(a.listSecrets),
	})
	return command
}

func (a *app) withVault(work func(context.Context, *secret.Vault, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		p, err := a.openAsLocked(command.Context(), a.withModules)
		if err != nil {
			return err
		}
		return work(command.Context(), a.vaultOf(command.Context(), p), args)
	}
}

func (a *app) setSecret(ctx context.Context, v *secret.Vault, args []string) error {
	if err := v.Suppliable(args[0]); err != nil {
		return err
	}
	value, err := a.readSecret(ctx, args[0])
	if err != nil {
		return err
	}
	entry, err := v.Set(args[0], value)
	if err == nil {
		a.report = &secretsReport{Secrets: []secret.Entry{entry}}
		a.printf("Sealed %s to %s. Nodes get it with the next apply.\n", entry.Name, holdersText(entry))
	}
	return err
}

func (a *app) readSecret(ctx context.Context, name string) (string, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.stdin, maxSecretSize+1)) }
	var data []byte
	var err error
	if isTerminal(a.stdin) {
		data, err = a.askHidden(ctx, name)
	} else {
		data, err = awaitInput(ctx, read)
	}
	value := string(data)
	if line, rest, _ := strings.Cut(value, "\n"); rest == "" {
		value = strings.TrimSuffix(line, "\r")
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("reading the secret: %w", err)
	case len(data) > maxSecretSize:
		return "", fault.Invalid.Errorf("the secret is past the limit of 1 MiB, so nothing was set")
	case strings.TrimSpace(value) == "":
		return "", fault.Invalid.Errorf("standard input is empty, so nothing was set")
	}
	return value, nil
}

func (a *app) rotateSecret(_ context.Context, v *secret.Vault, args []string) error {
	rotated, err := v.Rotate(args[0])
	if err != nil {
		return err
	}
	a.report = &secretsReport{Secrets: rotated}
	for _, entry := range rotated {
		a.printf("rotated %s, for %s\n", entry.Name, holdersText(entry))
	}
	a.print("Nodes keep the old value until the next `outfit apply`.\n")
	return nil
}

func (a *app) listSecrets(_ context.Context, v *secret.Vault, _ []string) error {
	entries := orEmpty(v.List())
	rows := []string{"NAME\tKIND\tSTATUS\tSEALED TO\n"}
	a.report = &secretsReport{Secrets: entries}
	for _, entry := range entries {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\n", entry.Name, entry.Kind, entry.Status, holdersText(entry)))
	}
	if len(entries) == 0 {
		rows = []string{"The project has no secrets.\n"}
	}
	a.print(aligned(rows))
	return nil
}

func holdersText(entry secret.Entry) string {
	var holders []string
	if entry.Escrowed {
		holders = append(holders, "the admins")
	}
	for _, node := range entry.Holders {
		holders = append(holders, string(node))
	}
	if len(holders) == 0 {
		return "nobody yet"
	}
	return text.Some(holders)
}
