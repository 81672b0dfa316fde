package rollout

import (
	"slices"

	"github.com/outfit/outfit/internal/node/plan"
)

// Turns put the nodes with a broken copy first. That isn't enough for a node that also has a working copy
// of another module, which is broken elsewhere: it would restart that copy before the other is mended.

// mendFirst splits a wave, so that such a node pauses before its working copy. Nodes that each have their
// working copy before their broken one would wait for each other, so their wave stays whole.
func (a *applier) mendFirst(w wave) []wave {
	if a.AllAtOnce {
		return []wave{w}
	}
	mendedOn := a.menders(w)
	if len(mendedOn) == 0 {
		return []wave{w}
	}
	first := wave{spans: map[*nodeRun]span{}, retires: w.retires}
	rest := wave{spans: map[*nodeRun]span{}, retires: w.retires}
	pausesMender := false
	for n, whole := range w.spans {
		pause := whole.from + a.stepsBeforePause(n, w.stepsOf(n), mendedOn)
		if pause > whole.from || pause == whole.until {
			first.spans[n] = span{from: whole.from, until: pause}
		}
		if pause < whole.until {
			rest.spans[n] = span{from: pause, until: whole.until}
			pausesMender = pausesMender || a.errandFor(n, w.stepsOf(n)).broken
		}
	}
	if !pausesMender || len(first.spans) == 0 {
		return []wave{w}
	}
	return append([]wave{first}, a.mendFirst(rest)...)
}

// menders returns the nodes that work on a broken copy in a wave.
func (a *applier) menders(w wave) map[copies][]*nodeRun {
	mendedOn := map[copies][]*nodeRun{}
	for n := range w.spans {
		for _, module := range modulesOf(w.stepsOf(n)) {
			if a.errandFor(n, stepsIn(module, w.stepsOf(n))).broken {
				all := a.copiesOf(n.name, module)[0]
				mendedOn[all] = append(mendedOn[all], n)
			}
		}
	}
	return mendedOn
}

// stepsBeforePause counts those before the first module that works on this node, and that another has yet to mend.
func (a *applier) stepsBeforePause(n *nodeRun, steps []plan.Step, mendedOn map[copies][]*nodeRun) int {
	for _, module := range modulesOf(steps) {
		e := a.errandFor(n, stepsIn(module, steps))
		elsewhere := slices.ContainsFunc(mendedOn[a.copiesOf(n.name, module)[0]], func(other *nodeRun) bool { return other != n })
		if e.broken || len(e.interrupts) == 0 || !elsewhere {
			continue
		}
		count := slices.IndexFunc(steps, func(step plan.Step) bool { return step.Module() == module })
		if count > 0 && steps[count-1].Action == plan.Remove { // removals wait for the step after them
			return 0
		}
		return count
	}
	return len(steps)
}

func stepsIn(module string, steps []plan.Step) []plan.Step {
	return filter(steps, func(step plan.Step) bool { return step.Module() == module })
}
