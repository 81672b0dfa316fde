package rollout

import (
	"context"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// restartsToUndo returns the steps of a wave that a node has begun, and whose undoing restarts a workload that it had before.
func (a *applier) restartsToUndo(n *nodeRun, waveNumber int) []plan.Step {
	steps := n.planned.Steps
	var restarts []plan.Step
	for i, number := range a.revertWaves(n)[:min(n.done+1, len(steps))] {
		step := steps[i]
		hadIt := step.Interrupts || step.StartsWorkload() && step.Action != plan.Create
		if number == waveNumber && hadIt && isChange(step) && !n.skipped[step.Key] {
			restarts = append(restarts, step)
		}
	}
	return restarts
}

// revertTurns paces a revert as a release is paced. The copies that failed go back first, and together.
func (a *applier) revertTurns(nodes []*nodeRun, waveNumber int) [][]*nodeRun {
	return a.inTurns(nodes, func(n *nodeRun) errand {
		e := errand{broken: n.failure != nil}
		for _, module := range modulesOf(a.restartsToUndo(n, waveNumber)) {
			if n.failedAt != nil && n.failedAt.Module() == module {
				e.mends = append(e.mends, a.copiesOf(n.name, module)...)
			} else {
				e.interrupts = append(e.interrupts, a.copiesOf(n.name, module)...)
			}
		}
		e.interrupts = distinct(e.interrupts)
		return e
	})
}

// timerTurns orders the nodes that pause in their revert, by the copies that they have yet to restart. If
// Outfit is lost meanwhile, their timers keep to that order. A node that has failed, or is at work, has the turn 0.
func (a *applier) timerTurns(nodes []*nodeRun) map[*nodeRun]int {
	turns := a.inTurns(nodes, func(n *nodeRun) errand {
		var e errand
		for _, number := range a.wavesBegun(n)[1:] {
			for _, module := range modulesOf(a.restartsToUndo(n, number)) {
				e.interrupts = append(e.interrupts, a.copiesOf(n.name, module)...)
			}
		}
		e.interrupts = distinct(e.interrupts)
		return e
	})
	turnOf := map[*nodeRun]int{}
	for i, turn := range turns {
		for _, n := range turn {
			turnOf[n] = i + 1
		}
	}
	return turnOf
}

// noteUnrestored adds the workloads that worked on a node before the release, and that its revert couldn't bring back.
func (n *nodeRun) noteUnrestored(unrestored map[string]spec.Name) {
	if n.reversion == nil {
		return
	}
	for _, step := range n.planned.Steps {
		names := func(failure string) bool { return strings.HasPrefix(failure, step.Type+" "+step.ID+": ") }
		if step.Interrupts && !n.planned.failing.includes(step.ID) && slices.ContainsFunc(n.reversion.Failed, names) {
			unrestored[step.ID] = n.name
		}
	}
}

// stranded returns a node's working copies in a wave whose old version no longer starts elsewhere, as
// after a migration. Reverting would take those down too.
func (a *applier) stranded(n *nodeRun, waveNumber int, unrestored map[string]spec.Name) []plan.Step {
	rotates := slices.ContainsFunc(n.planned.Steps, func(step plan.Step) bool { return step.Rotates })
	if len(unrestored) == 0 || n.failure != nil || rotates {
		return nil
	}
	return filter(a.restartsToUndo(n, waveNumber), func(step plan.Step) bool { return unrestored[step.ID] != "" })
}

// keepsServing leaves a node with a stranded copy on the failed release, unless it has begun to revert.
func (a *applier) keepsServing(ctx context.Context, n *nodeRun, waveNumber int, unrestored map[string]spec.Name) bool {
	stranded := a.stranded(n, waveNumber, unrestored)
	hasBegun := a.wavesBegun(n)[0] < waveNumber
	if len(stranded) == 0 || hasBegun || n.confirm(ctx, resource.Release{ID: a.id, Stage: resource.Stopped}) != nil {
		return false
	}
	id := stranded[0].ID
	n.warnf("it keeps release %d, because the earlier %s didn't come back on %s", a.release.Number, id, unrestored[id])
	n.phase = stopped
	return true
}
