package rollout

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// Any module that comes to a node may be any that has left another. So that many moves don't cost their square,
// departures are matched in groups, and the losses name each arrival and each departure, but not each pair.

// arrival is a module that comes to a node, and may lack its data there.
type arrival struct {
	*wiring.Placed
	at *node
}

// groupBy keeps the items' order.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := places[key]; !seen {
			places[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], item)
	}
	return groups
}

// departedCopies returns the departures whose data isn't abandoned, in groups that differ only in their nodes.
func (p *planner) departedCopies() [][]departure {
	if p.copies == nil {
		p.copies = groupBy(filter(p.departures(), func(d departure) bool { return !d.abandoned }), func(d departure) departure {
			d.abandoned = p.isAbandoning[d.Instance]
			d.Node = ""
			return d
		})
	}
	return p.copies
}

// movedLosses returns those of the modules that come to some nodes, and leave their data on others.
func (p *planner) movedLosses(ctx context.Context, nodes []*node, except map[spec.Instance]bool) []loss {
	var arrivals []arrival
	for _, n := range nodes {
		for _, module := range filter(n.volumes.Arrivals(), n.volumes.MayLack) {
			arrivals = append(arrivals, arrival{Placed: p.placed(n.name, module), at: n})
		}
	}
	if len(arrivals) == 0 {
		return nil
	}
	var departed []departure
	var left []spec.Name
	for _, copies := range p.departedCopies() {
		if !slices.ContainsFunc(arrivals, func(a arrival) bool { return p.mayBe(a, copies[0]) }) {
			continue
		}
		for _, d := range filter(copies, func(d departure) bool { return !except[d.Instance] }) {
			departed = append(departed, d)
			left = append(left, d.Node)
		}
	}
	p.ask(ctx, left)
	var losses []loss
	for _, alike := range groupBy(departed, p.patternOf) {
		// What --abandon-data takes away for some arrivals must still be named for the others.
		for _, some := range groupBy(arrivals, func(a arrival) bool { return p.isAbandoning[a.Instance] }) {
			losses = append(losses, p.match(some, alike)...)
		}
	}
	return losses
}

func (p *planner) mayBe(a arrival, d departure) bool { return d.running || p.succeeds(a.Placed, d) }

// pattern is all that tells departures apart for an arrival, but the age of their data.
type pattern struct {
	departure
	data string
}

func (p *planner) patternOf(d departure) pattern {
	data := p.departedOf(d).Pattern()
	d.abandoned = p.isAbandoning[d.Instance]
	d.Node = ""
	return pattern{d, data}
}

func (p *planner) departedOf(d departure) volume.Departed {
	from := volume.Departed{Module: string(d.Module), Running: d.running}
	from.Data, from.Asked = p.dataOf(d.Instance)
	return from
}

// match is for departures with one pattern. Each gets its first arrival that would miss its data, and each arrival at least one of them.
func (p *planner) match(arrivals []arrival, alike []departure) (losses []loss) {
	newest := p.departedOf(alike[0]).AtItsNewest()
	unmatched := slices.Clone(alike)
	for _, a := range arrivals {
		newest.Same = p.succeeds(a.Placed, alike[0])
		if _, mayLose := a.at.volumes.LossTo(string(a.Module), newest); !mayLose || !p.mayBe(a, alike[0]) {
			continue
		}
		loses := func(d departure) bool {
			from := p.departedOf(d)
			from.Same = newest.Same
			found, isLoss := a.at.volumes.LossTo(string(a.Module), from)
			if !isLoss || d.Node == a.Node {
				return false
			}
			losses = append(losses, loss{Loss: found, at: a.at, owner: d.Instance})
			return true
		}
		before := len(losses)
		unmatched = slices.DeleteFunc(unmatched, loses)
		for i := 0; i < len(alike) && len(losses) == before; i++ {
			loses(alike[i])
		}
	}
	return losses
}
