package resolver

import (
	"maps"
	"slices"
)

// A version that isn't free may be chosen only if a requirement in the solution supports
// it. No clause can say so beforehand, since any version not yet read might. So a module
// waits for support, and if none comes, the search learns from that dead end.

// deadEnd is a module whose versions all lacked support.
type deadEnd struct {
	term
	// ranges are the requirements on it, and on the others that were waiting.
	ranges []*requirement
}

func (r *requirement) isActive() bool { return r.by == nil || r.by.chosen == r.at }

func (m *module) activeDemands() []*requirement {
	return slices.DeleteFunc(slices.Clone(m.demands), func(r *requirement) bool { return !r.isActive() })
}

// supported returns the versions that may be chosen now.
func (m *module) supported() set {
	supported := m.free
	for _, demand := range m.demands {
		if demand.isActive() && !demand.supports.within(supported) {
			supported = supported.or(demand.supports)
		}
	}
	return supported
}

func (m *module) unsupported() set { return m.anything.without(m.absent).without(m.supported()) }

// deadEnd returns a clause that is broken: the first waiting module stays without support
// while each module that could lead to some stays as it is. It is only as true as the
// sourceCache is whole.
func (s *search) deadEnd() *clause {
	stuck := s.waiting[0]
	c := &clause{unsupported: &deadEnd{term: term{stuck, stuck.domain}}}
	for _, m := range s.waiting {
		c.unsupported.ranges = append(c.unsupported.ranges, m.activeDemands()...)
	}
	involved := map[*module]bool{}
	blamed := map[*module]bool{}
	for more := []*module{stuck}; len(more) > 0; {
		for _, m := range more {
			blamed[m] = true
			c.with(m, m.unsupported())
			m.supporters(involved)
		}
		more = slices.DeleteFunc(slices.Clone(s.waiting), func(m *module) bool { return blamed[m] || !involved[m] })
	}
	for _, m := range slices.SortedFunc(maps.Keys(involved), (*module).compare) {
		if m.chosen != none {
			c.with(m, m.domain)
		}
	}
	return c
}

// supporters adds to found the modules that could bring support that m lacks.
func (m *module) supporters(found map[*module]bool) {
	lacking := m.unsupported()
	for _, demand := range m.demands {
		if demand.supports.meets(lacking) {
			demand.by.dependents(found)
		}
	}
}
