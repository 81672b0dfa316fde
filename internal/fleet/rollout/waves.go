package rollout

import (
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

// wave maps each node that takes part in it to the index of the step at which the wave ends.
type wave map[*nodeRun]int

// runWaves puts each module after its providers, on whichever nodes they are.
func (a *applier) runWaves(ctx context.Context, nodes []*nodeRun) error {
	waves := map[int]wave{0: {}}
	retiring := a.retiring()
	for _, n := range nodes {
		if len(n.due) == 0 { // it only has an earlier release to settle
			waves[0][n] = 0
		}
		for i, number := range waveNumbers(a.inputs.Placement.Nodes[n.name], n.due) {
			if retiring[n.name] {
				number = math.MaxInt
			}
			if waves[number] == nil {
				waves[number] = wave{}
			}
			waves[number][n] = i + 1
		}
	}
	for _, number := range slices.Sorted(maps.Keys(waves)) {
		if err := a.runWave(ctx, waves[number]); err != nil {
			return err
		}
	}
	return nil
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

// waveNumbers returns the wave of each of a node's steps. Removals wait for the step after them,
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

// runWave starts no further node once one has failed.
func (a *applier) runWave(ctx context.Context, w wave) error {
	nodes := filter(a.runs, func(n *nodeRun) bool {
		_, takesPart := w[n]
		return takesPart
	})
	var failed atomic.Bool
	return inBatches(nodes, a.Batch, func(n *nodeRun) error {
		if failed.Load() {
			return nil
		}
		n.failure = a.visit(ctx, n, w[n])
		if n.failure != nil {
			failed.Store(true)
		}
		return n.failure
	})
}

// visit runs a node's due steps until that many are done, and confirms them.
func (a *applier) visit(ctx context.Context, n *nodeRun, until int) error {
	if n.access < staged {
		if err := a.stage(ctx, n); err != nil {
			return err
		}
	}
	n.phase = changing
	if err := n.runSteps(ctx, until); err != nil {
		return err
	}
	stage := resource.Applied
	if until < len(n.due) {
		stage = resource.Paused
	} else if n.planned.engineOnly {
		return errEngineOnly
	}
	if err := n.confirm(ctx, resource.Release{ID: a.id, Stage: stage}); err != nil {
		return err
	}
	if n.done == len(n.planned.Steps) {
		n.phase = applied
	}
	return nil
}

func (n *nodeRun) runSteps(ctx context.Context, until int) error {
	bar := n.fleet.Progress.Steps(string(n.name), len(n.planned.Steps))
	defer bar.Done()
	doneBeforeDue := n.done - n.dueDone
	// The node counts from the first step that its connection was given.
	err := n.client.Apply(ctx, until-n.stagedAt, func(event protocol.Event) {
		n.dueDone = n.stagedAt + event.Done
		n.done = doneBeforeDue + n.dueDone
		bar.Reach(n.done, event.Starting)
		n.show(event)
	})
	if err != nil && n.dueDone < until {
		n.failedAt = &n.due[n.dueDone]
	}
	return err
}
