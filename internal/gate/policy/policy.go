// Package policy turns what a scan found into a verdict.
package policy

import (
	"cmp"
	"fmt"
	"maps"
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

// Policy is what a project will admit.
type Policy struct {
	RejectAtOrAbove Severity
	OnlyFixable     bool
	// Unrated is the severity given to a finding that nobody rated.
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
	Coverage
	Warnings []string `json:"warnings,omitempty"`
	// UsedWaivers are those that matched something, in force or not.
	UsedWaivers []Waiver `json:"-"`
	// NeededWaivers are the ids that further waivers would have to name to admit the image.
	NeededWaivers []string `json:"-"`
}

// Failure is the judgement of an image that could not be copied or scanned.
func Failure(err error) Judgement {
	return Judgement{Verdict: Failed, Reason: err.Error(), Findings: []Finding{}, Coverage: Coverage{[]Covered{}, []string{}}}
}

// Unsigned returns j for an image that lacks a required signature, which no waiver excuses.
func (j Judgement) Unsigned(reason string) Judgement {
	if j.Verdict != Accepted {
		reason += "; also, " + j.Reason
	}
	j.Verdict, j.Reason, j.NeededWaivers = Rejected, reason, nil
	return j
}

// Judge gives an image the worst verdict of any of its platforms. A waiver for any of
// its names applies.
func (p Policy) Judge(names []string, platforms []Assessment, now time.Time) Judgement {
	waivers := waiversFor(names, p.Waivers, now)
	findings := 0
	for _, platform := range platforms {
		findings += len(platform.Findings)
	}
	j := Judgement{Findings: make([]Finding, 0, findings), Coverage: coverageOf(platforms)}
	for _, platform := range platforms {
		j.Packages += platform.Packages
		for _, finding := range platform.Findings {
			finding.Platform = platform.Platform
			j.Findings = append(j.Findings, p.weigh(finding, waivers))
		}
	}
	slices.SortFunc(j.Findings, worstFirst)

	gaps := strings.Join(gapsIn(platforms), "; ")
	gapsWaived := gaps != "" && waivers.admits(Waiver.IsUnassessed)
	blocking, stale := blockingFlaws(j.Findings), p.staleness(platforms, now)
	doubted, doubt := doubtsIn(platforms, waivers)
	if j.NeededWaivers = slices.Concat(blocking, doubted); gaps != "" && !gapsWaived {
		j.NeededWaivers = append(j.NeededWaivers, UnassessedID)
	}
	switch {
	case len(blocking) > 0:
		j.Verdict, j.Reason = Rejected, p.rejection(j.Findings[0], len(blocking))
	case slices.ContainsFunc(platforms, func(a Assessment) bool { return a.NoAdvisories }):
		j.Verdict, j.Reason, j.NeededWaivers = Failed, "the advisories hold no records; check gate.advisories, or run `outfit advisories update`", nil
	case doubt != "":
		j.Verdict, j.Reason = Failed, doubt
	case gaps != "" && !gapsWaived:
		j.Verdict, j.Reason = Unassessed, gaps
	case stale != "":
		j.Verdict, j.Reason = Failed, stale
	case gapsWaived:
		j.Verdict, j.Reason = Accepted, "unassessed, but waived: "+gaps
	default:
		j.Verdict, j.Reason = Accepted, acceptance(j)
	}
	j.UsedWaivers, j.Warnings = waivers.notices()
	return j
}

// doubtsIn returns the ids of the faulty records, and a reason. Only a waiver for the flaw or
// its package excuses one, since it might be the very one that blocks.
func doubtsIn(platforms []Assessment, waivers *waiverSet) (ids []string, reason string) {
	for _, platform := range platforms {
		for _, d := range platform.InvalidAdvisories {
			if !waivers.admits(func(w Waiver) bool { return w.covers(d.Finding) }) && !slices.Contains(ids, d.ID) {
				ids = append(ids, d.ID)
				reason = cmp.Or(reason, fmt.Sprintf("%s %s can't be checked against the advisory %s: %s", d.Package, d.Version, d.ID, d.Problem))
			}
		}
	}
	return ids, reason
}

// blockingFlaws returns the distinct ids of the findings that block.
func blockingFlaws(findings []Finding) []string {
	ids := map[string]bool{}
	for _, f := range findings {
		if f.Blocking {
			ids[f.ID] = true
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

func (p Policy) weigh(f Finding, waivers *waiverSet) Finding {
	if f.Severity == Unrated {
		f.Severity = p.Unrated
	}
	if f.Aliases == nil {
		f.Aliases = []string{}
	}
	if f.NotAffected != "" {
		return f
	}
	f.Waived = waivers.admits(func(w Waiver) bool { return w.covers(f) })
	f.Blocking = !f.Waived && (f.isMalware() || f.Severity >= p.RejectAtOrAbove && (f.Fixed != "" || !p.OnlyFixable))
	return f
}

func worstFirst(a, b Finding) int {
	if a.Blocking != b.Blocking {
		if a.Blocking {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Package, b.Package),
		cmp.Compare(a.Path, b.Path), cmp.Compare(a.Platform, b.Platform))
}

func (p Policy) rejection(worst Finding, flaws int) string {
	reason := fmt.Sprintf("%s (%s) in %s %s, %s", worst.ID, worst.Severity, worst.Package, worst.Version, worst.Remedy())
	if flaws > 1 {
		reason += fmt.Sprintf("; and %d more at or above %s", flaws-1, p.RejectAtOrAbove)
	}
	return reason
}

func acceptance(j Judgement) string {
	packages := text.Count(j.Packages, "package")
	if len(j.Findings) == 0 {
		return packages + ", no findings"
	}
	return fmt.Sprintf("%s, %s, none blocking", packages, text.Count(len(j.Findings), "finding"))
}
