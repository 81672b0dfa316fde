package resolver

// mostAhead is how many versions of one module are asked for at once.
const mostAhead = 16

// lookAhead is called before a wait, and asks for what the next modules in line will want,
// so that one wait serves them all. It changes no result.
func (s *search) lookAhead(m *module) {
	s.askAhead(m)
	for _, each := range s.upcoming() {
		s.askAhead(each)
	}
}

// upcoming returns the first open modules, and leaves them in the queue.
func (s *search) upcoming() (modules []*module) {
	for len(modules) < parallelQuestions {
		next := s.next()
		if next == nil {
			break
		}
		modules = append(modules, next)
	}
	for _, m := range modules {
		s.enqueue(m)
	}
	return modules
}

// factsAhead is called before going back, and returns what the next modules in line would
// have brought. Without it, each of their conflicts would take its own way down again.
func (s *search) factsAhead() (facts []*clause) {
	for _, m := range s.upcoming() {
		if at := s.best(m); at != none {
			more, _ := s.factsOf(m, at) // an error comes again if the version is tried
			facts = append(facts, more...)
		}
	}
	return facts
}

// askAhead asks for a module's next likely version. The more of them have failed, the more it asks for.
func (s *search) askAhead(m *module) {
	failed, asked := len(m.facts), 0
	for at := range s.preferred(m.domain.and(m.supported())) {
		before := s.fetcher.hasAsked(edition{m.name, m.Versions[at]})
		switch answer := s.prefetch(m, at); {
		case !before || !answer.isReady():
			if asked++; asked >= min(failed, mostAhead) {
				return
			}
		case answer.err == nil && s.isHopeless(answer.value):
			failed++
		default:
			return
		}
	}
}

func (s *search) isHopeless(r Release) bool {
	for name, constraint := range r.Dependencies {
		if on, known := s.modules[name]; known && !on.domain.meets(s.reach(on, constraint).holds) {
			return true
		}
	}
	return r.Unusable != ""
}
