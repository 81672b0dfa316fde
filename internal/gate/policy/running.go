package policy

import (
	"cmp"
	"slices"
)

// SameVulnerability reports whether two findings are one vulnerability in one source package, in whichever version and file.
func (f Finding) SameVulnerability(other Finding) bool {
	if cmp.Or(f.Source, f.Package) != cmp.Or(other.Source, other.Package) {
		return false
	}
	return f.ID == other.ID || slices.Contains(f.Aliases, other.ID) || slices.Contains(other.Aliases, f.ID)
}

// WithRunning returns j with RunningOn set for each blocking finding. The verdict stays as it is.
func (j Judgement) WithRunning(nodesWith func(Finding) []string) Judgement {
	j.Findings = slices.Clone(j.Findings)
	blocking := j.Blocking()
	for i, f := range blocking {
		blocking[i].RunningOn = nodesWith(f)
	}
	j.Upgrades = upgradesFor(blocking)
	return j
}

// Running counts those of the upgrade's vulnerabilities that some node already runs.
func (u Upgrade) Running() int {
	ids := map[string]bool{}
	for _, f := range u.Findings {
		if len(f.RunningOn) > 0 {
			ids[f.ID] = true
		}
	}
	return len(ids)
}
