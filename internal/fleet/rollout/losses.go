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
	var moves []move
	for _, n := range nodes {
		moves = append(moves, p.movesTo(n, missedAtHome)...)
	}
	return append(losses, p.movedLosses(ctx, moves)...)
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

// move is a module that comes to a node, and one that has left another and may be the same.
type move struct {
	to     *node
	module string
	from   departure
	same   bool
}

// movesTo finds the modules that come to a node, and may leave their data on another.
func (p *planner) movesTo(n *node, except map[spec.Instance]bool) []move {
	var moves []move
	for _, module := range n.volumes.Arrivals() {
		if !n.volumes.MayLack(module) {
			continue
		}
		arriving := p.placed(n.name, module)
		for _, d := range p.departures() {
			same := p.succeeds(arriving, d)
			if d.Node != n.name && !d.abandoned && !except[d.Instance] && (same || d.running) {
				moves = append(moves, move{to: n, module: module, from: d, same: same})
			}
		}
	}
	return moves
}

// movedLosses returns those of the moves that leave data behind.
func (p *planner) movedLosses(ctx context.Context, moves []move) []loss {
	var left []spec.Name
	for _, m := range moves {
		left = append(left, m.from.Node)
	}
	p.ask(ctx, left)
	var losses []loss
	for _, m := range moves {
		from := volume.Departed{Module: string(m.from.Module), Running: m.from.running, Same: m.same}
		from.Data, from.Asked = p.dataOf(m.from.Instance)
		if found, isLoss := m.to.volumes.LossTo(m.module, from); isLoss {
			losses = append(losses, loss{Loss: found, at: m.to, owner: m.from.Instance})
		}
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
