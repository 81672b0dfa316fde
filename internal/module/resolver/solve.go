package resolver

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/base/version"
)

// Solve returns the best versions that fit, or an *UnsatisfiableError. The same answers
// from the source give the same result. No call to the source outlives it.
func Solve(ctx context.Context, source Source, problem Problem) (Solution, error) {
	ctx, cancel := context.WithCancel(ctx)
	c := &sourceCache{Problem: problem, fetcher: newFetcher(ctx, source), modules: map[string]*module{}}
	defer c.fetcher.pending.Wait()
	defer cancel()
	if err := c.survey(); err != nil {
		return Solution{}, err
	}
	preferences := c.preferences()
	overrides := c.inheritedWaivers()
	whole := false
	for {
		s := &search{sourceCache: c, preferences: preferences, overrides: overrides}
		proof, err := s.run()
		if err != nil {
			return Solution{}, err
		}
		if proof == nil {
			if solution, sound, err := s.solution(); sound || err != nil {
				return solution, err
			}
			continue
		}
		facts := proof.facts()
		if !whole && slices.ContainsFunc(facts, func(fact *clause) bool { return fact.unsupported != nil }) {
			// The support that was missing may be in a version that nothing has read.
			whole = true
			err = c.readEverything()
			if err != nil {
				return Solution{}, err
			}
		} else if settled, obstacle := s.overrule(facts); !settled {
			return Solution{}, s.explain(facts, obstacle)
		}
	}
}

func (s *search) solution() (solution Solution, sound bool, err error) {
	chosen, err := s.checkChains()
	if err != nil {
		return Solution{}, false, err
	}
	solution.Versions = map[string]version.Version{}
	for _, m := range chosen {
		solution.Versions[m.name] = m.Versions[m.chosen]
	}
	solution.Overruled, sound = s.overruled(chosen)
	return solution, sound, nil
}
