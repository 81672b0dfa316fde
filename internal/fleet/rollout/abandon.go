package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// AbandonData lets the plan start containers without some modules' data. Call it before Plan.
func (r *Rollout) AbandonData(modules []spec.Instance) {
	r.abandoning = modules
	r.isAbandoning = map[spec.Instance]bool{}
	for _, module := range modules {
		r.isAbandoning[module] = true
	}
}

// abandon returns the losses that the user hasn't accepted. A loss goes by the module that has the data,
// and by the one that would start without it.
func (p *planner) abandon(ctx context.Context, losses []loss) ([]loss, error) {
	if len(p.abandoning) == 0 {
		return losses, nil
	}
	departed := map[spec.Instance]bool{}
	var left []spec.Name
	for _, d := range filter(p.departures(), func(d departure) bool { return p.isAbandoning[d.Instance] }) {
		departed[d.Instance] = true
		left = append(left, d.Node)
	}
	p.ask(ctx, left)
	owners := map[spec.Instance][]spec.Instance{}
	for _, l := range losses {
		owners[l.owner] = append(owners[l.owner], l.owner)
		owners[l.starter()] = append(owners[l.starter()], l.owner)
	}
	listed := map[spec.Instance]bool{}
	for _, named := range p.abandoning {
		if len(owners[named]) == 0 && !p.leavesData(named, departed[named]) {
			return nil, unmatchedError(named, losses)
		} else if len(owners[named]) == 0 {
			owners[named] = []spec.Instance{named}
		}
		for _, owner := range owners[named] {
			if !listed[owner] {
				listed[owner] = true
				p.plan.Abandoned = append(p.plan.Abandoned, owner)
			}
		}
	}
	return filter(losses, func(l loss) bool { return !p.isAbandoning[l.owner] && !p.isAbandoning[l.starter()] }), nil
}

// starter is the module that would start without the data.
func (l loss) starter() spec.Instance {
	return spec.Instance{Node: l.at.name, Module: spec.Name(l.Wanted.Module)}
}

// leavesData reports whether a module has data that nothing will use after this plan, or may have.
func (p *planner) leavesData(module spec.Instance, departed bool) bool {
	if departed {
		data, asked := p.dataOf(module)
		return !asked || len(data) > 0
	}
	return slices.ContainsFunc(p.inspected[module.Node].Volumes, func(change volume.Change) bool {
		return change.Action == volume.Leave && change.Module == string(module.Module)
	})
}

func unmatchedError(named spec.Instance, losses []loss) error {
	var owners []string
	for _, l := range losses {
		owners = append(owners, l.owner.String())
	}
	slices.Sort(owners)
	err := fault.Invalid.Errorf("--abandon-data %s matches nothing: this plan leaves no data of that module behind", named)
	if len(owners) == 0 {
		return fault.WithHint(err, "leave the flag out")
	}
	return fault.WithHint(err, "it would leave that of "+text.Some(slices.Compact(owners)))
}

// recordDepartures notes which modules have left data on which nodes, in a state that Clone returned.
// It comes only once an apply has succeeded, so a failed one abandons nothing.
func (a *applier) recordDepartures(next state.State) {
	before := a.inputs.State
	note := func(owner spec.Instance, abandoned bool) {
		if a.placed(owner.Node, string(owner.Module)) != nil || slices.Contains(a.formerNames(owner.Node), owner.Module) {
			return
		}
		next.Edit(owner.Node, func(node *state.Node) {
			departed := node.Departed[owner.Module]
			if departed.Of == "" {
				departed.Of = cmp.Or(before.ModulesOn(owner.Node)[owner.Module], owner.Module)
			}
			departed.Abandoned = departed.Abandoned || abandoned
			if node.Departed == nil {
				node.Departed = map[spec.Name]state.Departed{}
			}
			node.Departed[owner.Module] = departed
		})
	}
	for name, node := range next.Nodes {
		maps.DeleteFunc(node.Departed, func(module spec.Name, _ state.Departed) bool { return a.placed(name, string(module)) != nil })
	}
	for _, n := range a.runs {
		for _, module := range n.inventory.Owners() {
			note(spec.Instance{Node: n.name, Module: spec.Name(module)}, false)
		}
	}
	for _, owner := range a.plan.Abandoned {
		note(owner, true)
	}
}

// formerNames returns the earlier names of all of a node's modules.
func (r *Rollout) formerNames(name spec.Name) []spec.Name {
	node := r.inputs.State.Nodes[name]
	var names []spec.Name
	for module := range node.Renamed {
		names = append(names, node.FormerNames(module)...)
	}
	return names
}
