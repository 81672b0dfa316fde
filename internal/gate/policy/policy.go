// Package policy turns what a scan found into a verdict.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/text"
)

// Verdict is the gate's answer for one digest. Only Accepted admits.
type Verdict string

// The verdicts.
const (
	Accepted   Verdict = "accepted"
	Rejected   Verdict = "rejected"
	Unassessed Verdict = "unassessed"
	Pending    Verdict = "pending"
	Failed     Verdict = "failed"
)

const noAdvisories = "the advisories hold no records; check gate.advisories, or run `outfit advisories update`"

// Policy is what a project will admit.
type Policy struct {
	RejectAtOrAbove Severity
	OnlyFixable     bool
	// Unrated is the severity that a finding counts as if nobody rated it.
	Unrated Severity
	// MaxAdvisoryAge of 0 means no limit.
	MaxAdvisoryAge time.Duration
	Waivers        []Waiver
}

// Judgement is a verdict and its grounds.
type Judgement struct {
	Verdict  Verdict   `json:"verdict"`
	Reason   string    `json:"reason"`
	Packages int       `json:"packages"`
	Findings []Finding `json:"findings"`
	// Upgrades are the blocking findings, grouped by the package to change.
	Upgrades []Upgrade `json:"upgrades,omitempty"`
	Coverage
	Warnings []string `json:"warnings,omitempty"`
	// UsedWaivers are those that excuse something, or would if they hadn't expired.
	UsedWaivers []Waiver `json:"-"`
	// NeededWaivers are the narrowest ones for all that blocks. They lack the image, the day and the reason.
	NeededWaivers []Waiver `json:"-"`
	// Unwaivable says why Outfit offers no waivers for the image: they wouldn't admit it, or it holds malware.
	Unwaivable string `json:"-"`
	// MissingFeeds says what to do if the image is unassessed because the advisories lack one of its ecosystems.
	MissingFeeds string `json:"-"`
}

// Failure is the judgement of an image that could not be copied or scanned.
func Failure(err error) Judgement {
	return Judgement{
		Verdict: Failed, Reason: err.Error(), Unwaivable: err.Error(),
		Findings: []Finding{}, Coverage: Coverage{Covered: []Covered{}, NotCovered: []string{}},
	}
}

// Unsigned returns j for an image that lacks a required signature, which no waiver excuses.
func (j Judgement) Unsigned(reason string) Judgement {
	j.Unwaivable = reason
	if j.Verdict != Accepted {
		reason += "; also, " + j.Reason
	}
	j.Verdict = Rejected
	j.Reason = reason
	return j
}

// OnlyWarning returns j with a rejection, or a lack of assessment, turned into a warning. Malware still rejects.
func (j Judgement) OnlyWarning() Judgement {
	if j.Verdict != Rejected && j.Verdict != Unassessed || slices.ContainsFunc(j.Blocking(), Finding.IsMalware) {
		return j
	}
	j.Warnings = append(slices.Clone(j.Warnings), fmt.Sprintf("any other image would be %s: %s", j.Verdict, j.Reason))
	j.Findings = slices.Clone(j.Findings)
	for i := range j.Findings {
		j.Findings[i].Blocking = false
	}
	j.Verdict = Accepted
	j.Reason = fmt.Sprintf("%s, %s, and only malware blocks it", text.Count(j.Packages, "package"), text.Count(len(j.Findings), "finding"))
	j.Upgrades = nil
	j.NeededWaivers = nil
	j.MissingFeeds = ""
	j.Unwaivable = ""
	return j
}

// Judge gives an image the worst verdict of any of its platforms. A waiver for any of
// its names applies. Each platform must have findings of its own, since Judge marks them.
func (p Policy) Judge(names []string, platforms []Assessment, now time.Time) Judgement {
	waivers := waiversFor(names, p.Waivers, now)
	g := grounds{
		gaps:         waivers.excuse(gapsIn(platforms), UnassessedID),
		endOfLife:    waivers.excuse(endsOfLife(platforms, now), EndOfLifeID),
		unidentified: unidentifiedIn(platforms),
		invalid:      invalidAdvisoriesIn(platforms, waivers),
		noAdvisories: slices.ContainsFunc(platforms, func(a Assessment) bool { return a.NoAdvisories }),
		stale:        p.staleness(platforms, now),
	}
	j := Judgement{Findings: p.weighAll(platforms, waivers), Coverage: coverageOf(platforms, g)}
	for _, platform := range platforms {
		j.Packages += platform.Packages
	}
	blocking := j.Blocking()
	j.Upgrades = upgradesFor(blocking)
	j.Verdict, j.Reason = p.decide(j, g)
	j.NeededWaivers = g.neededWaivers(blocking)
	if g.gaps.blocks() && !g.noAdvisories {
		j.MissingFeeds = missingFeedsAdvice(platforms)
	}
	j.Unwaivable = cmp.Or(g.unwaivable(blocking), j.MissingFeeds)
	j.UsedWaivers = waivers.used()
	j.Warnings = slices.Concat(waivers.expiryWarnings(), endOfLifeWarnings(platforms, now))
	return j
}

// grounds are what a verdict rests on, beside the findings.
type grounds struct {
	gaps, endOfLife waivable
	unidentified    []string
	// invalid are those that no waiver covers.
	invalid      []InvalidAdvisory
	noAdvisories bool
	stale        string
}

// decide takes the first cause that applies. Whichever it is, the reason also tells of an end of life
// and of a start program that wasn't identified.
func (p Policy) decide(j Judgement, g grounds) (Verdict, string) {
	var verdict Verdict
	var reasons []string
	switch {
	case len(j.Blocking()) > 0:
		verdict = Rejected
		reasons = []string{p.rejection(j), g.endOfLife.String()}
	case g.noAdvisories:
		verdict = Failed
		reasons = []string{noAdvisories, g.endOfLife.String()}
	case len(g.invalid) > 0:
		verdict = Failed
		reasons = []string{g.invalid[0].String(), g.endOfLife.String()}
	case g.gaps.blocks():
		verdict = Unassessed
		reasons = []string{g.endOfLife.String(), g.gaps.String()}
	case g.endOfLife.blocks():
		verdict = Unassessed
		reasons = []string{g.endOfLife.String()}
	case g.stale != "":
		verdict = Failed
		reasons = []string{g.stale, g.endOfLife.String()}
	case g.gaps.waived || g.endOfLife.waived:
		verdict = Accepted
		reasons = []string{"unassessed, but waived: " + joinReasons(slices.Concat(g.endOfLife.remarks, g.gaps.remarks))}
	default:
		verdict = Accepted
		reasons = []string{acceptance(j)}
	}
	return verdict, joinReasons(slices.Concat(reasons, g.unidentified))
}

func joinReasons(reasons []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(reasons), func(reason string) bool { return reason == "" }), "; ")
}

func (g grounds) neededWaivers(blocking []Finding) []Waiver {
	var needed []Waiver
	for _, f := range blocking {
		needed = append(needed, narrowestWaiver(f))
	}
	for _, invalid := range g.invalid {
		needed = append(needed, narrowestWaiver(invalid.Finding))
	}
	slices.SortFunc(needed, func(a, b Waiver) int {
		return cmp.Or(cmp.Compare(a.Package, b.Package), cmp.Compare(a.Path, b.Path), cmp.Compare(a.ID, b.ID))
	})
	if g.endOfLife.blocks() {
		needed = append(needed, Waiver{ID: EndOfLifeID})
	}
	if g.gaps.blocks() {
		needed = append(needed, Waiver{ID: UnassessedID})
	}
	return slices.Compact(needed)
}

// missingFeedsAdvice keeps a feed that was merely forgotten from being waived by a command, which would leave its packages unchecked.
func missingFeedsAdvice(platforms []Assessment) string {
	var ecosystems []string
	for _, platform := range platforms {
		for _, lacking := range platform.Lacking {
			ecosystems = append(ecosystems, lacking.Ecosystem)
		}
	}
	if len(ecosystems) == 0 {
		return ""
	}
	slices.Sort(ecosystems)
	return fmt.Sprintf("Add advisories for %s to gate.advisories, or import them. Only if none exist, write a waiver with `id: unassessed`.",
		strings.Join(slices.Compact(ecosystems), ", "))
}

func (g grounds) unwaivable(blocking []Finding) string {
	suspects := slices.Clone(blocking)
	for _, invalid := range g.invalid {
		suspects = append(suspects, invalid.Finding)
	}
	if at := slices.IndexFunc(suspects, Finding.IsMalware); at >= 0 {
		return fmt.Sprintf("%s lists %s as malware; remove that package", suspects[at].ID, suspects[at].Package)
	}
	if g.noAdvisories {
		return noAdvisories
	}
	return g.stale
}

// invalidAdvisoriesIn returns the unreadable records that no waiver covers. Any of them might have blocked.
func invalidAdvisoriesIn(platforms []Assessment, waivers *waiverSet) []InvalidAdvisory {
	var unwaived []InvalidAdvisory
	for _, platform := range platforms {
		for _, invalid := range platform.InvalidAdvisories {
			if !waivers.admits(func(w Waiver) bool { return w.covers(invalid.Finding) }) {
				unwaived = append(unwaived, invalid)
			}
		}
	}
	return unwaived
}

// weighAll marks every platform's findings where they are, and returns them worst first.
func (p Policy) weighAll(platforms []Assessment, waivers *waiverSet) []Finding {
	// Findings are large, so pointers are sorted.
	var order []*Finding
	for _, platform := range platforms {
		for i := range platform.Findings {
			finding := &platform.Findings[i]
			finding.Platform = platform.Platform
			p.weigh(finding, waivers)
			order = append(order, finding)
		}
	}
	slices.SortFunc(order, worstFirst)
	findings := make([]Finding, len(order))
	for i, finding := range order {
		findings[i] = *finding
	}
	return findings
}

func (p Policy) weigh(f *Finding, waivers *waiverSet) {
	f.CountsAs = cmp.Or(f.Severity, p.Unrated)
	if f.Aliases == nil {
		f.Aliases = []string{}
	}
	// Malware does its harm by being there, whatever a scanner or a VEX statement says of its use.
	if f.IsMalware() {
		f.NotAffected = ""
		f.VEXFile = ""
	}
	if f.NotAffected != "" {
		return
	}
	f.Waived = waivers.admits(func(w Waiver) bool { return w.covers(*f) })
	severe := f.CountsAs >= p.RejectAtOrAbove && (f.Fixed != "" || !p.OnlyFixable)
	f.Blocking = !f.Waived && (severe || f.IsMalware())
}

// worstFirst puts blocking findings first, malware before all, and those that don't apply last.
func worstFirst(a, b *Finding) int {
	if order := cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.CountsAs, a.CountsAs), cmp.Compare(b.Severity, a.Severity)); order != 0 {
		return order
	}
	if a.ID != b.ID {
		return strings.Compare(a.ID, b.ID)
	}
	return cmp.Or(strings.Compare(a.Package, b.Package), strings.Compare(a.Path, b.Path), strings.Compare(a.Platform, b.Platform))
}

func rank(f *Finding) int {
	switch {
	case f.Blocking && f.IsMalware():
		return 0
	case f.Blocking:
		return 1
	case f.NotAffected == "":
		return 2
	default:
		return 3
	}
}

// Blocking returns the findings that block, which come first.
func (j Judgement) Blocking() []Finding {
	if end := slices.IndexFunc(j.Findings, func(f Finding) bool { return !f.Blocking }); end >= 0 {
		return j.Findings[:end:end]
	}
	return j.Findings
}

// rejection describes the worst finding, and counts the other vulnerabilities that block.
func (p Policy) rejection(j Judgement) string {
	worst := j.Findings[0]
	var same []Finding
	ids := map[string]bool{}
	for _, f := range j.Blocking() {
		ids[f.ID] = true
		if f.ID == worst.ID && f.Package == worst.Package {
			same = append(same, f)
		}
	}
	reason := fmt.Sprintf("%s (%s) in %s %s", worst.ID, worst.Rating(), worst.Package, worst.Version)
	if platforms := j.OnlyOn(same...); platforms != "" {
		reason += " on " + platforms
	}
	reason += ", " + worst.Remedy()
	if len(ids) > 1 {
		reason += fmt.Sprintf("; and %d more at or above %s", len(ids)-1, p.RejectAtOrAbove)
	}
	return reason
}

func acceptance(j Judgement) string {
	packages := text.Count(j.Packages, "package")
	if len(j.Findings) == 0 {
		return packages + ", no findings"
	}
	reason := fmt.Sprintf("%s, %s, none blocking", packages, text.Count(len(j.Findings), "finding"))
	notAffected := 0
	for _, f := range j.Findings {
		if f.NotAffected != "" {
			notAffected++
		}
	}
	if notAffected > 0 {
		reason += fmt.Sprintf(" (%d not applicable)", notAffected)
	}
	return reason
}
