package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Covered is one ecosystem whose packages were checked against advisories.
type Covered struct {
	Ecosystem string `json:"ecosystem"`
	Platform  string `json:"platform"`
	Packages  int    `json:"packages"`
	// AdvisoryDate is zero where that is unknown.
	AdvisoryDate time.Time `json:"advisory_date,omitzero"`
}

// Coverage is what a verdict does and doesn't speak for.
type Coverage struct {
	Covered    []Covered `json:"covered"`
	NotCovered []string  `json:"not_covered"`
	// Platforms are those that were judged.
	Platforms []string `json:"-"`
	// BlindSpots are the reasons why the image may have a vulnerability that isn't among its findings.
	BlindSpots []string `json:"-"`
}

func coverageOf(platforms []Assessment, g grounds) Coverage {
	c := Coverage{Covered: []Covered{}, NotCovered: []string{}}
	for _, platform := range platforms {
		c.Platforms = append(c.Platforms, platform.Platform)
		for _, covered := range platform.Covered {
			covered.Platform = platform.Platform
			c.Covered = append(c.Covered, covered)
		}
	}
	c.Platforms = sortedSet(c.Platforms)
	slices.SortFunc(c.Covered, func(a, b Covered) int {
		return cmp.Or(cmp.Compare(a.Ecosystem, b.Ecosystem), cmp.Compare(a.Platform, b.Platform))
	})
	c.BlindSpots = slices.Concat(g.gaps.remarks, g.endOfLife.remarks, g.unidentified)
	c.NotCovered = append(c.NotCovered, c.BlindSpots...)
	c.NotCovered = append(c.NotCovered, byPlatform(platforms, func(a Assessment) []string { return a.NotCovered })...)
	if g.stale != "" {
		c.BlindSpots = append(c.BlindSpots, g.stale)
	}
	return c
}

func unidentifiedIn(platforms []Assessment) []string {
	return byPlatform(platforms, func(a Assessment) []string {
		if a.Unidentified == "" {
			return nil
		}
		return []string{fmt.Sprintf("the program that it starts, %s, was not identified", a.Unidentified)}
	})
}

func gapsIn(platforms []Assessment) []string {
	if len(platforms) == 0 {
		return []string{"it holds no runnable image"}
	}
	return byPlatform(platforms, func(a Assessment) []string {
		if a.Packages == 0 && len(a.Gaps) == 0 {
			return []string{"no package was recognised"}
		}
		return a.Gaps
	})
}

// byPlatform lists each remark once, and names its platforms unless it is true of all.
func byPlatform(platforms []Assessment, remarksOn func(Assessment) []string) []string {
	var remarks []string
	trueOf := map[string][]string{}
	for _, platform := range platforms {
		seen := map[string]bool{}
		for _, remark := range remarksOn(platform) {
			if trueOf[remark] == nil {
				remarks = append(remarks, remark)
			}
			if !seen[remark] {
				trueOf[remark] = append(trueOf[remark], platform.Platform)
			}
			seen[remark] = true
		}
	}
	for i, remark := range remarks {
		if len(trueOf[remark]) < len(platforms) {
			remarks[i] = strings.Join(trueOf[remark], ", ") + ": " + remark
		}
	}
	return remarks
}

func (p Policy) staleness(platforms []Assessment, now time.Time) string {
	if p.MaxAdvisoryAge == 0 {
		return ""
	}
	for _, platform := range platforms {
		for _, covered := range slices.Concat(platform.Covered, platform.Lacking) {
			switch date := covered.AdvisoryDate; {
			case date.IsZero(), date.After(now):
				return fmt.Sprintf("the %s advisories have no date in the past, so their age is unknown; check this machine's clock and their source", covered.Ecosystem)
			case now.Sub(date) > p.MaxAdvisoryAge:
				return fmt.Sprintf("the %s advisories date from %s, which is past gate.max_advisory_age; refresh them",
					covered.Ecosystem, DayOf(date))
			}
		}
	}
	return ""
}
