package rollout

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/project/spec"
)

// Turns order the copies within a wave, and a copy beside its provider is ready a wave before the others.
// So the copies that a release restarts wait for the latest of them, along with all that must follow them.

// stint is a run of one module's steps on a node. A node's first stint also has the removals before it.
type stint struct {
	from, until int
	wave        int
	bounds      []bound
}

// bound keeps a stint out of the waves before another's, and out of that one too if it is strict.
type bound struct {
	other  *stint
	strict bool
}

// copyAtWork is a copy that the release restarts or mends, with its first and its last stint.
type copyAtWork struct {
	errand
	first, last *stint
}

// alignment works out which wave each stint waits for. No cycle of its bounds has a strict one.
type alignment struct {
	*applier
	all      []*stint
	ofModule map[spec.Instance][]*stint
	// own has each node's stints that belong to none of its modules, such as the filter's.
	own    map[spec.Name][]*stint
	atWork map[spec.Name][]copyAtWork
}

// alignedWaves returns the wave of each of the nodes' due steps.
func (a *applier) alignedWaves(nodes []*nodeRun) map[*nodeRun][]int {
	numbers := map[*nodeRun][]int{}
	for _, n := range nodes {
		numbers[n] = waveNumbers(a.inputs.Placement.Nodes[n.name], n.due)
	}
	if a.AllAtOnce {
		return numbers
	}
	al := &alignment{applier: a, ofModule: map[spec.Instance][]*stint{}, own: map[spec.Name][]*stint{}, atWork: map[spec.Name][]copyAtWork{}}
	retiring := a.retiring()
	stints := map[*nodeRun][]*stint{}
	for _, n := range filter(nodes, func(n *nodeRun) bool { return !retiring[n.name] }) {
		stints[n] = al.addStints(n, numbers[n])
		al.addCopies(n)
	}
	for consumer := range al.ofModule {
		al.followProviders(consumer, consumer, map[spec.Instance]bool{})
	}
	al.joinCopies()
	al.settle()
	for n, its := range stints {
		for _, s := range its {
			for i := s.from; i < s.until; i++ {
				numbers[n][i] = s.wave
			}
		}
	}
	return numbers
}

func (al *alignment) addStints(n *nodeRun, numbers []int) []*stint {
	var stints []*stint
	anyKept := false
	for i, step := range n.due {
		if i == 0 {
			stints = append(stints, &stint{wave: numbers[i]})
		} else if anyKept && step.Module() != n.due[i-1].Module() {
			stints = append(stints, &stint{from: i, wave: numbers[i], bounds: []bound{{other: stints[len(stints)-1]}}})
		}
		s := stints[len(stints)-1]
		s.until = i + 1
		isKept := step.Action != plan.Remove
		anyKept = anyKept || isKept
		if instance := n.instance(step.Module()); !slices.Contains(al.ofModule[instance], s) {
			al.ofModule[instance] = append(al.ofModule[instance], s)
		}
		if isKept && al.placed(n.name, step.Module()) == nil {
			al.own[n.name] = append(al.own[n.name], s)
		}
	}
	al.all = append(al.all, stints...)
	return stints
}

func (al *alignment) addCopies(n *nodeRun) {
	for _, module := range modulesOf(n.due) {
		e := al.errandFor(n, stepsIn(module, n.due))
		if len(e.interrupts) == 0 && !e.broken {
			continue
		}
		stints := al.ofModule[n.instance(module)]
		c := copyAtWork{errand: e, first: stints[0], last: stints[len(stints)-1]}
		takesDown := func(step plan.Step) bool { return step.Interrupts || step.Action == plan.Remove && step.OnWorkload() }
		if !slices.ContainsFunc(stepsIn(module, n.due[c.first.from:c.first.until]), takesDown) {
			c.first = c.last
		}
		if c.first.wave == c.last.wave { // no pause may come between a removal and what replaces it
			c.first.bounds = append(c.first.bounds, bound{other: c.last})
		}
		name := al.copiesOf(n.name, module)[0].module
		al.atWork[name] = append(al.atWork[name], c)
	}
}

// followProviders keeps a consumer after the steps on other nodes that it needs, directly or through another module.
func (al *alignment) followProviders(consumer, through spec.Instance, seen map[spec.Instance]bool) {
	placed := al.placed(through.Node, string(through.Module))
	if placed == nil {
		return
	}
	stints := al.ofModule[consumer]
	s := stints[len(stints)-1]
	for _, needed := range placed.After() {
		if seen[needed] {
			continue
		}
		seen[needed] = true
		for _, other := range slices.Concat(al.ofModule[needed], al.own[needed.Node]) {
			if needed.Node != consumer.Node && other.wave < s.wave {
				s.bounds = append(s.bounds, bound{other: other, strict: true})
			}
		}
		al.followProviders(consumer, needed, seen)
	}
}

// joinCopies has each restart wait for its module's other copies. Where not all can, waiting for a broken one matters most.
func (al *alignment) joinCopies() {
	for _, onlyBroken := range []bool{true, false} {
		for _, module := range slices.Sorted(maps.Keys(al.atWork)) {
			copies := al.atWork[module]
			al.waitFor(
				filter(copies, func(c copyAtWork) bool { return c.broken || !onlyBroken }),
				filter(copies, func(c copyAtWork) bool { return len(c.interrupts) > 0 }),
			)
		}
	}
}

// waitFor keeps copies out of the waves before the latest of the awaited, except those that must end before one of them can begin.
func (al *alignment) waitFor(awaited, waiting []copyAtWork) {
	latest := &stint{}
	for _, c := range awaited {
		latest.bounds = append(latest.bounds, bound{other: c.last})
	}
	al.all = append(al.all, latest)
	reached := map[bound]bool{}
	reach(bound{other: latest}, reached)
	for _, c := range waiting {
		if !reached[bound{other: c.first, strict: true}] {
			c.first.bounds = append(c.first.bounds, bound{other: latest})
		}
	}
}

// reach adds a bound and all that follow from it.
func reach(b bound, reached map[bound]bool) {
	if reached[b] {
		return
	}
	reached[b] = true
	for _, next := range b.other.bounds {
		reach(bound{other: next.other, strict: b.strict || next.strict}, reached)
	}
}

// settle delays stints until every bound holds.
func (al *alignment) settle() {
	for moved := true; moved; {
		moved = false
		for _, s := range al.all {
			for _, b := range s.bounds {
				earliest := b.other.wave
				if b.strict {
					earliest++
				}
				moved = moved || earliest > s.wave
				s.wave = max(s.wave, earliest)
			}
		}
	}
}
