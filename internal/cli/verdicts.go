package cli

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/policy"
)

// mostFindingsShown keeps a neglected image from burying the other verdicts.
const mostFindingsShown = 20

func (a *app) showVerdicts(results []gate.Result) {
	a.print(verdictsText(results, time.Now()))
	for _, result := range results {
		for _, warning := range result.Warnings {
			a.progress.Warn(fmt.Sprintf("image %s: %s", result.Name, warning))
		}
	}
}

func verdictsText(results []gate.Result, now time.Time) string {
	var out strings.Builder
	for _, result := range results {
		name := result.Name
		if result.Digest != "" {
			name = decl.Image{Name: result.Name, Digest: result.Digest}.Short()
		}
		fmt.Fprintf(&out, "%-10s  %s  %s\n", result.Verdict, name, result.Reason)
		switch result.Verdict {
		case policy.Rejected:
			out.WriteString(findingsText(result.Findings))
			out.WriteString(waiversText(result.Name, result.NeededWaivers, now))
		case policy.Unassessed:
			out.WriteString(waiversText(result.Name, result.NeededWaivers, now))
		case policy.Accepted, policy.Pending, policy.Failed:
		}
	}
	return out.String()
}

// findingsText lists the blocking findings, once for all platforms.
func findingsText(findings []policy.Finding) string {
	var rows []string
	for _, f := range findings {
		if f.Blocking {
			rows = append(rows, fmt.Sprintf("    %s\t%s\t%s %s\t%s\t%s\n", f.ID, f.Severity, f.Package, f.Version, f.Remedy(), f.Path))
		}
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprint(table, firstLines(slices.Compact(rows))) // a strings.Builder takes every write
	_ = table.Flush()
	return out.String()
}

func waiversText(image string, ids []string, now time.Time) string {
	var rows []string
	for _, id := range ids {
		rows = append(rows, fmt.Sprintf("      - %s\n", policy.SuggestWaiver(image, id, now)))
	}
	return "    To admit it as it is, add to gate.waivers:\n" + firstLines(rows)
}

func firstLines(lines []string) string {
	if more := len(lines) - mostFindingsShown; more > 1 {
		lines = append(lines[:mostFindingsShown], fmt.Sprintf("    ... and %d more; --json lists all findings\n", more))
	}
	return strings.Join(lines, "")
}
