package rollout

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/project/spec"
)

// copies names what is paced together: the instances of one module, or those of them that have one name.
type copies struct {
	module spec.Name
	// instance is empty for all of the module's.
	instance spec.Name
}

// copiesOf returns the two sets that a node's module is in. A module that is leaving the node is known only by its name.
func (r *Rollout) copiesOf(node spec.Name, instance string) []copies {
	name := spec.Name(instance)
	module := name
	if placed := r.placed(node, instance); placed != nil {
		module = placed.Use.Module
	}
	return []copies{{module: module}, {module: module, instance: name}}
}

// errand is what one node does in a wave, as far as that bears on its turn.
type errand struct {
	// interrupts are the running copies that it restarts, and mends the broken ones that it works on without that.
	interrupts []copies
	mends      []copies
	// broken means that one of those doesn't work now.
	broken bool
}

// pace is how far the turns have got with one set of copies.
type pace struct {
	// turn is the latest that has any, and room is how many more that takes.
	turn    int
	room    int
	started bool
}

// assignTurns returns each errand's turn. Broken copies come first. Of the running ones, one goes alone, and
// then at most half go together. An errand that interrupts nothing is in the first turn.
func assignTurns(errands []errand, running map[copies]int) []int {
	turns := make([]int, len(errands))
	paces := map[copies]pace{}
	for _, i := range brokenFirst(errands) {
		for _, set := range errands[i].interrupts {
			turns[i] = max(turns[i], paces[set].next())
		}
		for _, set := range errands[i].interrupts {
			paces[set] = paces[set].with(turns[i], running[set])
		}
		for _, set := range errands[i].mends {
			if p := paces[set]; !p.started {
				paces[set] = pace{turn: max(p.turn, turns[i]+1)}
			}
		}
	}
	return turns
}

// brokenFirst returns the errands' indexes: those that only mend, then the others with a broken copy, then the rest.
func brokenFirst(errands []errand) []int {
	var mending, broken, working []int
	for i, e := range errands {
		switch {
		case e.broken && len(e.interrupts) == 0:
			mending = append(mending, i)
		case e.broken:
			broken = append(broken, i)
		default:
			working = append(working, i)
		}
	}
	return slices.Concat(mending, broken, working)
}

func (p pace) next() int {
	if p.started && p.room == 0 {
		return p.turn + 1
	}
	return p.turn
}

// with returns the pace once a turn has one more copy.
func (p pace) with(turn, running int) pace {
	switch {
	case !p.started:
		return pace{turn: turn, started: true}
	case turn > p.turn:
		return pace{turn: turn, room: max(running/2, 1) - 1, started: true}
	default:
		p.room--
		return p
	}
}

// inTurns groups some nodes by the turns of their errands.
func (a *applier) inTurns(nodes []*nodeRun, errandOf func(*nodeRun) errand) [][]*nodeRun {
	if a.AllAtOnce {
		return [][]*nodeRun{nodes}
	}
	errands := make([]errand, len(nodes))
	for i, n := range nodes {
		errands[i] = errandOf(n)
	}
	byTurn := map[int][]*nodeRun{}
	for i, turn := range assignTurns(errands, a.plan.running) {
		byTurn[turn] = append(byTurn[turn], nodes[i])
	}
	var turns [][]*nodeRun
	for _, turn := range slices.Sorted(maps.Keys(byTurn)) {
		turns = append(turns, byTurn[turn])
	}
	return turns
}

// groups splits turns into what runs to its end before anything else starts. So a node that is still failing
// its check holds the rest back. The first turn stays whole, since it has at most one running copy of a module.
func (a *applier) groups(turns [][]*nodeRun) [][]*nodeRun {
	groups := slices.Clone(turns[:min(len(turns), 1)])
	for _, turn := range turns[len(groups):] {
		groups = slices.AppendSeq(groups, slices.Chunk(turn, a.Batch))
	}
	return groups
}

// errandFor describes some of a node's steps.
func (a *applier) errandFor(n *nodeRun, steps []plan.Step) errand {
	var e errand
	interrupted := modulesOf(filter(steps, func(step plan.Step) bool { return step.Interrupts }))
	for _, module := range interrupted {
		e.interrupts = append(e.interrupts, a.copiesOf(n.name, module)...)
	}
	for _, step := range steps {
		isDown := step.StartsWorkload() && step.Action != plan.Create && !step.Interrupts
		switch {
		case step.Interrupts:
			e.broken = e.broken || n.planned.failing.includes(step.ID)
		case !slices.Contains(interrupted, step.Module()) && (isDown || n.planned.failing.inModule(step.Module())):
			e.mends = append(e.mends, a.copiesOf(n.name, step.Module())...)
			e.broken = true
		}
	}
	e.interrupts = distinct(e.interrupts)
	return e
}

func distinct(sets []copies) []copies {
	slices.SortFunc(sets, func(a, b copies) int {
		return cmp.Or(cmp.Compare(a.module, b.module), cmp.Compare(a.instance, b.instance))
	})
	return slices.Compact(sets)
}

// modulesOf returns each of the steps' modules once, in the steps' order.
func modulesOf(steps []plan.Step) []string {
	var modules []string
	for _, step := range steps {
		if !slices.Contains(modules, step.Module()) {
			modules = append(modules, step.Module())
		}
	}
	return modules
}

// Sequence is the order in which the copies of one module change.
type Sequence struct {
	Module spec.Name `json:"module"`
	// Turns each end before the next begins.
	Turns [][]spec.Name `json:"turns"`
}

// order returns the sequence of each module whose copies take more than one turn before the last wave.
func (a *applier) order() []Sequence {
	turnsOf := map[spec.Name][][]spec.Name{}
	for _, w := range a.waves(filter(a.runs, func(n *nodeRun) bool { return len(n.due) > 0 })) {
		for _, turn := range a.turns(w) {
			nodesOf := map[spec.Name][]spec.Name{}
			for _, n := range turn {
				e := a.errandFor(n, w.stepsOf(n))
				for _, set := range distinct(slices.Concat(e.interrupts, e.mends)) {
					if set.instance == "" {
						nodesOf[set.module] = append(nodesOf[set.module], n.name)
					}
				}
			}
			for module, nodes := range nodesOf {
				turnsOf[module] = append(turnsOf[module], nodes)
			}
		}
	}
	var order []Sequence
	for _, module := range slices.Sorted(maps.Keys(turnsOf)) {
		if len(turnsOf[module]) > 1 {
			order = append(order, Sequence{Module: module, Turns: turnsOf[module]})
		}
	}
	return order
}
