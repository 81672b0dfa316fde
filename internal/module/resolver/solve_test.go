package resolver_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/resolvetest"
)

// graph reads releases such as "app 1.0.0 lib ^1", parted by commas. The project's is "project - app *".
func graph(text string) *resolvetest.Graph {
	g := resolvetest.New()
	for release := range strings.SplitSeq(text, ",") {
		if words := strings.Fields(release); words[0] != "project" {
			g.Add(words[0], words[1], words[2:]...)
		} else {
			for pair := range slices.Chunk(words[2:], 2) {
				g.Wanted[pair[0]] = imagetest.Must(version.ParseConstraint(pair[1]))
			}
		}
	}
	return g
}

func pins(text string) map[string]version.Version {
	versions := map[string]version.Version{}
	for pair := range slices.Chunk(strings.Fields(text), 2) {
		versions[pair[0]] = version.MustParse(pair[1])
	}
	return versions
}

func show(solution resolver.Solution) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(solution.Versions)) {
		parts = append(parts, name, solution.Versions[name].String())
	}
	for _, o := range solution.Overruled {
		parts = append(parts, fmt.Sprintf("(%s)", o))
	}
	return strings.Join(parts, " ")
}

type change = func(*resolver.Problem, *resolvetest.Graph)

func solve(t *testing.T, text string, changes ...change) (resolver.Solution, error) {
	g := graph(text)
	problem := g.Problem()
	for _, apply := range changes {
		apply(&problem, g)
	}
	return resolver.Solve(t.Context(), g, problem)
}

func pinned(text string, update ...string) change {
	return func(p *resolver.Problem, _ *resolvetest.Graph) {
		p.Pins = pins(text)
		p.Update = update
	}
}

func by(strategy resolver.Strategy) change {
	return func(p *resolver.Problem, _ *resolvetest.Graph) { p.Strategy = strategy }
}

func onConflict(strategy resolver.ConflictStrategy, higher string) change {
	return func(p *resolver.Problem, g *resolvetest.Graph) {
		p.ConflictStrategy = strategy
		if higher != "" {
			g.Modules[higher].Priority = 1
		}
	}
}

const clashing = "project - app * tool *, app 1.0.0 lib ^1, app 1.1.0 lib ^1, tool 1.0.0 lib ^2, lib 1.0.0, lib 2.0.0"

func TestWhatIsChosen(t *testing.T) {
	const shared = "project - app * tool *, app 1.0.0 lib ^1, app 2.0.0 lib ^2, tool 0.9.0, tool 1.0.0 lib ^1, lib 1.0.0, lib 1.1.0, lib 2.0.0"
	for name, c := range map[string]struct {
		graph, want string
		changes     []change
	}{
		"a dependent comes before its dependency": {"project - a * z *, z 1.0.0 a *, z 2.0.0 a ^1, a 1.0.0, a 2.0.0", "a 1.0.0 z 2.0.0", nil},
		"minimal":                                {"project - a >=2, a 1.0.0, a 2.0.0 b *, a 3.0.0, b 1.0.0, b 2.0.0", "a 2.0.0 b 1.0.0", []change{by(resolver.Minimal)}},
		"a missing module rules out one version": {"project - a *, a 1.0.0, a 2.0.0 gone *", "a 1.0.0", nil},
		"a prerelease isn't taken unasked":       {"project - a *, a 1.0.0, a 2.0.0 b ^2, b 2.1.0-rc.1", "a 1.0.0", nil},
		"one that is named is":                   {"project - a * b *, a 1.0.0 b ^2.0.0-rc.1, b 1.0.0, b 2.0.0-rc.2, b 2.1.0-rc.1", "a 1.0.0 b 2.0.0-rc.2", nil},
		"also by a version that is hard to find": {"project - a * b >=2, a 1.0.0 c *, a 2.0.0, c 1.0.0 b 2.1.0-rc.1, b 2.1.0-rc.1", "a 1.0.0 b 2.1.0-rc.1 c 1.0.0", nil},
		"strict takes what is exact or pinned":   {"project - a * b *, a 1.0.0 b 1.0.0, a 2.0.0, b 1.0.0, b 2.0.0", "a 1.0.0 b 1.0.0", []change{by(resolver.Strict), pinned("a 1.0.0")}},
		"a new module fits in with the pins":     {shared, "app 1.0.0 lib 1.0.0 tool 1.0.0", []change{pinned("tool 1.0.0 lib 1.0.0")}},
		"dependents bound an update":             {shared, "app 1.0.0 lib 1.1.0 tool 1.0.0", []change{pinned("app 1.0.0 tool 1.0.0 lib 1.0.0", "lib")}},
		"an update pushes nothing backwards":     {shared, "app 1.0.0 lib 1.0.0 tool 1.0.0", []change{pinned("app 1.0.0 tool 1.0.0 lib 1.0.0", "app")}},
		"an update moves what it must": {
			shared + ", tool 1.1.0 lib *", "app 2.0.0 lib 2.0.0 tool 1.1.0", []change{pinned("app 1.0.0 tool 1.0.0 lib 1.0.0", "app")},
		},
		"latest overrules": {
			clashing, "app 1.1.0 lib 2.0.0 tool 1.0.0 (app 1.1.0 needs lib ^1, which is set aside because tool 1.0.0 needs ^2)", []change{onConflict(resolver.KeepLatest, "")},
		},
		"priority overrules": {
			clashing, "app 1.1.0 lib 1.0.0 tool 1.0.0 (tool 1.0.0 needs lib ^2, which is set aside because app 1.1.0 needs ^1)", []change{onConflict(resolver.KeepHighestPriority, "app")},
		},
		"the project outranks all": {
			"project - app * lib ^1, app 1.0.0 lib ^2, lib 1.0.0, lib 2.0.0", "app 1.0.0 lib 1.0.0 (app 1.0.0 needs lib ^2, which is set aside because the project needs ^1)",
			[]change{onConflict(resolver.KeepHighestPriority, "app")},
		},
		"three that fit only in pairs": {
			"project - a * b * c *, a 1.0.0 x >=2, b 1.0.0 x !=2.0.0, c 1.0.0 x <3, x 1.0.0, x 2.0.0, x 3.0.0",
			"a 1.0.0 b 1.0.0 c 1.0.0 x 3.0.0 (c 1.0.0 needs x <3, which is set aside because b 1.0.0 needs !=2.0.0)", []change{onConflict(resolver.KeepLatest, "")},
		},
		"nothing is overruled while something fits": {clashing + ", tool 0.1.0", "app 1.1.0 lib 1.0.0 tool 0.1.0", []change{onConflict(resolver.KeepLatest, "")}},
	} {
		if solution, err := solve(t, c.graph, c.changes...); err != nil || show(solution) != c.want {
			t.Errorf("%s: got %s, %v\nwant %s", name, show(solution), err, c.want)
		}
	}
}

func TestAFailureIsExplained(t *testing.T) {
	for name, c := range map[string]struct {
		graph, want string
		changes     []change
	}{
		"a clash": {clashing, `no set of versions fits:
  the project needs app, which can be 1.0.0 and 1.1.0
  each of app 1.0.0 and 1.1.0 needs lib ^1, which can be 1.0.0
  the project needs tool, which can be 1.0.0
  tool 1.0.0 needs lib ^2, which can be 2.0.0
  no version of lib is both ^1 and ^2`, nil},
		"what is missing": {"project - a ^1, a 1.0.0 b ^9, a 1.1.0 gone *, a 1.2.0 gone *, a 1.3.0 gone *, a 2.0.0, b 1.0.0", `no set of versions fits:
  the project needs a ^1, which can be 1.0.0 to 1.3.0
  each of a 1.1.0 to 1.3.0 needs gone, but no repository has a module of that name
  a 1.0.0 needs b ^9, but core has only 1.0.0`, nil},
		"a prerelease": {"project - a *, a 1.0.0-rc.1", "a 1.0.0-rc.1 would be a prerelease, which no constraint names", nil},
		"each range under strict": {"project - a 1.0.0 c *, a 1.0.0 b ^1, b 1.0.0, c 1.0.0", `
  strategy strict would have to choose from b ^1, which a 1.0.0 needs
  strategy strict would have to choose from c *, which the project needs`, []change{by(resolver.Strict)}},
		"a tie":   {clashing, "can't choose between tool 1.0.0 and app 1.1.0, whose repositories have the same priority", []change{onConflict(resolver.KeepHighestPriority, "")}},
		"a cycle": {"project - top *, top 1.0.0 a *, a 1.0.0 b *, b 2.0.0 a *", "cycle: a 1.0.0 -> b 2.0.0 -> a 1.0.0\n", nil},
		"depth, by the longest way": {"project - a * c *, a 1.0.0 b * c *, b 1.0.0 c *, c 1.0.0", "max_depth, which is 2: a 1.0.0 -> b 1.0.0 -> c 1.0.0\n",
			[]change{func(p *resolver.Problem, _ *resolvetest.Graph) { p.MaxDepth = 2 }}},
	} {
		if _, err := solve(t, c.graph, c.changes...); err == nil || fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v\nwant %s", name, err, c.want)
		}
	}
}

func TestALongExplanationKeepsItsTwoEnds(t *testing.T) {
	g := resolvetest.Backtracking(20, 10, 20)
	g.Wanted["m0-0"] = imagetest.Must(version.ParseConstraint(">1"))
	_, err := resolver.Solve(t.Context(), g, g.Problem())
	if text := fmt.Sprint(err); strings.Count(text, "\n") > 45 || !strings.Contains(text, "the project needs m0-0 >1") || !strings.Contains(text, "base is both ^1 and ^2") {
		t.Errorf("got %s", text)
	}
}

func TestALockedOverruleStandsOnlyWithBothItsRequirements(t *testing.T) {
	first, _ := solve(t, clashing, onConflict(resolver.KeepLatest, ""))
	locked := func(p *resolver.Problem, _ *resolvetest.Graph) {
		p.Pins = first.Versions
		p.Overruled = first.Overruled
	}
	if again, err := solve(t, clashing, locked); err != nil || show(again) != show(first) {
		t.Errorf("got %s, %v", show(again), err)
	}
	if again, err := solve(t, strings.Replace(clashing, " tool *", "", 1), locked); err != nil || show(again) != "app 1.1.0 lib 1.0.0" {
		t.Errorf("without the winner, got %s, %v", show(again), err)
	}
}
