package wiring

import (
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/project/spec"
)

// order sorts each node's modules: as listed, but each after those that it needs. An
// optional edge holds too, unless that would close a cycle.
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
		sorted := newWalk().visitAll(p.Nodes[node]).sorted
		p.Nodes[node] = slices.DeleteFunc(sorted, func(placed *Placed) bool { return placed.Node != node })
	}
	p.schedule(nodes)
}

// walk is a depth-first topological sort: it lists each module after those that it needs.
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
			w.done[placed] = false
			w.path = append(w.path, placed)
			w.visitAll(placed.after)
			w.done[placed] = true
			w.path = w.path[:len(w.path)-1]
			w.sorted = append(w.sorted, placed)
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
			if slices.ContainsFunc(placed.Bindings, func(b Binding) bool {
				return b.Provision == required.Name && b.Provider == cycle[(i+1)%len(cycle)].Instance
			}) {
				p.faults.Addf(required.At, "these modules need each other in a cycle: %s -> %s; make one requirement optional",
					strings.Join(steps, " -> "), cycle[0].Instance)
				return
			}
		}
	}
}
