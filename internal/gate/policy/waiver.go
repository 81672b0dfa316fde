package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// UnassessedID is the id of a waiver that admits an image that can't be assessed.
const UnassessedID = "unassessed"

const (
	expiryNotice    = 14 * 24 * time.Hour
	suggestedLength = 30 * 24 * time.Hour
)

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

func (d Day) end() time.Time { return d.start.AddDate(0, 0, 1) }

func (w Waiver) String() string {
	subject := slices.DeleteFunc([]string{w.ID, w.Package, w.Path}, func(s string) bool { return s == "" })
	return fmt.Sprintf("the waiver for %s in %s", strings.Join(subject, " "), w.Image)
}

// IsUnassessed reports whether w is for an image that can't be assessed.
func (w Waiver) IsUnassessed() bool { return strings.EqualFold(w.ID, UnassessedID) }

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
	isID := func(id string) bool { return strings.EqualFold(id, w.ID) }
	switch {
	case w.IsUnassessed(), w.ID == "" && w.Package == "":
		return false
	case w.ID != "" && !isID(f.ID) && !slices.ContainsFunc(f.Aliases, isID):
		return false
	case w.Package != "" && w.Package != f.Package && w.Package != f.Source:
		return false
	default:
		return w.Path == "" || w.Path == f.Path
	}
}

// SuggestWaiver returns the entry for gate.waivers that admits id in image for 30 days.
func SuggestWaiver(image, id string, now time.Time) string {
	quoted := func(text string) string {
		if strings.ContainsAny(text, `:,{}[]#"' `) {
			return strconv.Quote(text)
		}
		return text
	}
	until := now.UTC().Add(suggestedLength).Format(time.DateOnly)
	return fmt.Sprintf("{image: %s, id: %s, until: %s, reason: WHY THIS IS SAFE}", quoted(image), quoted(id), until)
}

// waiverSet is one image's waivers, and which of them were needed.
type waiverSet struct {
	waivers []Waiver
	matched []bool
	now     time.Time
}

func waiversFor(names []string, all []Waiver, now time.Time) *waiverSet {
	waivers := slices.DeleteFunc(slices.Clone(all), func(w Waiver) bool { return !Matches(w.Image, names...) })
	return &waiverSet{waivers, make([]bool, len(waivers)), now}
}

// admits reports whether a waiver that fits is still in force.
func (s *waiverSet) admits(fits func(Waiver) bool) bool {
	admitted := false
	for i, w := range s.waivers {
		if fits(w) {
			s.matched[i] = true
			admitted = admitted || s.now.Before(w.Until.end())
		}
	}
	return admitted
}

// notices reports the waivers that were needed and have ended or soon will.
func (s *waiverSet) notices() (used []Waiver, notices []string) {
	for i, w := range s.waivers {
		if !s.matched[i] {
			continue
		}
		used = append(used, w)
		if left := w.Until.end().Sub(s.now); left <= 0 {
			notices = append(notices, fmt.Sprintf("%s expired after %s", w, w.Until))
		} else if left <= expiryNotice {
			notices = append(notices, fmt.Sprintf("%s expires after %s", w, w.Until))
		}
	}
	return used, notices
}
