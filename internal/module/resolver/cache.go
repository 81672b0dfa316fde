package resolver

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/version"
)

// sourceCache is what has been read from the source. It holds only what the solver has waited for, never
// what merely arrived, so that the result doesn't depend on timing.
type sourceCache struct {
	Problem
	fetcher *fetcher
	modules map[string]*module
	// wanted are the project's requirements.
	wanted []*requirement
}

// module is a listing, with its versions in rising order. A version is known by its place there.
type module struct {
	Listing
	name string
	pin  int
	// anything is every value, absent the last, and free the versions that need no support.
	anything, absent, free set
	ranges                 map[string]reach
	releases               map[int]*release
	// demands are the requirements on it, of the project and of any release that was read.
	demands []*requirement

	// Modules are decided in the order of these two, and then of their names.
	urgent bool
	depth  int

	moduleState
}

// reach is the versions that a constraint holds, and those of them that it supports: it
// names a prerelease, or under Strict is exact.
type reach struct{ holds, supports set }

type release struct {
	needs    []*requirement
	unusable string
}

type requirement struct {
	Requirement
	reach
	// by is nil for the project.
	by *module
	at int
	on *module
}

func (m *module) only(values ...int) set {
	s := newSet(len(m.Versions) + 1)
	for _, i := range values {
		s.add(i)
	}
	return s
}

func (m *module) where(test func(at int, v version.Version) bool) set {
	s := m.only()
	for at, v := range m.Versions {
		if test(at, v) {
			s.add(at)
		}
	}
	return s
}

// preferred returns some versions, the best first.
func (c *sourceCache) preferred(versions set) iter.Seq[int] {
	if c.Strategy == Minimal {
		return versions.rising()
	}
	return versions.falling()
}

func (c *sourceCache) module(name string) (*module, error) {
	if m, known := c.modules[name]; known {
		return m, nil
	}
	listing, err := c.fetcher.list(name).wait()
	if err != nil {
		return nil, fmt.Errorf("looking for the module %s: %w", name, err)
	}
	listing.Versions = slices.SortedFunc(slices.Values(listing.Versions), version.Version.Compare)
	m := &module{
		Listing:  listing,
		name:     name,
		pin:      slices.Index(listing.Versions, c.Pins[name]),
		ranges:   map[string]reach{},
		releases: map[int]*release{},
	}
	m.absent = m.only(len(m.Versions))
	m.anything = m.where(func(int, version.Version) bool { return true }).or(m.absent)
	m.free = m.where(func(at int, v version.Version) bool {
		return m.Given || (c.Strategy != Strict || at == m.pin) && (c.AllowPrerelease || !v.IsPrerelease())
	})
	m.reset()
	c.modules[name] = m
	return m, nil
}

func (c *sourceCache) reach(m *module, constraint version.Constraint) reach {
	r, known := m.ranges[constraint.String()]
	if !known {
		_, exact := constraint.Exact()
		r.holds = m.where(func(_ int, v version.Version) bool { return constraint.Holds(v) })
		r.supports = m.where(func(at int, v version.Version) bool {
			return r.holds.has(at) && (exact || (c.Strategy != Strict || at == m.pin) && constraint.Names(v))
		})
		m.ranges[constraint.String()] = r
	}
	return r
}

// require reads the requirements of the project, or of one version of a module.
func (c *sourceCache) require(by *module, at int, constraints map[string]version.Constraint) ([]*requirement, error) {
	var needs []*requirement
	for _, name := range slices.Sorted(maps.Keys(constraints)) {
		on, err := c.module(name)
		if err != nil {
			return nil, err
		}
		need := &requirement{Requirement{Constraint: constraints[name]}, c.reach(on, constraints[name]), by, at, on}
		if by != nil {
			need.By = by.name
			need.Version = by.Versions[at]
		}
		needs = append(needs, need)
	}
	for _, need := range needs {
		if len(need.on.demands) == 0 && by != nil {
			need.on.depth = by.depth + 1
		}
		need.on.demands = append(need.on.demands, need)
	}
	return needs, nil
}

func (c *sourceCache) prefetch(m *module, at int) *answer[Release] {
	return c.fetcher.describe(m.name, m.Versions[at])
}

func (c *sourceCache) release(m *module, at int) (*release, error) {
	if r, known := m.releases[at]; known {
		return r, nil
	}
	described, err := c.prefetch(m, at).wait()
	r := &release{unusable: described.Unusable}
	if err == nil && r.unusable == "" {
		r.needs, err = c.require(m, at, described.Dependencies)
	}
	if err != nil {
		return nil, err
	}
	m.releases[at] = r
	return r, nil
}

// dependents adds to found the modules that any release read so far leads to m from, and m.
func (m *module) dependents(found map[*module]bool) {
	if found[m] {
		return
	}
	found[m] = true
	for _, demand := range m.demands {
		if demand.by != nil {
			demand.by.dependents(found)
		}
	}
}

func (m *module) compare(other *module) int {
	switch {
	case m.urgent && !other.urgent:
		return -1
	case other.urgent && !m.urgent:
		return 1
	default:
		return cmp.Or(cmp.Compare(m.depth, other.depth), cmp.Compare(m.name, other.name))
	}
}
