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
	"github.com/outfit/outfit/internal/gate/waive"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
)

const mostWaiversShown = 20

func (a *app) showVerdicts(results []gate.Result) {
	a.print(a.verdictsText(results))
	a.warnOf(results)
}

func (a *app) warnOf(results []gate.Result) {
	for _, result := range results {
		for _, warning := range result.Warnings {
			a.progress.Warn(fmt.Sprintf("image %s: %s", result.Name, warning))
		}
	}
}

func (a *app) verdictsText(results []gate.Result) string {
	var out strings.Builder
	for _, result := range results {
		out.WriteString(a.verdictText(result, false))
	}
	return out.String()
}

// verdictText lists the worst blocking findings, or with everything all findings.
func (a *app) verdictText(result gate.Result, everything bool) string {
	name := result.Name
	if result.Digest != "" {
		name, _, _ = strings.Cut(name, "@sha")
		name = state.Tagged(resource.Image{Name: name, Digest: result.Digest}.Short(), result.Tag)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%-10s  %s  %s\n", result.Verdict, name, result.Reason)
	out.WriteString(coverageText(result.Judgement))
	out.WriteString(waivedText(result.Findings))
	out.WriteString(upgradesText(result, everything))
	if everything {
		out.WriteString(findingsText(result.Judgement, result.Findings[len(result.Blocking()):]))
	}
	out.WriteString(a.waiverHint(result))
	return out.String()
}

func waivedText(findings []policy.Finding) string {
	waived := 0
	for _, f := range findings {
		if f.Waived {
			waived++
		}
	}
	if waived == 0 {
		return ""
	}
	return fmt.Sprintf("    waived: %s\n", text.Count(waived, "finding"))
}

// coverageText adds up the platforms, and leaves out what the reason has said.
func coverageText(j policy.Judgement) string {
	var ecosystems []policy.Covered
	var platforms []string
	for _, covered := range j.Covered {
		platforms = append(platforms, covered.Platform)
		if last := len(ecosystems) - 1; last >= 0 && ecosystems[last].Ecosystem == covered.Ecosystem {
			ecosystems[last].Packages += covered.Packages
		} else {
			ecosystems = append(ecosystems, covered)
		}
	}
	slices.Sort(platforms)
	var out strings.Builder
	if len(ecosystems) > 0 {
		fmt.Fprintf(&out, "    covered: %s on %s\n", ecosystemsText(ecosystems), strings.Join(slices.Compact(platforms), ", "))
	}
	for _, remark := range j.NotCovered {
		if !strings.Contains(j.Reason, remark) {
			fmt.Fprintf(&out, "    not covered: %s\n", remark)
		}
	}
	return out.String()
}

func ecosystemsText(ecosystems []policy.Covered) string {
	var parts []string
	for _, covered := range ecosystems {
		dated := "undated advisories"
		if !covered.AdvisoryDate.IsZero() {
			dated = "advisories of " + policy.DayOf(covered.AdvisoryDate).String()
		}
		parts = append(parts, fmt.Sprintf("%s (%s, %s)", covered.Ecosystem, text.Count(covered.Packages, "package"), dated))
	}
	return strings.Join(parts, ", ")
}

// waiverHint points to `outfit waive`. That takes only the project's locked images, so another gets entries to paste.
func (a *app) waiverHint(result gate.Result) string {
	switch {
	case result.MissingFeeds != "":
		return "    " + result.MissingFeeds + "\n"
	case len(result.NeededWaivers) == 0, result.Unwaivable != "" && strings.Contains(result.Reason, result.Unwaivable):
		return ""
	case result.Unwaivable != "":
		return "    No waiver is offered: " + result.Unwaivable + "\n"
	}
	terms := waive.SuggestedTerms(time.Now())
	isLocked := !result.OnlyHeld && !a.project.Overrides(result.Name)
	if isLocked && slices.ContainsFunc(a.project.Images(), func(i project.Image) bool { return i.Name == result.Name }) {
		command := "outfit waive " + result.Name
		if len(a.project.Spec.Nodes) > 0 && (a.platformsNamed || result.JudgedAllPlatforms()) {
			command += " --all-platforms"
		}
		return fmt.Sprintf("    To admit it as it is: %s --until %s --reason '%s'\n", command, terms.Until, terms.Reason)
	}
	var rows []string
	for _, w := range terms.For(result) {
		rows = append(rows, fmt.Sprintf("      - %s\n", waive.Entry(w)))
	}
	rows = shortened(rows, mostWaiversShown, "      ... and %d more\n")
	return "    To admit it as it is, add to gate.waivers:\n" + strings.Join(rows, "")
}

// aligned lines up the tab-separated cells of some lines.
func aligned(rows []string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprint(table, strings.Join(rows, "")) // a strings.Builder takes every write
	_ = table.Flush()
	return out.String()
}
