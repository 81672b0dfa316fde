package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/project"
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
			}
			if record {
				return a.recordAttestation(command.Context(), f, names[0], force)
			}
			results, err := inventory.Attest(command.Context(), f, names)
			a.showAttested(results)
			return err
		},
	}
	command.Flags().BoolVar(&record, "record", false, "write the node's present measurements as a starting configuration")
	command.Flags().BoolVar(&force, "force", false, "with --record, replace the file")
	return command
}

func (a *app) showAttested(results []fleet.Attested) {
	a.report = &attestReport{Nodes: orEmpty(results)}
	for _, r := range results {
		matching := 0
		for _, reading := range r.Registers {
			if reading.Matches() {
				matching++
			}
		}
		if r.Passed {
			a.printf("%s: attested, %d of %s as expected\n", r.Name, matching, text.Count(len(r.Registers), "register"))
		}
		if r.Enrolled {
			a.printf("%s: its TPM's key is now enrolled; commit %s\n", r.Name, state.Folder)
		}
	}
}

func (a *app) recordAttestation(ctx context.Context, f *fleet.Fleet, node string, force bool) error {
	recording, err := inventory.Record(ctx, f, node, force)
	if err != nil {
		return err
	}
	nodes := []fleet.Attested{recording.Node}
	a.showAttested(nodes)
	a.report = &attestReport{Nodes: nodes, File: string(recording.File)}
	a.printf("Wrote %s. It is only as good as the node is now.\n", recording.File)
	if !recording.Enforced {
		a.printf("To enforce it, give the node `attestation: %s` in %s.\n", recording.File, project.File)
	}
	return nil
}
