package rollout

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/fleet/ssh"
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
	p.inventories = map[spec.Name]*volume.Inventory{}
	for _, n := range p.nodes {
		p.inventories[n.name] = &n.inventory
	}
	var losses []loss
	for _, n := range nodes {
		losses = append(losses, p.localLosses(n)...)
	}
	missedAtHome := map[spec.Instance]bool{}
	for _, l := range losses {
		missedAtHome[l.owner] = true
	}
	for _, n := range nodes {
		losses = append(losses, p.movedLosses(ctx, n, missedAtHome)...)
	}
	return losses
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

// movedLosses finds the modules that come to a node, and leave their data on another.
func (p *planner) movedLosses(ctx context.Context, n *node, except map[spec.Instance]bool) []loss {
	var losses []loss
	for _, module := range n.volumes.Arrivals() {
		if !n.volumes.MayLack(module) {
			continue
		}
		arriving := p.placed(n.name, module)
		for _, d := range p.departures() {
			same := d.Module == arriving.Module || d.Module == p.fleet.Project.RenamedFrom(arriving.Use) || d.running && d.of == arriving.Use.Module
			if d.Node == n.name || d.abandoned || except[d.Instance] || !same && !d.running {
				continue
			}
			from := volume.Departed{Module: string(d.Module), Running: d.running, Same: same}
			from.Data, from.Asked = p.dataOf(ctx, d.Instance)
			if found, isLoss := n.volumes.LossTo(module, from); isLoss {
				losses = append(losses, loss{Loss: found, at: n, owner: d.Instance})
			}
		}
	}
	return losses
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
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		if p.isRenamedNode(node) {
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

// isRenamedNode reports whether a node has left the project only in that its machine has another name there.
func (p *planner) isRenamedNode(name spec.Name) bool {
	nodes := p.inputs.State.Nodes
	if _, inProject := p.fleet.Project.Spec.Nodes[name]; inProject || !nodes[name].Enrolled() {
		return false
	}
	keys := nodes[name].Keys
	return slices.ContainsFunc(p.fleet.Project.NodeNames(), func(other spec.Name) bool { return nodes[other].Keys.Equal(keys) }) ||
		slices.ContainsFunc(p.nodes, func(n *node) bool { return n.hello().Keys.Equal(keys) })
}

// dataOf returns what a module has on its node, under any of its names, if the node can be asked.
func (p *planner) dataOf(ctx context.Context, owner spec.Instance) (data []volume.Held, asked bool) {
	inventory := p.inventoryOf(ctx, owner.Node)
	if inventory == nil {
		return nil, false
	}
	for _, name := range append(p.inputs.State.Nodes[owner.Node].FormerNames(owner.Module), owner.Module) {
		data = append(data, inventory.DataOf(string(name))...)
	}
	return data, true
}

// inventoryOf returns nil for a node that has left the project, or doesn't answer.
func (p *planner) inventoryOf(ctx context.Context, name spec.Name) *volume.Inventory {
	_, inProject := p.fleet.Project.Spec.Nodes[name]
	if inventory, done := p.inventories[name]; done || !inProject {
		return inventory
	}
	p.inventories[name] = nil
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	client, err := p.fleet.Connect(ctx, name, ssh.Options{UnlessFresh: true})
	if err != nil {
		return nil
	}
	defer client.Close()
	if report, err := client.Inspect(ctx, resource.Declaration{Version: resource.Version}); err == nil {
		p.inventories[name] = &report.Volumes
	}
	return p.inventories[name]
}
