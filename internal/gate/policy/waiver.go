package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The ids of the waivers that are for a whole image. Neither excuses what the other does, or any finding.
const (
	UnassessedID = "unassessed"
	EndOfLifeID  = "end-of-life"
)

const expiryNotice = 14 * 24 * time.Hour

// Waiver admits findings in some images for a time. Whichever of ID, Package and Path
// are set must all match.
type Waiver struct {
	Image   string `json:"image" doc:"required"`
	ID      string `json:"id"`
	Package string `json:"package"`
	Path    string `json:"path"`
	Until   Day    `json:"until" doc:"required"`
	Reason  string `json:"reason" doc:"required"`
}

// Day is a calendar day in UTC.
type Day struct{ start time.Time }

// DayOf returns the day that a moment is in.
func DayOf(t time.Time) Day { return Day{t.UTC().Truncate(24 * time.Hour)} }

// MarshalText writes 2027-03-01.
func (d Day) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads 2027-03-01.
func (d *Day) UnmarshalText(text []byte) error {
	start, err := time.Parse(time.DateOnly, string(text))
	if err != nil {
		return fmt.Errorf("%q is not a day written as YYYY-MM-DD", text)
	}
	d.start = start
	return nil
}

func (d Day) String() string { return d.start.Format(time.DateOnly) }

// IsOver reports whether the day has ended.
func (d Day) IsOver(now time.Time) bool { return !now.Before(d.end()) }

func (d Day) end() time.Time { return d.start.AddDate(0, 0, 1) }

func (w Waiver) String() string {
	subject := slices.DeleteFunc([]string{w.ID, w.Package, w.Path}, func(s string) bool { return s == "" })
	return fmt.Sprintf("the waiver for %s in %s", strings.Join(subject, " "), w.Image)
}

// IsForWholeImage reports whether w is for an image that can't be assessed or is past its end of life.
func (w Waiver) IsForWholeImage() bool { return w.hasID(UnassessedID) || w.hasID(EndOfLifeID) }

// InForce reports whether the waiver's last day isn't over.
func (w Waiver) InForce(now time.Time) bool { return !w.Until.IsOver(now) }

func (w Waiver) hasID(id string) bool { return strings.EqualFold(w.ID, id) }

// Matches reports whether any of an image's names fits a pattern in which * matches anything.
func Matches(pattern string, names ...string) bool {
	parts := strings.Split(pattern, "*")
	return slices.ContainsFunc(names, func(name string) bool {
		rest, fits := strings.CutPrefix(name, parts[0])
		if len(parts) == 1 {
			return name == pattern
		}
		for _, part := range parts[1 : len(parts)-1] {
			var found bool
			_, rest, found = strings.Cut(rest, part)
			fits = fits && found
		}
		return fits && strings.HasSuffix(rest, parts[len(parts)-1])
	})
}

func (w Waiver) covers(f Finding) bool {
	switch {
	case w.IsForWholeImage(), w.ID == "" && w.Package == "":
		return false
	case w.ID != "" && !w.hasID(f.ID) && !slices.ContainsFunc(f.Aliases, w.hasID):
		return false
	case w.Package != "" && w.Package != f.Package && w.Package != f.Source:
		return false
	default:
		return w.Path == "" || w.Path == f.Path
	}
}

// narrowestWaiver covers one vulnerability in one source package, or in one file.
func narrowestWaiver(f Finding) Waiver {
	w := Waiver{ID: f.ID, Package: cmp.Or(f.Source, f.Package), Path: f.Path}
	// The path of a distribution's package is only that of the package database.
	if slices.Contains([]string{"deb", "apk", "rpm"}, f.purlType()) {
		w.Path = ""
	}
	return w
}

// WaiverOf returns the waiver that admits a finding: of those that cover it, the last to end.
func (j Judgement) WaiverOf(f Finding) (Waiver, bool) {
	return j.lastToEnd(func(w Waiver) bool { return f.Waived && w.covers(f) })
}

// WaiverWithID returns the waiver for UnassessedID or EndOfLifeID that an accepted image needed.
func (j Judgement) WaiverWithID(id string) (Waiver, bool) {
	return j.lastToEnd(func(w Waiver) bool { return w.hasID(id) })
}

func (j Judgement) lastToEnd(fits func(Waiver) bool) (Waiver, bool) {
	covering := slices.DeleteFunc(slices.Clone(j.UsedWaivers), func(w Waiver) bool { return !fits(w) })
	if len(covering) == 0 {
		return Waiver{}, false
	}
	return slices.MaxFunc(covering, func(a, b Waiver) int { return a.Until.start.Compare(b.Until.start) }), true
}

// waiverSet is one image's waivers, and which of them were needed.
type waiverSet struct {
	waivers []Waiver
	needed  []bool
	now     time.Time
}

func waiversFor(names []string, all []Waiver, now time.Time) *waiverSet {
	waivers := slices.DeleteFunc(slices.Clone(all), func(w Waiver) bool { return !Matches(w.Image, names...) })
	return &waiverSet{waivers, make([]bool, len(waivers)), now}
}

// admits reports whether a waiver that fits is still in force. An expired one counts as needed
// only if none has taken its place, so that a renewed waiver draws no warning.
func (s *waiverSet) admits(fits func(Waiver) bool) bool {
	var inForce, expired []int
	for i, w := range s.waivers {
		switch {
		case !fits(w):
		case w.InForce(s.now):
			inForce = append(inForce, i)
		default:
			expired = append(expired, i)
		}
	}
	needed := inForce
	if len(inForce) == 0 {
		needed = expired
	}
	for _, i := range needed {
		s.needed[i] = true
	}
	return len(inForce) > 0
}

// waivable is what keeps a whole image from being assessed, unless it is waived.
type waivable struct {
	remarks []string
	waived  bool
}

func (s *waiverSet) excuse(remarks []string, id string) waivable {
	if len(remarks) == 0 {
		return waivable{}
	}
	return waivable{remarks, s.admits(func(w Waiver) bool { return w.hasID(id) })}
}

func (w waivable) blocks() bool { return len(w.remarks) > 0 && !w.waived }

func (w waivable) String() string {
	if w.waived {
		return joinReasons(w.remarks) + " (waived)"
	}
	return joinReasons(w.remarks)
}

func (s *waiverSet) used() []Waiver {
	var used []Waiver
	for i, w := range s.waivers {
		if s.needed[i] {
			used = append(used, w)
		}
	}
	return used
}

// expiryWarnings reports the waivers that were needed and have ended or soon will.
func (s *waiverSet) expiryWarnings() []string {
	var warnings []string
	for _, w := range s.used() {
		if !w.InForce(s.now) {
			warnings = append(warnings, fmt.Sprintf("%s expired after %s", w, w.Until))
		} else if w.Until.end().Sub(s.now) <= expiryNotice {
			warnings = append(warnings, fmt.Sprintf("%s expires after %s", w, w.Until))
		}
	}
	return warnings
}
