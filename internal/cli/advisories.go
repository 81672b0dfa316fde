package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan/advisory"
)

type advisoriesReport struct {
	Advisories []advisoryStatus `json:"advisories"`
	failure
}

type advisoryStatus struct {
	advisory.Status
	// Stale means past gate.max_advisory_age.
	Stale bool `json:"stale"`
}

func (a *app) advisoriesCommand() *cobra.Command {
	command := group("advisories", "Update, import or show the advisories: the project's, or without one your own")
	action := func(act func(context.Context, []string) ([]advisory.Status, error)) func(*cobra.Command, []string) error {
		return func(command *cobra.Command, args []string) error {
			p, err := a.openIfAny(command.Context(), a.withoutModules, project.GateFlags{})
			if err != nil {
				return err
			}
			statuses, err := act(command.Context(), args)
			if err == nil || len(statuses) > 0 {
				a.showAdvisories(p, statuses)
			}
			return err
		}
	}
	command.AddCommand(&cobra.Command{
		Use:     "update [ECOSYSTEM...]",
		Short:   "Download the feeds that have changed, for the project's images and the named ecosystems",
		Example: "  outfit advisories update Debian Go",
		RunE: action(func(ctx context.Context, named []string) ([]advisory.Status, error) {
			return a.gate.UpdateAdvisories(ctx, named)
		}),
	}, &cobra.Command{
		Use:     "import PATH...",
		Short:   "Add OSV records from folders, zips or single files",
		Example: "  outfit advisories import Debian.zip ./own-records",
		Args:    cobra.MinimumNArgs(1),
		RunE: action(func(ctx context.Context, paths []string) ([]advisory.Status, error) {
			for i := range paths {
				paths[i] = project.FromHere(paths[i])
			}
			return a.gate.Advisories.Import(ctx, paths)
		}),
	}, &cobra.Command{
		Use:     "status",
		Short:   "Show how many records each ecosystem has, from where, and how old they are",
		Example: "  outfit advisories status --json",
		Args:    cobra.NoArgs,
		RunE:    action(func(ctx context.Context, _ []string) ([]advisory.Status, error) { return a.gate.Advisories.Status(ctx) }),
	})
	return command
}

func (a *app) showAdvisories(p *project.Project, statuses []advisory.Status) {
	report := &advisoriesReport{Advisories: []advisoryStatus{}}
	limit := time.Duration(p.Spec.Gate.MaxAdvisoryAge)
	var rows []string
	for _, status := range statuses {
		stale := limit > 0 && a.gate.Now().Sub(status.Date) > limit
		dated := "undated"
		if !status.Date.IsZero() {
			dated = "dated " + status.Date.UTC().Format(time.DateOnly)
		}
		if stale {
			dated += ", too old"
		}
		report.Advisories = append(report.Advisories, advisoryStatus{status, stale})
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\n", status.Ecosystem, text.Count(status.Records, "record"), dated, status.Source))
	}
	a.report = report
	a.print(aligned(rows))
	if len(rows) == 0 {
		a.print("There are no advisories yet. Feeds are downloaded when an image needs them, or by `outfit advisories update ECOSYSTEM`.\n")
	}
}
