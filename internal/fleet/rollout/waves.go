package rollout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

var errEngineOnly = errors.New("the engine's service runs again, but the containers have not been looked at")

// wave has, for each node that takes part in it, which of its due steps it runs.
type wave struct {
	spans map[*nodeRun]span
	// retires means that its nodes lose providers whose consumers have moved away by then.
	retires bool
}

// span is the index of a first step, and that of the step after the last.
type span struct{ from, until int }

func (w wave) stepsOf(n *nodeRun) []plan.Step { return n.due[w.spans[n].from:w.spans[n].until] }

// waves returns the nodes' due steps in the order in which they run.
func (a *applier) waves(nodes []*nodeRun) []wave {
	var waves []wave
	for _, w := range a.newOnceGates().split(a.moduleWaves(nodes)) {
		waves = append(waves, a.mendFirst(w)...)
	}
	return waves
}

// moduleWaves puts each module after its providers, on whichever nodes they are, and its copies together.
func (a *applier) moduleWaves(nodes []*nodeRun) []wave {
	spans := map[int]map[*nodeRun]span{0: {}}
	retiring := a.retiring()
	numbers := a.alignedWaves(nodes)
	for _, n := range nodes {
		if len(n.due) == 0 { // it only has an earlier release to settle
			spans[0][n] = span{}
		}
		for i, number := range numbers[n] {
			if retiring[n.name] {
				number = math.MaxInt
			}
			if spans[number] == nil {
				spans[number] = map[*nodeRun]span{}
			}
			s, begun := spans[number][n]
			if !begun {
				s.from = i
			}
			s.until = i + 1
			spans[number][n] = s
		}
	}
	var waves []wave
	for _, number := range slices.Sorted(maps.Keys(spans)) {
		waves = append(waves, wave{spans: spans[number], retires: number == math.MaxInt})
	}
	return waves
}

func (a *applier) runWaves(ctx context.Context, nodes []*nodeRun) error {
	for _, w := range a.waves(nodes) {
		if w.retires && a.isIncomplete() { // a consumer that was held back still needs its old provider
			return nil
		}
		for _, group := range a.groups(a.turns(w)) {
			err := a.runGroup(ctx, w, group)
			a.notePassedOnce(group)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *applier) turns(w wave) [][]*nodeRun {
	nodes := filter(a.runs, func(n *nodeRun) bool {
		_, takesPart := w.spans[n]
		return takesPart
	})
	return a.inTurns(nodes, func(n *nodeRun) errand { return a.errandFor(n, w.stepsOf(n)) })
}

// retiring returns the nodes that go after all others: they lose a provider whose consumers are
// moving away, and no other node needs them first.
func (a *applier) retiring() map[spec.Name]bool {
	retiring := map[spec.Name]bool{}
	placement := a.inputs.Placement
	for _, change := range a.plan.Bindings {
		from := change.Provider
		if change.Action != render.Withdraw || from.Node == change.Consumer.Node || a.inputs.Project.Nodes[from.Node].Hub {
			continue
		}
		stays := slices.ContainsFunc(placement.Nodes[from.Node], func(placed *wiring.Placed) bool { return placed.Instance == from })
		if !stays {
			retiring[from.Node] = true
		}
	}
	for _, modules := range placement.Nodes {
		for _, placed := range modules {
			for _, binding := range placed.Bindings {
				if binding.Provider.Node != placed.Node {
					delete(retiring, binding.Provider.Node)
				}
			}
		}
	}
	return retiring
}

// waveNumbers returns the earliest wave of each of a node's steps. Removals wait for the step after them,
// so that what is replaced isn't gone for long.
func waveNumbers(modules []*wiring.Placed, steps []plan.Step) []int {
	ofModule := map[string]int{}
	for _, placed := range modules {
		ofModule[string(placed.Module)] = placed.Wave
	}
	current := 0
	if len(modules) > 0 {
		current = modules[0].Wave
	}
	firstKept := slices.IndexFunc(steps, func(step plan.Step) bool { return step.Action != plan.Remove })
	numbers := make([]int, len(steps))
	for i := range steps {
		if firstKept >= 0 {
			current = max(current, ofModule[steps[max(i, firstKept)].Module()])
		}
		numbers[i] = current
	}
	return numbers
}

// runGroup starts no further node once one has failed.
func (a *applier) runGroup(ctx context.Context, w wave, nodes []*nodeRun) error {
	if err := a.recheckSuspects(ctx, w, nodes); err != nil {
		return err
	}
	var failed atomic.Bool
	return inBatches(nodes, a.Batch, func(n *nodeRun) error {
		if failed.Load() {
			return nil
		}
		n.failure = a.visit(ctx, n, w.spans[n].until)
		if n.failure != nil {
			failed.Store(true)
		}
		return n.failure
	})
}

// visit runs a node's due steps until that many are done, and confirms them.
func (a *applier) visit(ctx context.Context, n *nodeRun, until int) error {
	a.holdBack(n, until)
	anyToRun := slices.ContainsFunc(n.due[n.dueDone:until], func(step plan.Step) bool { return !n.skipped[step.Key] })
	if !anyToRun && !n.phase.touched() && !n.planned.unsettled {
		n.done += until - n.dueDone
		n.dueDone = until
		return nil
	}
	if n.access < staged {
		if err := a.stage(ctx, n); err != nil {
			return err
		}
	}
	n.phase = changing
	if err := a.runPastFaults(ctx, n, until); err != nil {
		return err
	}
	stage := resource.Applied
	if until < len(n.due) || n.incomplete {
		stage = resource.Paused
	} else if n.planned.engineOnly {
		return errEngineOnly
	}
	if err := n.confirm(ctx, resource.Release{ID: a.id, Stage: stage}); err != nil {
		return err
	}
	if n.done == len(n.planned.Steps) && !n.incomplete {
		n.phase = applied
	}
	return nil
}

// runSteps returns, with an error, the resource that failed, if the node named one.
func (n *nodeRun) runSteps(ctx context.Context, until int) (culprit resource.Key, _ error) {
	bar := n.fleet.Progress.Steps(string(n.name), len(n.planned.Steps))
	defer bar.Done()
	doneBeforeDue := n.done - n.dueDone
	// The node counts from the first step that its connection was given.
	err := n.client.Apply(ctx, until-n.stagedAt, func(event protocol.Event) {
		n.dueDone = n.stagedAt + event.Done
		n.done = doneBeforeDue + n.dueDone
		bar.Reach(n.done, event.Starting)
		n.show(event)
		culprit = cmp.Or(event.Failed, culprit)
		if event.PassedOver != "" && !slices.Contains(n.passedOver, event.PassedOver) {
			n.passedOver = append(n.passedOver, event.PassedOver)
		}
	})
	if step, hasStep := n.stepFor(culprit); hasStep {
		n.failedAt = &step
	} else if err != nil && n.dueDone < until {
		n.failedAt = &n.due[n.dueDone]
	}
	return culprit, err
}
