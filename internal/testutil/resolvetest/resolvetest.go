// Package resolvetest has graphs of modules for tests and benchmarks.
package resolvetest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// Graph is a source in memory, and what a project wants of it.
type Graph struct {
	Modules map[string]*Module
	Wanted  map[string]version.Constraint

	constraints map[string]version.Constraint
}

// Module is the releases of one name.
type Module struct {
	Priority int
	Given    bool
	Releases map[version.Version]resolver.Release
}

// New returns an empty graph.
func New() *Graph {
	return &Graph{Modules: map[string]*Module{}, Wanted: map[string]version.Constraint{}, constraints: map[string]version.Constraint{}}
}

// Add adds a release. needs alternate between a name and a constraint.
func (g *Graph) Add(name, at string, needs ...string) {
	if g.Modules[name] == nil {
		g.Modules[name] = &Module{Releases: map[version.Version]resolver.Release{}}
	}
	release := resolver.Release{Dependencies: map[string]version.Constraint{}}
	for pair := range slices.Chunk(needs, 2) {
		if _, parsed := g.constraints[pair[1]]; !parsed {
			g.constraints[pair[1]] = imagetest.Must(version.ParseConstraint(pair[1]))
		}
		release.Dependencies[pair[0]] = g.constraints[pair[1]]
	}
	g.Modules[name].Releases[version.MustParse(at)] = release
}

// List is for the solver.
func (g *Graph) List(_ context.Context, name string) (resolver.Listing, error) {
	m, found := g.Modules[name]
	if !found {
		return resolver.Listing{}, nil
	}
	return resolver.Listing{Repository: "core", Priority: m.Priority, Given: m.Given, Versions: slices.Collect(maps.Keys(m.Releases))}, nil
}

// Describe is for the solver.
func (g *Graph) Describe(_ context.Context, name string, at version.Version) (resolver.Release, error) {
	return g.Modules[name].Releases[at], nil
}

// Problem returns what is wanted, with the default strategies and no bound on depth to speak of.
func (g *Graph) Problem() resolver.Problem {
	return resolver.Problem{Wanted: g.Wanted, Strategy: resolver.Latest, ConflictStrategy: resolver.Stop, MaxDepth: 100}
}

func name(level, column int) string { return fmt.Sprintf("m%d-%d", level, column) }

// Ordinary has modules in levels, each needing three of the next. Each has ten versions to a
// major version, and follows the others' majors. One dependency in ten lags a major behind
// but also takes the current one, and one in fifty holds its module to an older minor.
func Ordinary(modules, versions, levels int) *Graph {
	g := New()
	width := modules / levels
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // it must repeat
	for i := range width * levels {
		level, column := i/width, i%width
		if level == 0 {
			g.Wanted[name(level, column)] = version.Constraint{}
		}
		forms := map[string]string{}
		for _, other := range []int{column, random.IntN(width), random.IntN(width)} {
			switch luck := random.IntN(50); {
			case level == levels-1:
			case luck == 0:
				forms[name(level+1, other)] = "~%[2]d.1"
			case luck <= 5:
				forms[name(level+1, other)] = "^%[1]d || ^%[2]d"
			default:
				forms[name(level+1, other)] = "^%[2]d"
			}
		}
		for v := range versions {
			var needs []string
			for other, form := range forms {
				needs = append(needs, other, fmt.Sprintf(form, v/10, v/10+1))
			}
			g.Add(name(level, column), fmt.Sprintf("%d.%d.0", v/10+1, v%10), needs...)
		}
	}
	return g
}

// Backtracking has chains in which each version needs the same version of the next module.
// At the end of each, all but the oldest need a base that the project rules out. So every
// version must be read, and each fails only at the bottom, after all other chains have chosen.
func Backtracking(modules, versions, levels int) *Graph {
	g := New()
	g.Add("base", "1.0.0")
	g.Add("base", "2.0.0")
	g.Wanted["base"] = imagetest.Must(version.ParseConstraint("^1"))
	for column := range modules / levels {
		g.Wanted[name(0, column)] = version.Constraint{}
		for v := 1; v <= versions; v++ {
			at := fmt.Sprintf("%d.0.0", v)
			for level := range levels - 1 {
				g.Add(name(level, column), at, name(level+1, column), at)
			}
			g.Add(name(levels-1, column), at, "base", fmt.Sprintf("^%d", min(v, 2)))
		}
	}
	return g
}
