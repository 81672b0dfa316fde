package rollout

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// askTimeout bounds the look at a node that isn't a target, and may be gone for good.
const askTimeout = 20 * time.Second

// loss is a volume on a target that would start without its data.
type loss struct {
	volume.Loss
	at *node
	// owner is where the data lies.
	owner spec.Instance
}

// losses takes data that a module misses on its own node for renamed, and not for moved to any other.
func (p *planner) losses(ctx context.Context, nodes []*node) []loss {
	var losses []loss
	for _, n := range nodes {
		losses = append(losses, p.localLosses(n)...)
	}
	missedAtHome := map[spec.Instance]bool{}
	for _, l := range losses {
		missedAtHome[l.owner] = true
	}
	return append(losses, p.movedLosses(ctx, nodes, missedAtHome)...)
}

// withoutRepeats keeps a move only if it names a new owner or a new node, since each of many arrivals may be any departure.
func withoutRepeats(losses []loss) []loss {
	owners := map[spec.Instance]bool{}
	nodes := map[*node]bool{}
	var distinct []loss
	for _, l := range losses {
		if l.Cause != volume.Moved || !owners[l.owner] || !nodes[l.at] {
			distinct = append(distinct, l)
		}
		owners[l.owner] = true
		nodes[l.at] = true
	}
	return distinct
}

func (p *planner) localLosses(n *node) []loss {
	if len(n.volumes.Volumes) == 0 || len(p.inspected[n.name].Steps) == 0 {
		return nil
	}
	c := volume.Context{Definitions: map[string]string{}, Abandoned: map[string]bool{}}
	for module, of := range p.inputs.State.ModulesOn(n.name) {
		c.Definitions[string(module)] = string(of)
		c.Abandoned[string(module)] = p.inputs.State.Nodes[n.name].Departed[module].Abandoned
	}
	for _, placed := range p.inputs.Placement.Nodes[n.name] {
		c.Definitions[string(placed.Module)] = string(placed.Use.Module)
	}
	var losses []loss
	for _, found := range n.volumes.Losses(c) {
		losses = append(losses, loss{Loss: found, at: n, owner: spec.Instance{Node: n.name, Module: spec.Name(found.Module)}})
	}
	return losses
}

// succeeds reports whether an arriving module is a departed one by name, or another instance that takes its place.
func (p *planner) succeeds(arriving *wiring.Placed, d departure) bool {
	return d.Module == arriving.Module || d.Module == p.fleet.Project.RenamedFrom(arriving.Use) || d.running && d.of == arriving.Use.Module
}

// departure is a module that a node has or had, and that the project no longer puts there.
type departure struct {
	spec.Instance
	of        spec.Name
	running   bool
	abandoned bool
}

// departures covers the nodes that have been deleted from the project too.
func (p *planner) departures() []departure {
	if p.departed != nil {
		return p.departed
	}
	s := p.inputs.State
	p.departed = []departure{}
	keys := p.projectKeys()
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		if _, inProject := p.fleet.Project.Spec.Nodes[node]; !inProject && keys[s.Nodes[node].Keys.Age] {
			continue
		}
		modules := s.ModulesOn(node)
		for _, module := range slices.Sorted(maps.Keys(modules)) {
			if p.placed(node, string(module)) != nil {
				continue
			}
			p.departed = append(p.departed, departure{
				Instance:  spec.Instance{Node: node, Module: module},
				of:        modules[module],
				running:   s.Runs(node, module),
				abandoned: s.Nodes[node].Departed[module].Abandoned,
			})
		}
	}
	return p.departed
}

// projectKeys returns the keys of the machines that the project has. A node that has left it with one of those has only been renamed.
func (p *planner) projectKeys() map[string]bool {
	keys := map[string]bool{}
	for name := range p.fleet.Project.Spec.Nodes {
		keys[p.inputs.State.Nodes[name].Keys.Age] = true
	}
	for _, n := range p.nodes {
		keys[n.hello().Keys.Age] = true
	}
	delete(keys, "")
	return keys
}

// dataOf returns what a module has on its node, under any of its names, if the node has answered.
func (p *planner) dataOf(owner spec.Instance) (data []volume.Held, asked bool) {
	inventory := p.inventories[owner.Node]
	if inventory == nil {
		return nil, false
	}
	for _, name := range append(p.inputs.State.Nodes[owner.Node].FormerNames(owner.Module), owner.Module) {
		data = append(data, inventory.DataOf(string(name))...)
	}
	return data, true
}

// ask gets the inventories of some nodes at once, so that those which don't answer share one wait.
// It leaves out those that have been asked, or have left the project.
func (p *planner) ask(ctx context.Context, names []spec.Name) {
	names = filter(slices.Compact(slices.Sorted(slices.Values(names))), func(name spec.Name) bool {
		_, inProject := p.fleet.Project.Spec.Nodes[name]
		_, done := p.inventories[name]
		return inProject && !done
	})
	answers := parallel.Map(names, fleet.ParallelNodes, func(name spec.Name) *volume.Inventory { return p.inventoryOf(ctx, name) })
	for i, name := range names {
		p.inventories[name] = answers[i]
	}
}

// inventoryOf returns nil for a node that doesn't answer.
func (p *planner) inventoryOf(ctx context.Context, name spec.Name) *volume.Inventory {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	client, err := p.fleet.Connect(ctx, name, ssh.Options{UnlessFresh: true})
	if err != nil {
		return nil
	}
	defer client.Close()
	report, err := client.Inspect(ctx, resource.Declaration{Version: resource.Version})
	if err != nil {
		return nil
	}
	return &report.Volumes
}
