package wire

import (
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/spec"
)

// order sorts each node's modules: as listed, but each after those that it needs. An
// optional provider goes first too, unless that would close a cycle.
func (p *placing) order(nodes []spec.Name, optional []edge) {
	whole := newWalk()
	whole.onCycle = p.reportCycle
	for _, node := range nodes {
		whole.visitAll(p.Nodes[node])
	}
	for _, e := range optional {
		if !newWalk().visitAll([]*Placed{e.provider}).done[e.consumer] {
			e.consumer.after = append(e.consumer.after, e.provider)
		}
	}
	// A walk for each node, or another's needs would upset the order that this one lists.
	for _, node := range nodes {
		p.Nodes[node] = slices.DeleteFunc(newWalk().visitAll(p.Nodes[node]).sorted, func(placed *Placed) bool { return placed.Node != node })
	}
}

// walk lists modules after all that they follow.
type walk struct {
	sorted, path []*Placed
	// done is false for those on the path.
	done    map[*Placed]bool
	onCycle func(cycle []*Placed)
}

func newWalk() *walk { return &walk{done: map[*Placed]bool{}, onCycle: func([]*Placed) {}} }

func (w *walk) visitAll(modules []*Placed) *walk {
	for _, placed := range modules {
		if done, seen := w.done[placed]; !seen {
			w.done[placed], w.path = false, append(w.path, placed)
			w.visitAll(placed.after)
			w.done[placed], w.path, w.sorted = true, w.path[:len(w.path)-1], append(w.sorted, placed)
		} else if !done {
			w.onCycle(w.path[slices.Index(w.path, placed):])
		}
	}
	return w
}

// reportCycle blames a requirement. A cycle of dependencies alone is the solver's to report.
func (p *placing) reportCycle(cycle []*Placed) {
	var steps []string
	for _, placed := range cycle {
		steps = append(steps, placed.String())
	}
	for i, placed := range cycle {
		for _, required := range placed.module.Requires {
			if slices.Contains(placed.Bindings, Binding{required.Name, cycle[(i+1)%len(cycle)].Instance}) {
				p.faults.Addf(required.At, "these modules need each other in a cycle: %s -> %s; make one requirement optional",
					strings.Join(steps, " -> "), cycle[0].Instance)
				return
			}
		}
	}
}

// Waves gives each node a number that is higher than those of its providers' nodes.
// Among nodes that consume from each other, one must go first all the same.
func (f Fleet) Waves() map[spec.Name]int {
	waves := map[spec.Name]int{}
	var number func(node spec.Name) int
	number = func(node spec.Name) int {
		if _, seen := waves[node]; !seen {
			waves[node] = -1
			wave := 0
			for _, placed := range f.Nodes[node] {
				for _, provider := range placed.after {
					wave = max(wave, number(provider.Node)+1)
				}
			}
			waves[node] = wave
		}
		return waves[node]
	}
	for _, node := range slices.Sorted(maps.Keys(f.Nodes)) {
		number(node)
	}
	return waves
}
