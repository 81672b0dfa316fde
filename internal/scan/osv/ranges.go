package osv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// affects reports whether e covers the installed version, and which version fixes it, if
// any does. A range that can't be understood is an error, and the others still count.
func (e entry) affects(own, semver *order) (hit bool, fixed string, err error) {
	for _, r := range e.ranges {
		o := own
		if r.Type == "SEMVER" {
			o = semver
		}
		inside, fix, rangeErr := r.holds(o)
		if err = cmp.Or(err, r.validate(), rangeErr); inside {
			hit = true
			fixed = o.later(fixed, fix)
		}
	}
	return hit || slices.ContainsFunc(e.versions, own.is), fixed, err
}

func (r versionRange) validate() error {
	switch {
	case r.Type != "ECOSYSTEM" && r.Type != "SEMVER":
		return fmt.Errorf("a range has the unknown type %q", r.Type)
	case slices.Contains(r.Events, event{}):
		return errors.New("a range has an event that is none of introduced, fixed, last_affected and limit")
	case !slices.ContainsFunc(r.Events, func(e event) bool { return e.Introduced != "" }):
		return errors.New("a range has no \"introduced\" event")
	default:
		return nil
	}
}

// origin is the version before every other. As a fix, it means never affected.
const origin = "0"

// point is a version, and how many of a range's events of each kind name it.
type point struct {
	version                         string
	introduced, fixed, lastAffected int
}

func (r versionRange) holds(o *order) (inside bool, fixed string, err error) {
	if below, err := r.belowALimit(o); !below {
		return false, "", err
	}
	points, err := r.appendPoints(make([]point, 0, 4), o) // most ranges have two, which then stay on the stack
	if err != nil {
		return false, "", err
	}
	for _, p := range points {
		position := 1
		if p.version != origin {
			position, err = o.place(p.version)
			if err != nil {
				return false, "", err
			}
		}
		// One interval may end where the next begins, so the events at a point are counted.
		open := p.introduced
		if inside {
			open++
		}
		switch {
		case position > 0:
			inside = open > p.fixed+p.lastAffected
		case position == 0:
			inside = open > p.fixed || open > 0 && p.lastAffected > 0
		case inside && p.fixed > 0:
			return true, p.version, nil
		}
	}
	return inside, "", nil
}

func (r versionRange) belowALimit(o *order) (bool, error) {
	limited := false
	for _, e := range r.Events {
		if e.Limit == "*" {
			return true, nil
		}
		if e.Limit != "" {
			limited = true
			if position, err := o.place(e.Limit); err != nil || position < 0 {
				return err == nil, err
			}
		}
	}
	return !limited, nil
}

// appendPoints adds the range's events in order, which its publisher need not keep.
func (r versionRange) appendPoints(points []point, o *order) (_ []point, err error) {
	compare := func(a, b point) int {
		switch {
		case a.version == b.version:
			return 0
		case a.version == origin:
			return -1
		case b.version == origin:
			return 1
		}
		result, compareErr := o.compare(a.version, b.version)
		err = cmp.Or(err, compareErr)
		return result
	}
	for _, e := range r.Events {
		// Some publishers put two events in one object.
		for _, p := range []point{{e.Introduced, 1, 0, 0}, {e.Fixed, 0, 1, 0}, {e.LastAffected, 0, 0, 1}} {
			if p.version == "" {
				continue
			}
			if i, found := slices.BinarySearchFunc(points, p, compare); found {
				points[i].introduced += p.introduced
				points[i].fixed += p.fixed
				points[i].lastAffected += p.lastAffected
			} else {
				points = slices.Insert(points, i, p)
			}
		}
	}
	return points, err
}
