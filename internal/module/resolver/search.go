package resolver

import "slices"

// search is one attempt to choose versions. It always decides in the same order and takes
// the best that is left, so what it finds first is the best in that order.
type search struct {
	*sourceCache
	trail
	overrides   overrides
	preferences preferences
	// granted counts the preferences that had been dealt with when each level began. The last entry is for now.
	granted []int
	// waiting are open modules whose versions all lack support so far.
	waiting []*module
}

// run leaves each needed module with a chosen version, or returns the proof that nothing fits.
func (s *search) run() (proof *clause, err error) {
	for _, m := range s.modules {
		m.reset()
	}
	s.granted = []int{0}
	var wanted []*clause
	for _, need := range s.wanted {
		wanted = append(wanted, s.clauseOf(need))
	}
	broken := s.applyAll(wanted)
	for done := false; !done && err == nil; {
		if broken == nil {
			broken = s.propagate()
		}
		if broken == nil {
			broken, done, err = s.decide()
			continue
		}
		ahead := s.upcomingFacts()
		proof = s.learn(broken)
		if proof != nil {
			return proof, nil
		}
		s.granted = s.granted[:s.level+1]
		broken = s.applyAll(ahead)
		err = s.fetcher.ctx.Err()
		s.wake(func(*module) bool { return true })
	}
	return nil, err
}

func (s *search) clauseOf(need *requirement) *clause {
	c := &clause{need: need}
	if need.by != nil {
		c.with(need.by, need.by.only(need.at))
	}
	return c.with(need.on, need.on.anything.without(s.overrides.allows(need))).register()
}

// decide takes one step further.
func (s *search) decide() (broken *clause, done bool, err error) {
	if s.grant(s.preferences.beforeUpdates) {
		return nil, false, nil
	}
	m := s.next()
	if m != nil {
		defer s.requeue(m)
	}
	switch {
	case (m == nil || !m.urgent) && s.grant(len(s.preferences.terms)):
	case m != nil:
		broken, err = s.try(m)
	case len(s.waiting) == 0:
		done = true
	case !s.wake(func(m *module) bool { return m.domain.meets(m.supported()) }):
		broken = s.deadEnd()
	}
	return broken, done, err
}

func (s *search) requeue(m *module) {
	if len(s.waiting) == 0 || s.waiting[len(s.waiting)-1] != m {
		s.enqueue(m)
	}
}

// grant decides the next preference that is neither true nor impossible already, up to a limit.
func (s *search) grant(limit int) bool {
	for next := &s.granted[s.level]; *next < limit; *next++ {
		if preference := s.preferences.terms[*next]; preference.domain.meets(preference.values) &&
			!preference.domain.within(preference.values) {
			s.granted = append(s.granted, *next+1)
			s.narrow(preference.module, preference.domain.and(preference.values), nil)
			return true
		}
	}
	return false
}

// try chooses a module's best version, unless what that needs is already out of reach.
func (s *search) try(m *module) (broken *clause, err error) {
	at := s.best(m)
	if at == none {
		s.waiting = append(s.waiting, m)
		return nil, nil //nolint:nilnil // no clause is broken
	}
	facts, err := s.factsOf(m, at)
	if err != nil {
		return nil, err
	}
	before := len(s.steps)
	broken = s.applyAll(facts)
	if broken == nil && len(s.steps) == before {
		s.granted = append(s.granted, s.granted[s.level])
		s.choose(m, at)
	}
	return broken, nil
}

// best returns the version that an open module would get now, if any.
func (s *search) best(m *module) int {
	if at := first(s.preferred(m.domain)); m.free.has(at) {
		return at
	}
	return first(s.preferred(m.domain.and(m.supported())))
}

func (s *search) factsOf(m *module, at int) ([]*clause, error) {
	if facts, known := m.facts[at]; known {
		return facts, nil
	}
	if !s.fetcher.hasAsked(edition{m.name, m.Versions[at]}) {
		s.lookAhead(m)
	}
	r, err := s.release(m, at)
	if err != nil {
		return nil, err
	}
	facts := []*clause{}
	if r.unusable != "" {
		facts = append(facts, (&clause{unusable: &candidate{m, at}}).with(m, m.only(at)).register())
	}
	for _, need := range r.needs {
		facts = append(facts, s.clauseOf(need))
	}
	m.facts[at] = facts
	return facts, nil
}

// wake puts some waiting modules back in the queue, and reports whether there were any.
func (s *search) wake(which func(*module) bool) bool {
	before := len(s.waiting)
	s.waiting = slices.DeleteFunc(s.waiting, func(m *module) bool {
		if !which(m) {
			return false
		}
		s.enqueue(m)
		return true
	})
	return len(s.waiting) < before
}
