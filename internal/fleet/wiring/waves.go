package wiring

import (
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
)

// afterOverlay has each module that meets others follow its node's overlay, and if it
// consumes from another node, the hubs' too.
func (p *placing) afterOverlay(nodes []spec.Name) (edges []edge) {
	overlays := map[spec.Name]*Placed{}
	var hubs []*Placed
	for _, node := range nodes {
		if i := slices.IndexFunc(p.Nodes[node], func(placed *Placed) bool { return placed.module.Computed == spec.Overlay }); i >= 0 {
			if overlays[node] = p.Nodes[node][i]; p.project.Nodes[node].Hub {
				hubs = append(hubs, overlays[node])
			}
		}
	}
	for _, node := range nodes {
		for _, placed := range p.Nodes[node] {
			if overlays[node] == nil || len(placed.module.Listens) == 0 && len(placed.Bindings) == 0 {
				continue
			}
			edges = append(edges, edge{placed, overlays[node]})
			if slices.ContainsFunc(placed.Bindings, func(b Binding) bool { return b.Provider.Node != node && !b.Provider.IsRecord() }) {
				for _, hub := range hubs {
					edges = append(edges, edge{placed, hub})
				}
			}
		}
	}
	return edges
}

// scheduling gives modules their waves. In each, a node goes on in its order until a module must wait for another node.
type scheduling struct {
	wave int
	done map[*Placed]bool
	// taken is in the order in which they got one.
	taken   []*Placed
	waiting [][]*Placed
}

func (p *placing) schedule(nodes []spec.Name) {
	s := &scheduling{done: map[*Placed]bool{}}
	for _, node := range nodes {
		s.waiting = append(s.waiting, p.Nodes[node])
	}
	for ; len(s.waiting) > 0; s.wave++ {
		before := len(s.done)
		if s.advance(); len(s.done) == before && !s.unblock() {
			return // a cycle, which has been reported
		}
	}
	s.gather()
	clear(p.Nodes)
	for _, placed := range s.taken {
		p.Nodes[placed.Node] = append(p.Nodes[placed.Node], placed)
	}
}

// gather moves each module to the wave of the next on its node, unless another node needs it
// sooner. So a node is left half changed only where it must be.
func (s *scheduling) gather() {
	next, latest := map[spec.Name]int{}, map[*Placed]int{}
	for _, placed := range slices.Backward(s.taken) {
		if wave, followed := next[placed.Node]; followed {
			placed.Wave = wave
		}
		if wave, needed := latest[placed]; needed {
			placed.Wave = min(placed.Wave, wave)
		}
		next[placed.Node] = placed.Wave
		for _, provider := range placed.after {
			if wave, needed := latest[provider]; provider.Node != placed.Node && (!needed || wave >= placed.Wave) {
				latest[provider] = placed.Wave - 1
			}
		}
	}
}

func (s *scheduling) advance() {
	for i, rest := range s.waiting {
		for len(rest) > 0 && s.take(rest[0]) {
			rest = rest[1:]
		}
		s.waiting[i] = rest
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(rest []*Placed) bool { return len(rest) == 0 })
}

// unblock is for nodes that wait for each other: what they wait for goes ahead of its turn.
func (s *scheduling) unblock() bool {
	before, needed := len(s.done), newWalk()
	for _, rest := range s.waiting {
		needed.visitAll(rest[:1])
	}
	for _, placed := range needed.sorted {
		s.take(placed)
	}
	return len(s.done) > before || len(s.waiting) == 0
}

// take reports whether a module has a wave, giving it this one if it can have it.
func (s *scheduling) take(placed *Placed) bool {
	if !s.done[placed] && !slices.ContainsFunc(placed.after, func(needed *Placed) bool {
		return !s.done[needed] || needed.Node != placed.Node && needed.Wave == s.wave
	}) {
		placed.Wave, s.done[placed], s.taken = s.wave, true, append(s.taken, placed)
	}
	return s.done[placed]
}
