package project

import (
	"cmp"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// RenamedFrom returns the name that a module on a node says that it had, or "". What module.yaml says
// holds for the instance that goes by the module's own name.
func (p *Project) RenamedFrom(use spec.ModuleUse) spec.Name {
	if module := p.Modules[use.Module].Module; module != nil && use.Name == use.Module {
		return cmp.Or(use.RenamedFrom, module.RenamedFrom)
	}
	return use.RenamedFrom
}

// stateForPlacing follows the renames of the modules that the project lists, and of those that an earlier placement
// added to them, so that each keeps its providers and consumers.
func (p *Project) stateForPlacing() state.State {
	listed := map[spec.Name][]state.Naming{}
	for name, node := range p.Spec.Nodes {
		for _, use := range slices.Concat(node.Modules, p.Spec.EveryNode) {
			listed[name] = append(listed[name], state.Naming{Name: use.Name, From: p.RenamedFrom(use)})
		}
		for _, placed := range p.Placement.Nodes[name] {
			if placed.By != nil {
				listed[name] = append(listed[name], state.Naming{Name: placed.Module, From: p.RenamedFrom(placed.Use)})
			}
		}
	}
	followed, _ := p.State.FollowRenames(listed) // followRenames reports those that are blocked
	return followed
}

// followRenames gives the State the names that the modules are placed under. Whatever next writes the state saves that.
func (p *Project) followRenames(faults *yamldoc.Faults) {
	placed := map[spec.Name][]state.Naming{}
	sources := map[spec.Instance]*yamldoc.Node{}
	for name, modules := range p.Placement.Nodes {
		for _, module := range modules {
			placed[name] = append(placed[name], state.Naming{Name: module.Module, From: p.RenamedFrom(module.Use)})
			sources[module.Instance] = cmp.Or(module.Use.Source, p.Spec.Nodes[name].Source)
		}
	}
	followed, blocked := p.State.FollowRenames(placed)
	for _, b := range blocked {
		faults.Addf(sources[spec.Instance{Node: b.Node, Module: b.Name}].Where("renamed_from"),
			"node %s: %s is renamed from %s, whose data another module there keeps; to use the name %[3]s again, first apply the rename alone",
			b.Node, b.Name, b.From)
	}
	p.stored = cmp.Or(p.stored, new(p.State))
	p.State = followed
}
