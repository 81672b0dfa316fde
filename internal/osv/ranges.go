package osv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/google/osv-scalibr/semantic"
)

// order compares versions in an ecosystem's own order. It keeps its first error, so
// that it can be used in a sort.
type order struct {
	ecosystem string
	err       error
}

func (o *order) compare(a, b string) int {
	parsed, err := semantic.Parse(a, o.ecosystem)
	result := 0
	if err == nil {
		result, err = parsed.CompareStr(b)
	}
	if err != nil && o.err == nil {
		o.err = fmt.Errorf("the versions %q and %q can't be compared: %w", a, b, err)
	}
	return result
}

// compareEvents is compare, but with "0" before every version.
func (o *order) compareEvents(a, b event) int {
	switch {
	case a.Introduced == "0" && b.Introduced == "0":
		return 0
	case a.Introduced == "0":
		return -1
	case b.Introduced == "0":
		return 1
	}
	// At one version a fix precedes a new introduction, which precedes its own last_affected.
	rank := func(e event) int { return slices.Index([]string{e.Fixed, e.Introduced, e.LastAffected}, e.version()) }
	return cmp.Or(o.compare(a.version(), b.version()), cmp.Compare(rank(a), rank(b)))
}

func (e event) version() string { return cmp.Or(e.Introduced, e.Fixed, e.LastAffected) }

// affects reports whether a covers the version, and which version fixes it, if any does.
func (a affected) affects(o *order, version string) (hit bool, fixed string) {
	if len(a.Ranges)+len(a.Versions) == 0 {
		o.err = errors.New("it doesn't say which versions are affected")
	}
	for _, r := range a.Ranges {
		if r.Type == "GIT" {
			continue
		}
		if inside, fix := r.holds(o, version); inside {
			hit, fixed = true, o.later(fixed, fix)
		}
	}
	return hit || slices.ContainsFunc(a.Versions, func(listed string) bool { return listed == version || listed == "v"+version }), fixed
}

// later returns the later of two fixes, either of which may be missing.
func (o *order) later(a, b string) string {
	if a == "" || b != "" && o.compare(b, a) > 0 {
		return b
	}
	return a
}

func (r versionRange) holds(o *order, version string) (inside bool, fixed string) {
	var events []event
	limited, belowALimit := false, false
	for _, e := range r.Events {
		if e.Limit != "" {
			limited = true
			belowALimit = belowALimit || e.Limit == "*" || o.compare(version, e.Limit) < 0
		}
		// Some publishers put two events in one object.
		for _, single := range []event{{Introduced: e.Introduced}, {Fixed: e.Fixed}, {LastAffected: e.LastAffected}} {
			if single.version() != "" {
				events = append(events, single)
			}
		}
	}
	if limited && !belowALimit {
		return false, ""
	}
	slices.SortStableFunc(events, o.compareEvents)
	for _, e := range events {
		position := 1
		if e.Introduced != "0" {
			position = o.compare(version, e.version())
		}
		if position > 0 || position == 0 && e.LastAffected == "" {
			inside = e.Introduced != ""
		} else if inside && e.Fixed != "" {
			return true, e.Fixed
		}
	}
	return inside, ""
}
