// Package policy turns what a scan found into a verdict.
package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/words"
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

// Finding is one flaw in one package.
type Finding struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	Package string   `json:"package"`
	// Source is the distribution's source package, where that has another name.
	Source   string   `json:"source,omitempty"`
	Path     string   `json:"path"`
	Version  string   `json:"version"`
	Fixed    string   `json:"fixed"`
	Severity Severity `json:"severity"`
	Platform string   `json:"platform"`
	Blocking bool     `json:"blocking"`
	Waived   bool     `json:"waived"`
}

// Remedy says which version fixes the flaw.
func (f Finding) Remedy() string {
	if f.Fixed == "" && f.isMalware() {
		return "malware; remove it"
	} else if f.Fixed == "" {
		return "no fix yet"
	}
	return "fixed in " + f.Fixed
}

// isMalware reports whether OSV lists the package itself as malicious. No version fixes
// that, but removing it does.
func (f Finding) isMalware() bool {
	return slices.ContainsFunc(append([]string{f.ID}, f.Aliases...), func(id string) bool { return strings.HasPrefix(id, "MAL-") })
}

// Assessment is what a scanner made of one platform of an image.
type Assessment struct {
	Platform string
	Packages int
	Findings []Finding
	// Gaps are the reasons why the findings may be incomplete.
	Gaps []string
	// NoAdvisories means that there were packages and no advisories whatever. No waiver
	// covers that, or a checkout without the feeds would turn the gate off.
	NoAdvisories bool
	// Covered is sorted by ecosystem.
	Covered []Covered
	// Unseen is what the scanner knows that it can't speak for, such as a C program that
	// no package owns. It is shown, and blocks nothing.
	Unseen []string
}

// With adds another scanner's findings. A flaw that both found is one finding, with the
// higher rating.
func (a Assessment) With(findings []Finding) Assessment {
	a.Findings = slices.Clone(a.Findings)
	for _, f := range findings {
		at := slices.IndexFunc(a.Findings, func(known Finding) bool {
			return known.ID == f.ID && known.Package == f.Package && known.Path == f.Path
		})
		if at < 0 {
			a.Findings = append(a.Findings, f)
			continue
		}
		known := &a.Findings[at]
		known.Severity, known.Fixed = max(known.Severity, f.Severity), cmp.Or(known.Fixed, f.Fixed)
		known.Aliases = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known.Aliases, f.Aliases))))
	}
	return a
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
	j := Judgement{Findings: []Finding{}, Coverage: coverageOf(platforms)}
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
	switch {
	case len(blocking) > 0:
		j.Verdict, j.Reason = Rejected, p.rejection(j.Findings[0], len(blocking))
	case gaps != "" && !gapsWaived:
		j.Verdict, j.Reason = Unassessed, gaps
	case stale != "":
		j.Verdict, j.Reason = Failed, stale
	case gapsWaived:
		j.Verdict, j.Reason = Accepted, "unassessed, but waived: "+gaps
	default:
		j.Verdict, j.Reason = Accepted, acceptance(j)
	}
	if j.NeededWaivers = blocking; gaps != "" && !gapsWaived {
		j.NeededWaivers = append(blocking, UnassessedID)
	}
	j.UsedWaivers, j.Warnings = waivers.notices()
	return j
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
	f.Waived = waivers.admits(func(w Waiver) bool { return w.covers(f) })
	f.Blocking = !f.Waived && f.Severity >= p.RejectAtOrAbove && (f.Fixed != "" || !p.OnlyFixable || f.isMalware())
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
	packages := words.Count(j.Packages, "package")
	if len(j.Findings) == 0 {
		return packages + ", no findings"
	}
	return fmt.Sprintf("%s, %s, none blocking", packages, words.Count(len(j.Findings), "finding"))
}
