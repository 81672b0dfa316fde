package policy

import (
	"slices"
	"time"
)

// AcrossPlatforms has each finding once, with all its platforms in Platform.
func AcrossPlatforms(findings []Finding) []Finding {
	merged, places := []Finding{}, map[[5]string]int{}
	for _, f := range findings {
		key := [5]string{f.ID, f.Package, f.Path, f.Version, f.Fixed}
		if at, seen := places[key]; seen {
			merged[at].Platform += ", " + f.Platform
		} else {
			places[key], merged = len(merged), append(merged, f)
		}
	}
	return merged
}

// WaiverOf returns the one that admits a finding: of those that cover it, the last to end.
func (j Judgement) WaiverOf(f Finding) (Waiver, bool) {
	return j.lastToEnd(func(w Waiver) bool { return f.Waived && w.covers(f) })
}

// UnassessedWaiver returns the one that an accepted image needed because it can't be assessed.
func (j Judgement) UnassessedWaiver() (Waiver, bool) { return j.lastToEnd(Waiver.IsUnassessed) }

func (j Judgement) lastToEnd(fits func(Waiver) bool) (Waiver, bool) {
	covering := slices.DeleteFunc(slices.Clone(j.UsedWaivers), func(w Waiver) bool { return !fits(w) })
	if len(covering) == 0 {
		return Waiver{}, false
	}
	return slices.MaxFunc(covering, func(a, b Waiver) int { return a.Until.start.Compare(b.Until.start) }), true
}

// InForce reports whether the waiver's last day isn't over.
func (w Waiver) InForce(now time.Time) bool { return now.Before(w.Until.end()) }
