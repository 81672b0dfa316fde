package wiring

import (
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
)

// afterOverlay orders each module that listens or has a provider after its node's overlay. If
// the provider is on another node, the module comes after the hubs' overlays too.
func (p *placing) afterOverlay(nodes []spec.Name) (edges []edge) {
	overlays := map[spec.Name]*Placed{}
	var hubs []*Placed
	for _, node := range nodes {
		if i := slices.IndexFunc(p.Nodes[node], func(placed *Placed) bool { return placed.module.Computed == spec.Overlay }); i >= 0 {
			overlays[node] = p.Nodes[node][i]
			if p.project.Nodes[node].Hub {
				hubs = append(hubs, overlays[node])
			}
		}
	}
	for _, node := range nodes {
		for _, placed := range p.Nodes[node] {
			if overlays[node] == nil || !placed.module.MayListen() && len(placed.Bindings) == 0 {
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
		s.advance()
		if len(s.done) == before && !s.unblock() {
			return // a cycle, which has been reported
		}
	}
	s.delay()
	clear(p.Nodes)
	for _, placed := range s.taken {
		p.Nodes[placed.Node] = append(p.Nodes[placed.Node], placed)
	}
}

// delay moves each module to the wave of the next on its node, unless another node needs it
// sooner. So a node is left half changed only where it must be.
func (s *scheduling) delay() {
	next := map[spec.Name]int{}
	latest := map[*Placed]int{}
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
	before := len(s.done)
	needed := newWalk()
	for _, rest := range s.waiting {
		needed.visitAll(rest[:1])
	}
	for _, placed := range needed.sorted {
		s.take(placed)
	}
	return len(s.done) > before || len(s.waiting) == 0
}

// take puts a module in the current wave if all that it needs is in place. It reports whether the module now has a wave.
func (s *scheduling) take(placed *Placed) bool {
	if s.done[placed] {
		return true
	}
	for _, needed := range placed.after {
		if !s.done[needed] || needed.Node != placed.Node && needed.Wave == s.wave {
			return false
		}
	}
	placed.Wave = s.wave
	s.done[placed] = true
	s.taken = append(s.taken, placed)
	return true
}
