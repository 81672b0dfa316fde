package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/project/spec"
)

// A node runs its steps in one order, so some layouts leave no way to mend a module's broken copies before its
// last working one restarts. The plan finds those by following its own turns.

// census has the nodes on which each module works, and those on which it is broken and will be mended.
// It goes by the module's name on its node, since instances with other names may be other services.
type census struct {
	working map[string]map[spec.Name]bool
	broken  map[string]map[spec.Name]bool
}

func enter(sets map[string]map[spec.Name]bool, module string, node spec.Name) {
	if sets[module] == nil {
		sets[module] = map[spec.Name]bool{}
	}
	sets[module][node] = true
}

func (a *applier) takeCensus() census {
	c := census{working: map[string]map[spec.Name]bool{}, broken: map[string]map[spec.Name]bool{}}
	for _, n := range a.runs {
		for _, module := range modulesOf(n.due) {
			if a.errandFor(n, stepsIn(module, n.due)).broken {
				enter(c.broken, module, n.name)
			}
		}
		for _, module := range n.planned.running {
			if !c.broken[module][n.name] && !n.planned.failing.inModule(module) {
				enter(c.working, module, n.name)
			}
		}
	}
	return c
}

// stoppedBy returns the modules that some steps leave without a running workload for a while.
func stoppedBy(steps []plan.Step) []string {
	return modulesOf(filter(steps, func(step plan.Step) bool { return step.Interrupts && !step.Update.StartsFirst() }))
}

// refuseOutages fails if a module's last working copy would stop while a broken one waits for its turn.
func (a *applier) refuseOutages() error {
	c := a.takeCensus()
	if a.AllAtOnce || len(c.broken) == 0 {
		return nil
	}
	var errs []error
	for _, w := range a.waves(filter(a.runs, func(n *nodeRun) bool { return len(n.due) > 0 })) {
		for _, turn := range a.turns(w) {
			for _, n := range turn {
				errs = append(errs, a.outageBy(c, n, w.stepsOf(n)))
			}
			for _, n := range turn {
				c.mend(n, w)
			}
		}
	}
	return errors.Join(errs...)
}

// mend counts a node's broken copies as working once a wave has had their last steps.
func (c census) mend(n *nodeRun, w wave) {
	later := modulesOf(filter(n.due[w.spans[n].until:], plan.Step.StartsWorkload))
	for _, module := range modulesOf(w.stepsOf(n)) {
		if c.broken[module][n.name] && !slices.Contains(later, module) {
			delete(c.broken[module], n.name)
			enter(c.working, module, n.name)
		}
	}
}

func (c census) isLast(module string, node spec.Name) bool {
	return len(c.working[module]) == 1 && c.working[module][node] && len(c.broken[module]) > 0
}

func (a *applier) outageBy(c census, n *nodeRun, steps []plan.Step) error {
	modules := filter(stoppedBy(steps), func(module string) bool { return c.isLast(module, n.name) })
	if len(modules) == 0 {
		return nil
	}
	broken := slices.Sorted(maps.Keys(c.broken[modules[0]]))
	err := fault.Refused.Errorf("%s has the last working copy of %s, and would restart that before the one on %s is mended",
		n.name, modules[0], text.Some(broken))
	err = fault.WithHint(err, a.wayToMendFirst(c, broken))
	return fault.WithHint(err, "to accept the outage, add --all-at-once")
}

// wayToMendFirst names no node whose own apply would stop another module's last copy.
func (a *applier) wayToMendFirst(c census, broken []spec.Name) string {
	command := "apply"
	if a.rollback != nil {
		command = "rollback"
	}
	for _, n := range filter(a.runs, func(n *nodeRun) bool { return slices.Contains(broken, n.name) }) {
		if !slices.ContainsFunc(stoppedBy(n.due), func(module string) bool { return c.isLast(module, n.name) }) {
			return fmt.Sprintf("run `outfit %s %s` first", command, n.name)
		}
	}
	return "these nodes wait for each other; list their modules in one order, or mend one copy by hand"
}
