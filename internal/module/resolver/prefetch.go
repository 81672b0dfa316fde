package resolver

// maxPrefetch is how many versions of one module are asked for at once.
const maxPrefetch = 16

// lookAhead is called before a wait. It requests what the next modules in the queue will need, so that one
// wait serves them all. It changes no result.
func (s *search) lookAhead(m *module) {
	s.prefetchVersion(m)
	for _, each := range s.upcoming() {
		s.prefetchVersion(each)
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

// upcomingFacts is called before backtracking, and returns the clauses that the next modules in the queue
// would have added. Without it, each of their conflicts would need a descent of its own.
func (s *search) upcomingFacts() (facts []*clause) {
	for _, m := range s.upcoming() {
		if at := s.best(m); at != none {
			more, _ := s.factsOf(m, at) // an error comes again if the version is tried
			facts = append(facts, more...)
		}
	}
	return facts
}

// prefetchVersion requests a module's next likely version. The more versions have failed, the more it requests.
func (s *search) prefetchVersion(m *module) {
	failed := len(m.facts)
	asked := 0
	for at := range s.preferred(m.domain.and(m.supported())) {
		before := s.fetcher.hasAsked(edition{m.name, m.Versions[at]})
		switch answer := s.prefetch(m, at); {
		case !before || !answer.isReady():
			asked++
			if asked >= min(failed, maxPrefetch) {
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
