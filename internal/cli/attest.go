package cli

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/node/attestation"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

type attestReport struct {
	Nodes []fleet.Attested `json:"nodes"`
	File  string           `json:"file,omitempty"`
	failure
}

func (a *app) attestCommand() *cobra.Command {
	var record, force bool
	command := &cobra.Command{
		Use:     "attest [NODE...]",
		Short:   "Check a fresh TPM quote against each node's attestation file",
		Example: "  outfit node attest web1 --record\n  outfit node attest",
		RunE: func(command *cobra.Command, names []string) error {
			if record && len(names) != 1 || force && !record {
				return fault.Invalid.Errorf("--record takes one node, and --force goes only with it")
			}
			f, err := a.openBareFleet(command.Context(), project.WithState)
			if err != nil {
				return err
			} else if record {
				return a.recordAttestation(command.Context(), f, names, force)
			}
			results, err := inventory.Attest(command.Context(), f, names)
			a.tellAttested(results)
			return err
		},
	}
	command.Flags().BoolVar(&record, "record", false, "write the node's present measurements as a starting configuration")
	command.Flags().BoolVar(&force, "force", false, "with --record, replace the file")
	return command
}

func (a *app) tellAttested(results []fleet.Attested) {
	a.report = &attestReport{Nodes: append([]fleet.Attested{}, results...)}
	for _, r := range results {
		if matching := slices.DeleteFunc(slices.Clone(r.Registers), func(r attestation.Reading) bool { return !r.Matches() }); r.Passed {
			a.printf("%s: attested, %d of %s as expected\n", r.Name, len(matching), text.Count(len(r.Registers), "register"))
		}
		if r.Enrolled {
			a.printf("%s: its TPM's key is now enrolled; commit %s\n", r.Name, state.Folder)
		}
	}
}

func (a *app) recordAttestation(ctx context.Context, f *fleet.Fleet, names []string, force bool) error {
	nodes, err := f.Project.Nodes(names)
	if err != nil {
		return err
	}
	name, stated := nodes[0], f.Project.Spec.Nodes[nodes[0]].Attestation
	file := cmp.Or(stated, spec.LocalPath(name+".attestation.json"))
	if _, err := os.Lstat(f.Project.Path(file)); err == nil && !force {
		return fault.WithHint(fault.Invalid.Errorf("%s exists", file), "pass --force to replace it")
	}
	config, results, err := inventory.Record(ctx, f, name)
	if err == nil {
		err = atomicfile.WriteFile(f.Project.Path(file), config.Encode(), 0o644)
	}
	if err != nil {
		return err
	}
	a.tellAttested(results)
	a.report = &attestReport{Nodes: results, File: string(file)}
	a.printf("Wrote %s. It is only as good as the node is now.\n", file)
	if stated == "" {
		a.printf("To enforce it, give the node `attestation: %s` in %s.\n", file, project.File)
	}
	return nil
}
