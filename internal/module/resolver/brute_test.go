package resolver_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/resolvetest"
)

type versions = map[string]version.Version

var (
	someVersions    = []string{"1.0.0", "1.1.0", "2.0.0-rc.1", "2.0.0", "2.1.0-rc.1", "3.0.0"}
	someConstraints = []string{
		"*", "*", "*", ">=1.1", ">=2", "<3", "^1", "^2", "^1 || ^3", "!=2.0.0", "1.0.0", "1.1.0", "2.0.0", "3.0.0", ">=2.0.0-rc.1", "2.1.0-rc.1",
	}
)

// randomCase has no cycle, since those aren't the search's concern.
func randomCase(seed uint64) (*resolvetest.Graph, resolver.Problem) {
	random := rand.New(rand.NewPCG(seed, 4)) //nolint:gosec // it must repeat
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	g := resolvetest.New()
	names := []string{"a", "b", "c", "d", "e", "f", "g"}[:3+random.IntN(5)]
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	problem := g.Problem()
	problem.Pins = versions{}
	for i, name := range names {
		for range 2 + random.IntN(5) {
			var needs []string
			for _, other := range names[i+1:] {
				if random.IntN(3) == 0 {
					needs = append(needs, other, pick(someConstraints))
				}
			}
			if random.IntN(30) == 0 {
				needs = append(needs, "missing", "*")
			}
			g.Add(name, pick(someVersions), needs...)
		}
		if random.IntN(10) == 0 {
			g.Modules[name].Releases[version.MustParse(pick(someVersions))] = resolver.Release{Unusable: "is too new"}
		}
		if i == 0 || random.IntN(4) == 0 {
			g.Wanted[name] = imagetest.Must(version.ParseConstraint(pick(someConstraints[:7])))
		}
		g.Modules[name].Priority = random.IntN(3)
		if seed%2 == 0 && random.IntN(4) > 0 {
			problem.Pins[name] = version.MustParse(pick(someVersions))
		}
	}
	problem.Strategy = []resolver.Strategy{resolver.Latest, resolver.Latest, resolver.Minimal, resolver.Strict}[random.IntN(4)]
	problem.AllowPrerelease = random.IntN(4) == 0
	return g, problem
}

// demandsOn returns the constraints on each module that chosen reaches, by their authors.
func demandsOn(g *resolvetest.Graph, chosen versions) map[string]map[string]version.Constraint {
	demands := map[string]map[string]version.Constraint{}
	var add func(string, map[string]version.Constraint)
	add = func(by string, constraints map[string]version.Constraint) {
		for name, constraint := range constraints {
			if demands[name] == nil {
				demands[name] = map[string]version.Constraint{}
				if !chosen[name].IsZero() {
					add(name, g.Modules[name].Releases[chosen[name]].Dependencies)
				}
			}
			demands[name][by] = constraint
		}
	}
	add("", g.Wanted)
	return demands
}

// fits states the rules once more, with no search.
func fits(g *resolvetest.Graph, p resolver.Problem, chosen versions, overruled []resolver.Overrule) bool {
	demands := demandsOn(g, chosen)
	for name, constraints := range demands {
		v := chosen[name]
		if v.IsZero() || g.Modules[name].Releases[v].Unusable != "" {
			return false
		}
		named := p.AllowPrerelease || !v.IsPrerelease()
		exact := p.Strategy != resolver.Strict || p.Pins[name] == v
		for by, constraint := range constraints {
			if constraint.Holds(v) == slices.ContainsFunc(overruled, func(o resolver.Overrule) bool { return o.Module == name && o.Dropped.By == by }) {
				return false
			}
			_, isExact := constraint.Exact()
			named = named || constraint.Holds(v) && constraint.Names(v)
			exact = exact || constraint.Holds(v) && isExact
		}
		if !named || !exact {
			return false
		}
	}
	return len(demands) == len(chosen)
}

// everySolution tries each version of each module that the choices so far reach.
func everySolution(g *resolvetest.Graph, p resolver.Problem, chosen versions) (all []versions) {
	for name := range demandsOn(g, chosen) {
		if g.Modules[name] == nil {
			return nil
		}
		if !chosen[name].IsZero() {
			continue
		}
		for v := range g.Modules[name].Releases {
			chosen[name] = v
			all = append(all, everySolution(g, p, chosen)...)
		}
		delete(chosen, name)
		return all
	}
	if fits(g, p, chosen, nil) {
		return []versions{maps.Clone(chosen)}
	}
	return nil
}

func moved(p resolver.Problem, chosen versions) (names []string) {
	for name, v := range chosen {
		if pin, pinned := p.Pins[name]; pinned && pin != v {
			names = append(names, name)
		}
	}
	return names
}

// isBetter reports whether other keeps more pins, or has the same modules, each as good and one better.
func isBetter(g *resolvetest.Graph, p resolver.Problem, other, chosen versions) bool {
	if len(p.Pins) > 0 {
		// A pin on a version that is gone can't be kept, so nothing is owed to it.
		kept := p
		kept.Pins = maps.Clone(p.Pins)
		maps.DeleteFunc(kept.Pins, func(name string, v version.Version) bool { _, listed := g.Modules[name].Releases[v]; return !listed })
		fewer := moved(kept, other)
		more := moved(kept, chosen)
		return len(fewer) < len(more) && !slices.ContainsFunc(fewer, func(name string) bool { return !slices.Contains(more, name) })
	}
	for name, v := range other {
		if order := v.Compare(chosen[name]); chosen[name].IsZero() || order != 0 && order > 0 == (p.Strategy == resolver.Minimal) {
			return false
		}
	}
	return len(other) == len(chosen) && !maps.Equal(other, chosen)
}

func needsSupport(p resolver.Problem, chosen versions) bool {
	return p.Strategy == resolver.Strict || !p.AllowPrerelease && slices.ContainsFunc(slices.Collect(maps.Values(chosen)), version.Version.IsPrerelease)
}

func TestTheSolverAgreesWithBruteForce(t *testing.T) {
	t.Parallel()
	outcomes := map[bool]int{}
	for seed := range uint64(seeds) {
		g, problem := randomCase(seed)
		all := everySolution(g, problem, versions{})
		solution, err := resolver.Solve(t.Context(), g, problem)
		if _, unsatisfiable := errors.AsType[*resolver.UnsatisfiableError](err); unsatisfiable != (len(all) == 0) || err == nil && !fits(g, problem, solution.Versions, nil) {
			t.Fatalf("seed %d has %d solutions, and the solver gave %s, %v", seed, len(all), show(solution), err)
		}
		outcomes[err == nil]++
		for _, other := range all {
			// The solver doesn't go looking for a version that would name a prerelease while something else fits.
			if !needsSupport(problem, other) && isBetter(g, problem, other, solution.Versions) {
				t.Fatalf("seed %d: %v is better than %s", seed, other, show(solution))
			}
		}
		if again, errAgain := resolver.Solve(t.Context(), g, problem); fmt.Sprint(show(again), errAgain) != fmt.Sprint(show(solution), err) {
			t.Fatalf("seed %d gave %s, %v and then %s, %v", seed, show(solution), err, show(again), errAgain)
		}
	}
	if min(outcomes[true], outcomes[false]) < seeds/5 {
		t.Errorf("the cases are lopsided: %v", outcomes)
	}
}

func TestWhatIsOverruledIsRecordedAndStaysLocked(t *testing.T) {
	t.Parallel()
	overruled := 0
	for seed := range uint64(seeds) {
		g, problem := randomCase(seed)
		_, stopped := resolver.Solve(t.Context(), g, problem)
		problem.ConflictStrategy = []resolver.ConflictStrategy{resolver.KeepLatest, resolver.KeepHighestPriority}[seed/2%2]
		solution, err := resolver.Solve(t.Context(), g, problem)
		if err != nil && stopped == nil || err == nil && (!fits(g, problem, solution.Versions, solution.Overruled) || stopped == nil && len(solution.Overruled) > 0) {
			t.Fatalf("seed %d gave %s, %v", seed, show(solution), err)
		}
		if err != nil {
			continue
		}
		overruled += len(solution.Overruled)
		problem.Pins = solution.Versions
		problem.Overruled = solution.Overruled
		problem.ConflictStrategy = resolver.Stop
		if again, err := resolver.Solve(t.Context(), g, problem); show(again) != show(solution) {
			t.Fatalf("seed %d gave %s, and with that locked %s, %v", seed, show(solution), show(again), err)
		}
	}
	if overruled < seeds/100 {
		t.Errorf("only %d requirements were overruled", overruled)
	}
}

const seeds = 2000
