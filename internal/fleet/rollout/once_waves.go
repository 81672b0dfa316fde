package rollout

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/plan"
)

// onceGates splits waves, so that no copy of a module gets past a `once` step before that has run.
type onceGates struct {
	*applier
	// runners has the place of each of the plan's runs. One that the plan hasn't assigned yet goes to the first copy to get there.
	runners []place
	// scheduled are the runs that an earlier wave has.
	scheduled []bool
}

func (a *applier) newOnceGates() *onceGates {
	g := &onceGates{applier: a, scheduled: make([]bool, len(a.plan.Once))}
	for _, run := range a.plan.Once {
		g.runners = append(g.runners, place{run.Node, run.ID})
	}
	return g
}

// awaitedRuns has the index in the plan of the run that each step waits for.
func awaitedRuns(runs []OnceRun) map[place]int {
	awaited := map[place]int{}
	for i, run := range runs {
		for _, at := range run.places {
			awaited[at] = i
		}
	}
	return awaited
}

// awaitedBy returns the run that a step waits for, or is.
func (a *applier) awaitedBy(n *nodeRun, step plan.Step) (run int, waits bool) {
	if !step.Once || step.Last {
		return 0, false
	}
	run, waits = a.awaited[place{n.name, step.ID}]
	return run, waits
}

// split has the nodes of each wave go as far as they can, then has all the `once` steps that they have reached run, and so on.
func (g *onceGates) split(waves []wave) []wave {
	if len(g.plan.Once) == 0 {
		return waves
	}
	var parts []wave
	for _, w := range waves {
		for len(w.spans) > 0 {
			before := len(parts)
			if part := g.advance(w); len(part.spans) > 0 {
				parts = append(parts, part)
			}
			for part := g.claim(w); len(part.spans) > 0; part = g.claim(w) {
				parts = append(parts, part)
			}
			if len(parts) == before { // no plan leads here, and holdForOnce would keep the rest from running
				parts = append(parts, w)
				break
			}
		}
	}
	return parts
}

// take moves a node's steps before an index from one wave to another.
func take(from, into wave, n *nodeRun, until int) {
	rest := from.spans[n]
	into.spans[n] = span{from: rest.from, until: until}
	from.spans[n] = span{from: until, until: rest.until}
	if until == rest.until {
		delete(from.spans, n)
	}
}

// nextGate returns the index of a node's first step in a wave whose run is still to come, and that of the step before which it
// waits for that. It waits before the whole module, so that a failure leaves its copy untouched.
func (g *onceGates) nextGate(w wave, n *nodeRun) (gate, pause int, found bool) {
	steps := w.stepsOf(n)
	gate = slices.IndexFunc(steps, func(step plan.Step) bool {
		run, waits := g.awaitedBy(n, step)
		return waits && !g.scheduled[run]
	})
	if gate < 0 {
		return 0, 0, false
	}
	pause = gate
	// Removals wait for the step after them.
	for pause > 0 && (steps[pause-1].Module() == steps[gate].Module() || steps[pause-1].Action == plan.Remove) {
		pause--
	}
	return w.spans[n].from + gate, w.spans[n].from + pause, true
}

// advance takes from a wave all that needs no further run.
func (g *onceGates) advance(w wave) wave {
	part := wave{spans: map[*nodeRun]span{}, retires: w.retires}
	for n, rest := range w.spans {
		if _, pause, waits := g.nextGate(w, n); !waits {
			take(w, part, n, rest.until)
		} else if pause > rest.from {
			take(w, part, n, pause)
		}
	}
	return part
}

// claim takes from a wave the runs that nodes have reached, and that can go at the same time.
func (g *onceGates) claim(w wave) wave {
	part := wave{spans: map[*nodeRun]span{}, retires: w.retires}
	var claimed []int
	for _, n := range g.runs {
		gate, pause, waits := g.nextGate(w, n)
		if !waits || pause > w.spans[n].from {
			continue
		}
		run, _ := g.awaitedBy(n, n.due[gate])
		here := place{n.name, n.due[gate].ID}
		clashes := slices.ContainsFunc(claimed, func(other int) bool { return other == run || g.plan.Once[other].mayShareData(g.plan.Once[run]) })
		if clashes || g.runners[run].node != "" && g.runners[run] != here {
			continue
		}
		g.runners[run] = here
		claimed = append(claimed, run)
		take(w, part, n, gate+1)
	}
	for _, run := range claimed {
		g.scheduled[run] = true
	}
	return part
}

// mayShareData reports whether two runs must go one after the other.
func (r OnceRun) mayShareData(other OnceRun) bool {
	if len(r.databases) == 0 || len(other.databases) == 0 {
		return r.module == other.module
	}
	return slices.ContainsFunc(r.databases, func(database string) bool { return slices.Contains(other.databases, database) })
}

// notePassedOnce comes after a group of nodes has had its turn.
func (a *applier) notePassedOnce(group []*nodeRun) {
	for _, n := range group {
		for _, step := range n.due[:n.dueDone] {
			if run, waits := a.awaitedBy(n, step); waits && step.Runs && !n.skipped[step.Key] {
				a.passedOnce[run] = true
			}
		}
	}
}

// holdForOnce holds back each module whose `once` step a fault has kept from running, on this node or another.
func (a *applier) holdForOnce(n *nodeRun, until int) {
	for _, step := range n.due[:until] {
		run, waits := a.awaitedBy(n, step)
		if !waits || a.passedOnce[run] || step.Runs && !n.skipped[step.Key] {
			continue
		}
		reason := fmt.Sprintf("%s hasn't run on %s", a.plan.Once[run].ID, a.plan.Once[run].Node)
		a.hold(n, step.Module(), stepsIn(step.Module(), n.due[n.dueDone:]), reason)
	}
}
