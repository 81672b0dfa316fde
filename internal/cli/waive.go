package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/gate/waive"
	"github.com/outfit/outfit/internal/project"
)

type waiveReport struct {
	Waivers []policy.Waiver `json:"waivers"`
	Written bool            `json:"written"`
	failure
}

func (a *app) waiveCommand() *cobra.Command {
	var until, reason string
	var yes, allPlatforms bool
	command := &cobra.Command{
		Use:   "waive IMAGE... --until DATE --reason TEXT",
		Short: "Add waivers to outfit.yaml for the findings that block some images today",
		Long: "Add a waiver to outfit.yaml for each finding that blocks these images today. A later finding\n" +
			"still blocks. The rest of the file stays as it is. Malware and a missing signature are never waived.",
		Example: "  outfit waive postgres/server --until 2027-03-01 --reason 'upstream has not rebuilt it yet'",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			if !command.Flags().Changed("until") || !command.Flags().Changed("reason") {
				return fault.Invalid.Errorf("waive needs --until DATE and --reason TEXT")
			}
			terms, err := waive.ParseTerms(until, reason, time.Now())
			if err != nil {
				return err
			}
			return a.waive(command.Context(), names, terms, allPlatforms, yes)
		},
	}
	command.Flags().StringVar(&until, "until", "", "the waivers' last `day`, as YYYY-MM-DD in UTC")
	command.Flags().StringVar(&reason, "reason", "", "why it is safe to run the images as they are, as `text`")
	command.Flags().BoolVar(&allPlatforms, "all-platforms", false, "also for the platforms that no node uses, as a bundle or serve needs")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	return command
}

func (a *app) waive(ctx context.Context, names []string, terms waive.Terms, allPlatforms, yes bool) error {
	p, err := a.open(ctx)
	if err != nil {
		return err
	}
	nodes := a.gate.PlatformsOf(p)
	if allPlatforms {
		nodes = nil
	}
	change, err := waive.Prepare(ctx, p, a.gate, names, nodes, terms)
	if err != nil {
		return err
	}
	report := &waiveReport{Waivers: change.Waivers}
	a.report = report
	if len(change.Waivers) == 0 {
		a.printf("Nothing blocks %s, so there is nothing to waive. To extend a waiver, change its `until` in %s.\n", text.Some(names), project.File)
		return nil
	}
	plan := waiversText(change.Waivers)
	a.print(plan)
	if !yes {
		if err := a.confirm(ctx, plan, fmt.Sprintf("Add %s?", text.Count(len(change.Waivers), "waiver")), "written"); err != nil {
			return err
		}
	}
	if err := change.Write(); err != nil {
		return err
	}
	report.Written = true
	a.printf("Added %s to %s.\n", text.Count(len(change.Waivers), "waiver"), project.File)
	for _, expired := range change.Expired {
		a.progress.Note(fmt.Sprintf("%s expired after %s, and can be removed", expired, expired.Until))
	}
	return nil
}

func waiversText(waivers []policy.Waiver) string {
	var out strings.Builder
	fmt.Fprintf(&out, "gate.waivers in %s gets:\n", project.File)
	for _, w := range waivers {
		fmt.Fprintf(&out, "  + %s\n", waive.Entry(w))
	}
	if slices.ContainsFunc(waivers, policy.Waiver.IsForWholeImage) {
		out.WriteString("An image that is waived as unassessed or end-of-life may have vulnerabilities that no scan will show.\n")
	}
	return out.String()
}
