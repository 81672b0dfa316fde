package policy

import (
	"fmt"
	"slices"
	"time"
)

// endOfLifeNotice is how long before a release's end Outfit warns of it.
const endOfLifeNotice = 90 * 24 * time.Hour

// Lifetime is how long a distribution's release gets public security updates.
type Lifetime struct {
	// Name is as people say it: "Debian 11".
	Name string
	// Ends is the first moment without updates. It is zero if a scanner says that they have ended, but not when.
	Ends time.Time
}

// endsOfLife has a remark for each release whose updates have ended.
func endsOfLife(platforms []Assessment, now time.Time) []string {
	return byPlatform(platforms, func(a Assessment) []string {
		var dated, undated []string
		for _, l := range a.Lifetimes {
			if l.Ends.IsZero() {
				undated = append(undated, fmt.Sprintf("end of life: %s no longer gets security updates", l.Name))
			} else if !now.Before(l.Ends) {
				dated = append(dated, fmt.Sprintf("end of life: %s has had no security updates since %s", l.Name, DayOf(l.Ends)))
			}
		}
		// If two scanners report the release, keep the remark that has a date.
		if len(dated) > 0 {
			return dated
		}
		return undated
	})
}

// endOfLifeWarnings has one for each release whose updates end soon.
func endOfLifeWarnings(platforms []Assessment, now time.Time) []string {
	return byPlatform(platforms, func(a Assessment) []string {
		var warnings []string
		for _, l := range a.Lifetimes {
			if now.Before(l.Ends) && l.Ends.Sub(now) <= endOfLifeNotice {
				warnings = append(warnings, fmt.Sprintf(
					"%s reaches its end of life on %s, and the image is unassessed from then on; move to a newer release", l.Name, DayOf(l.Ends)))
			}
		}
		return warnings
	})
}

// WithEndOfLife adds to a Failure what is known of the image without any advisories.
func (j Judgement) WithEndOfLife(platforms []Assessment, now time.Time) Judgement {
	ended := endsOfLife(platforms, now)
	j.Reason = joinReasons(slices.Concat([]string{j.Reason}, ended))
	j.NotCovered = append(j.NotCovered, ended...)
	return j
}
