package module

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// Reasons say why a project has a module at its version, and what put it on each node.
type Reasons struct {
	Name       spec.Name       `json:"name"`
	Version    version.Version `json:"version"`
	Repository string          `json:"repository"`
	Demands    []Demand        `json:"constraints"`
	Nodes      []Presence      `json:"nodes"`
}

// Demand is a constraint on a module.
type Demand struct {
	resolver.Requirement
	// Overruled means that a conflict strategy set it aside.
	Overruled bool `json:"overruled,omitempty"`
}

// Presence is a module on one node.
type Presence struct {
	Node spec.Name `json:"node"`
	// Instance is the name that it has there.
	Instance spec.Name    `json:"instance"`
	Cause    wiring.Cause `json:"cause"`
	// Path leads to it from a module that the project lists, and Chain says that in words.
	Path  []spec.Name `json:"path"`
	Chain string      `json:"-"`
	// Consumers are those whose requirements it answers.
	Consumers []Consumer `json:"consumers"`
}

// Consumer is a module on a node, and what it is provided with.
type Consumer struct {
	spec.Instance
	Provision spec.Name `json:"provision"`
}

// Why returns the reasons for one of a project's modules.
func Why(p *project.Project, module string) (Reasons, error) {
	pin, has := p.Locked.Modules[module]
	if !has {
		return Reasons{}, fault.Invalid.Errorf("the project has no module %q%s",
			module, text.Suggest(module, slices.Collect(maps.Keys(p.Locked.Modules))))
	}
	name := spec.Name(module)
	nodes := slices.Sorted(maps.Keys(p.Placement.Nodes))
	reasons := Reasons{
		Name:       name,
		Version:    pin.Version,
		Repository: pin.Repository,
		Demands:    constraintsOn(p)[name],
		Nodes:      []Presence{},
	}
	reasons.Demands = append([]Demand{}, reasons.Demands...)
	consumers := map[spec.Instance][]Consumer{}
	for _, node := range nodes {
		for _, placed := range p.Placement.Nodes[node] {
			for _, binding := range placed.Bindings {
				consumers[binding.Provider] = append(consumers[binding.Provider], Consumer{placed.Instance, binding.Provision})
			}
		}
	}
	for _, node := range nodes {
		for _, placed := range p.Placement.Nodes[node] {
			if placed.Use.Module == name {
				reasons.Nodes = append(reasons.Nodes, Presence{
					Node:      node,
					Instance:  placed.Module,
					Cause:     placed.Cause,
					Path:      pathTo(placed),
					Chain:     placed.Chain(),
					Consumers: append([]Consumer{}, consumers[placed.Instance]...),
				})
			}
		}
	}
	return reasons, nil
}

func pathTo(placed *wiring.Placed) []spec.Name {
	if placed == nil {
		return nil
	}
	return append(pathTo(placed.By), placed.Module)
}

// constraintsOn returns the constraints on each module: the project's, and then those of other modules.
func constraintsOn(p *project.Project) map[spec.Name][]Demand {
	all := map[spec.Name][]Demand{}
	add := func(on spec.Name, r resolver.Requirement) {
		overruled := slices.ContainsFunc(p.Locked.Overruled, func(o lockfile.Overrule) bool {
			return o.Module == string(on) && o.Dropped.By == r.By
		})
		all[on] = append(all[on], Demand{Requirement: r, Overruled: overruled})
	}
	for name, constraint := range p.Spec.Modules {
		add(name, resolver.Requirement{Constraint: constraint.Constraint})
	}
	for _, by := range slices.Sorted(maps.Keys(p.Modules)) {
		for name, constraint := range p.Modules[by].Dependencies {
			add(name, resolver.Requirement{By: string(by), Version: p.Modules[by].Version, Constraint: constraint.Constraint})
		}
	}
	return all
}
