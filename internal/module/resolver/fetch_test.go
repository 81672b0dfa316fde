package resolver_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/testutil/resolvetest"
)

var errDown = errors.New("it is down")

// distant takes one second of a test's own clock to answer, so that seconds count round trips.
type distant struct {
	*resolvetest.Graph
	broken string

	mu    sync.Mutex
	asked map[string]int
}

func (d *distant) ask(question string) error {
	d.mu.Lock()
	d.asked[question]++
	d.mu.Unlock()
	time.Sleep(time.Second)
	if question == d.broken {
		return errDown
	}
	return nil
}

func (d *distant) List(ctx context.Context, name string) (resolver.Listing, error) {
	listing, _ := d.Graph.List(ctx, name)
	return listing, d.ask(name)
}

func (d *distant) Describe(ctx context.Context, name string, at version.Version) (resolver.Release, error) {
	release, _ := d.Graph.Describe(ctx, name, at)
	return release, d.ask(name + " " + at.String())
}

func roundTrips(t *testing.T, g *resolvetest.Graph) (trips, questions int) {
	synctest.Test(t, func(t *testing.T) {
		source := &distant{Graph: g, asked: map[string]int{}}
		start := time.Now()
		if solution, err := resolver.Solve(t.Context(), source, g.Problem()); err != nil || len(solution.Versions) != len(g.Modules) {
			t.Fatalf("got %s, %v", show(solution), err)
		}
		for question, times := range source.asked {
			if times > 1 {
				t.Errorf("%s was asked %d times", question, times)
			}
		}
		trips = int(time.Since(start).Seconds())
		questions = len(source.asked)
	})
	return trips, questions
}

func TestRoundTripsFollowDepthAndOnlyLikelyVersionsAreRead(t *testing.T) {
	for _, c := range []struct{ modules, levels int }{{20, 5}, {100, 5}, {250, 5}, {100, 20}} {
		// A level takes a trip to list it, one to read it, and at most one to mend wrong guesses.
		if trips, questions := roundTrips(t, resolvetest.Ordinary(c.modules, 50, c.levels)); trips > 3*c.levels || questions > 3*c.modules {
			t.Errorf("%+v took %d round trips and %d questions", c, trips, questions)
		}
	}
}

func TestModulesThatMustStepDownDoSoTogether(t *testing.T) {
	g := graph("project - lib ^1, lib 1.0.0, lib 2.0.0")
	for i := range 30 {
		name := fmt.Sprintf("app%d", i)
		g.Wanted[name] = version.Constraint{}
		for v := 1; v <= 4; v++ {
			g.Add(name, fmt.Sprintf("%d.0.0", v), "lib", fmt.Sprintf("^%d", min(v, 2)))
		}
	}
	if trips, _ := roundTrips(t, g); trips > 6 {
		t.Errorf("it took %d round trips", trips)
	}
}

func TestDeepBacktrackingEndsAtTheOnlySolution(t *testing.T) {
	g := resolvetest.Backtracking(100, 50, 20)
	solution, err := resolver.Solve(t.Context(), g, g.Problem())
	for name := range g.Modules {
		if got := solution.Versions[name].String(); got != "1.0.0" {
			t.Fatalf("%s is %q, %v", name, got, err)
		}
	}
}

func TestAnErrorCountsOnlyIfItsAnswerWasNeeded(t *testing.T) {
	g := graph("project - a * z *, z 1.0.0 a ^1, a 1.0.0 b *, a 2.0.0 c *, b 1.0.0, c 1.0.0, old 1.0.0")
	problem := g.Problem()
	problem.Pins = pins("old 1.0.0")
	for broken, needed := range map[string]bool{"a": true, "a 1.0.0": true, "b": true, "b 1.0.0": true, "a 2.0.0": false, "c": false, "old": false} {
		synctest.Test(t, func(t *testing.T) {
			if _, err := resolver.Solve(t.Context(), &distant{Graph: g, broken: broken, asked: map[string]int{}}, problem); errors.Is(err, errDown) != needed || !needed && err != nil {
				t.Errorf("with %s broken: %v", broken, err)
			}
		})
	}
}

func BenchmarkSolve(b *testing.B) {
	for _, modules := range []int{100, 1000} {
		for name, g := range map[string]*resolvetest.Graph{"ordinary": resolvetest.Ordinary(modules, 50, 10), "backtracking": resolvetest.Backtracking(modules, 50, 20)} {
			b.Run(fmt.Sprintf("%s/%d", name, modules), func(b *testing.B) {
				for b.Loop() {
					if _, err := resolver.Solve(b.Context(), g, g.Problem()); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
