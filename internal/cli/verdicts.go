package cli

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
)

// mostFindingsShown keeps a neglected image from burying the other verdicts.
const mostFindingsShown = 20

func (a *app) showVerdicts(results []gate.Result) {
	a.print(verdictsText(results, time.Now()))
	a.warnOf(results)
}

func (a *app) warnOf(results []gate.Result) {
	for _, result := range results {
		for _, warning := range result.Warnings {
			a.progress.Warn(fmt.Sprintf("image %s: %s", result.Name, warning))
		}
	}
}

func verdictsText(results []gate.Result, now time.Time) string {
	var out strings.Builder
	for _, result := range results {
		out.WriteString(verdictText(result, now, false))
	}
	return out.String()
}

// verdictText lists the blocking findings, or with everything all of them.
func verdictText(result gate.Result, now time.Time, everything bool) string {
	name := result.Name
	if result.Digest != "" {
		name, _, _ = strings.Cut(name, "@sha")
		name = resource.Image{Name: name, Digest: result.Digest}.Short()
	}
	findings, waivers := findingRows(result.Findings, everything), waiverRows(result.Name, result.NeededWaivers, now)
	if !everything {
		findings, waivers = firstLines(findings), firstLines(waivers)
	}
	text := fmt.Sprintf("%-10s  %s  %s\n", result.Verdict, name, result.Reason) + coverageText(result.Judgement) + aligned(findings)
	if len(waivers) > 0 {
		text += "    To admit it as it is, add to gate.waivers:\n" + strings.Join(waivers, "")
	}
	return text
}

// coverageText adds up the platforms, and leaves out what the reason has said.
func coverageText(j policy.Judgement) string {
	var covered []string
	var platforms []string
	for rest := j.Covered; len(rest) > 0; {
		first, packages := rest[0], 0
		for ; len(rest) > 0 && rest[0].Ecosystem == first.Ecosystem; rest = rest[1:] {
			packages, platforms = packages+rest[0].Packages, append(platforms, rest[0].Platform)
		}
		dated := "undated advisories"
		if !first.AdvisoryDate.IsZero() {
			dated = "advisories of " + first.AdvisoryDate.UTC().Format(time.DateOnly)
		}
		covered = append(covered, fmt.Sprintf("%s (%s, %s)", first.Ecosystem, text.Count(packages, "package"), dated))
	}
	var out strings.Builder
	if slices.Sort(platforms); len(covered) > 0 {
		fmt.Fprintf(&out, "    covered: %s on %s\n", strings.Join(covered, ", "), strings.Join(slices.Compact(platforms), ", "))
	}
	for _, remark := range j.NotCovered {
		if !strings.Contains(j.Reason, remark) {
			fmt.Fprintf(&out, "    not covered: %s\n", remark)
		}
	}
	return out.String()
}

// findingRows has each finding once for all platforms.
func findingRows(findings []policy.Finding, everything bool) []string {
	var rows []string
	for _, f := range findings {
		if !f.Blocking && !everything {
			continue
		}
		row := fmt.Sprintf("    %s\t%s\t%s %s\t%s\t%s", f.ID, f.Severity, f.Package, f.Version, f.Remedy(), f.Path)
		if f.Waived {
			row += "\twaived"
		} else if f.Blocking && everything {
			row += "\tblocks"
		}
		rows = append(rows, row+"\n")
	}
	return slices.Compact(rows)
}

func waiverRows(image string, ids []string, now time.Time) []string {
	var rows []string
	for _, id := range ids {
		rows = append(rows, fmt.Sprintf("      - %s\n", policy.SuggestWaiver(image, id, now)))
	}
	return rows
}

// aligned lines up the tab-separated cells of some lines.
func aligned(rows []string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprint(table, strings.Join(rows, "")) // a strings.Builder takes every write
	_ = table.Flush()
	return out.String()
}

func firstLines(lines []string) []string {
	if more := len(lines) - mostFindingsShown; more > 1 {
		return append(lines[:mostFindingsShown], fmt.Sprintf("    ... and %d more; `outfit scan` and --json list all\n", more))
	}
	return lines
}
