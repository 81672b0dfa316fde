package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
)

// These keep a neglected image from burying the other verdicts.
const (
	mostUpgradesShown = 10
	mostFindingsShown = 5
)

// upgradesText lists the blocking findings under the change that clears them. With everything it leaves none out.
func upgradesText(result gate.Result, everything bool) string {
	j := result.Judgement
	listsAll := "`outfit scan " + strings.ReplaceAll(result.Name, "%", "%%") + "` lists all\n"
	var groups []string
	for _, upgrade := range j.Upgrades {
		rows := upgradeRows(j, upgrade, everything)
		if !everything {
			rows = shortened(rows, mostFindingsShown, "      ... and %d more; "+listsAll)
		}
		groups = append(groups, upgradeHeading(upgrade)+aligned(rows))
	}
	if !everything {
		groups = shortened(groups, mostUpgradesShown, "    ... and %d more packages; "+listsAll)
	}
	return strings.Join(groups, "")
}

func upgradeHeading(upgrade policy.Upgrade) string {
	heading := "    " + upgrade.String()
	if layers := upgrade.Layers(); len(layers) > 0 {
		heading += ", from " + text.Some(layers)
	}
	if running := upgrade.Running(); running > 0 {
		heading += fmt.Sprintf("; %d already running", running)
	}
	return heading + "\n"
}

// upgradeRows has one row for each vulnerability, however many binary packages and platforms have it.
func upgradeRows(j policy.Judgement, upgrade policy.Upgrade, everything bool) []string {
	byID := map[string][]policy.Finding{}
	for _, f := range upgrade.Findings {
		byID[f.ID] = append(byID[f.ID], f)
	}
	var rows []string
	for _, id := range upgrade.Clears {
		findings := byID[id]
		shown := findings[0]
		if slices.ContainsFunc(findings, func(f policy.Finding) bool { return f.Package != shown.Package }) {
			shown.Package = upgrade.Package
		}
		effect := ""
		if everything {
			effect = effectOf(shown)
		}
		rows = append(rows, "  "+findingRow(shown, effect, platformRemark(j, findings...), runningRemark(shown)))
	}
	return rows
}

// findingsText lists some of a verdict's findings, each once for all platforms.
func findingsText(j policy.Judgement, findings []policy.Finding) string {
	var rows []string
	for _, f := range policy.AcrossPlatforms(findings) {
		rows = append(rows, findingRow(f, effectOf(f), platformRemark(j, f)))
	}
	return aligned(rows)
}

// findingRow ends with those remarks that aren't empty.
func findingRow(f policy.Finding, remarks ...string) string {
	row := fmt.Sprintf("    %s\t%s\t%s %s\t%s\t%s", f.ID, f.Severity, f.Package, f.Version, f.Remedy(), f.Path)
	remarks = slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" })
	if len(remarks) > 0 {
		row += "\t" + strings.Join(remarks, "; ")
	}
	return row + "\n"
}

func effectOf(f policy.Finding) string {
	switch {
	case f.Blocking:
		return "blocks"
	case f.Waived:
		return "waived"
	case f.NotAffected != "":
		return "doesn't apply: " + f.NotAffected
	default:
		return ""
	}
}

func platformRemark(j policy.Judgement, findings ...policy.Finding) string {
	if platforms := j.OnlyOn(findings...); platforms != "" {
		return "only on " + platforms
	}
	return ""
}

func runningRemark(f policy.Finding) string {
	if len(f.RunningOn) == 0 {
		return ""
	}
	return "already runs on " + text.Some(f.RunningOn)
}

// shortened replaces the end of a long list by a count, in a format with one %d.
func shortened(lines []string, most int, format string) []string {
	if more := len(lines) - most; more > 1 {
		return append(lines[:most], fmt.Sprintf(format, more))
	}
	return lines
}
