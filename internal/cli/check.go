package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

type checkReport struct {
	Valid  bool           `json:"valid"`
	Faults yamldoc.Faults `json:"faults"`
	// Unchecked are the modules that only a repository could have supplied.
	Unchecked []spec.Name `json:"unchecked"`
	failure
}

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Validate the project offline and report every fault at once",
		Example: "  outfit check\n  outfit check --locked --json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.check(command.Context())
		},
	}
}

func (a *app) check(ctx context.Context) error {
	a.offline = true
	p, err := module.Check(ctx, a.folder, a.moduleOptions())
	if err == nil {
		err = p.Switches.Err()
	}
	result := &checkReport{Valid: err == nil && p.State.Gaps() == nil, Faults: yamldoc.Faults{}, Unchecked: []spec.Name{}}
	a.report = result
	result.Faults.Absorb(err)
	if err == nil {
		err = cmp.Or(p.State.Gaps(), a.requireCurrentLock(ctx))
	}
	if err != nil {
		return err
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(p.Warnings))) {
		a.progress.Warn(warning)
	}
	for _, listed := range a.vaultOf(ctx, p).List() {
		if listed.Status == secret.Missing && listed.Kind != state.FleetWide {
			a.progress.Warn(fmt.Sprintf("the secret %s hasn't been supplied; `outfit secret set %[1]s` reads it from standard input", listed.Name))
		}
	}
	extent := ""
	result.Unchecked = append(result.Unchecked, p.Unread...)
	if len(p.Unread) > 0 {
		extent = " as far as can be told offline"
		a.progress.Warn(fmt.Sprintf("not checked, for want of a repository: %s; `outfit lock` fetches and checks them", text.Some(p.Unread)))
	}
	a.printf("%s is valid%s: %s, %s, %s\n", p.Spec.Name, extent,
		text.Count(len(p.Spec.Nodes), "node"), text.Count(len(p.Modules), "module"), text.Count(len(p.Images()), "image"))
	return nil
}
