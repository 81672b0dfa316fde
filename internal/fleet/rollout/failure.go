package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// fail reverts or stops every node that the release has touched, and says where that left the fleet.
// committed is the state from before the last wave.
func (a *applier) fail(ctx context.Context, cause error, committed state.State) error {
	touched := filter(a.runs, func(n *nodeRun) bool { return n.phase.touched() })
	for _, n := range touched {
		interrupted := ctx.Err() != nil && n.phase != applied
		if interrupted || isUnanswered(n.failure) {
			n.phase = cutOff
			n.disconnect()
		}
	}
	if ctx.Err() != nil { // the state has the release as unfinished, and the next command takes it from there
		return cause
	}
	whyStopped := a.reasonToStop()
	if whyStopped == "" {
		whyStopped = a.whyDataStays(ctx)
	}
	if whyStopped == "" {
		a.next = committed
		a.revert(ctx, touched)
	} else {
		a.revert(ctx, a.stop(ctx, touched))
	}
	if ctx.Err() != nil {
		return cause
	}
	if err := a.endRelease(a.next.Clone(), state.Stopped); err != nil {
		return errors.Join(cause, err)
	}
	a.warnOfOldSecrets()
	a.tidyAfterFailure(ctx)
	return fault.WithHint(cause, a.recoveryHint(whyStopped))
}

// warnOfOldSecrets matters where a secret was being replaced because it leaked.
func (a *applier) warnOfOldSecrets() {
	for _, n := range a.runs {
		var ids []string
		for _, step := range n.planned.Steps {
			if step.Rotates {
				ids = append(ids, step.ID)
			}
		}
		if len(ids) > 0 && n.phase.outcome() != Applied {
			n.warnf("the secret that was to be replaced in %s stays valid until an apply succeeds", text.Some(ids))
		}
	}
}

// reasonToStop returns why nothing is to be reverted, or "".
func (a *applier) reasonToStop() string {
	if a.onlyFaults {
		return "the release broke nothing"
	}
	for _, n := range a.runs {
		if n.failedAt != nil && n.declared.Modules[n.failedAt.Module()].Irreversible {
			return fmt.Sprintf("the module %s says `revert: false`", n.failedAt.Module())
		}
		if errors.Is(n.failure, errEngineOnly) {
			return "the engine may need what was changed"
		}
	}
	if a.Stop {
		return "of --on-failure stop"
	}
	return ""
}

func (a *applier) recoveryHint(whyStopped string) string {
	const choices = "fix the cause and apply again, or run `outfit rollback`"
	switch {
	case a.onlyFaults:
		return "that was broken before this release, so nothing was reverted; mend it, and apply again to finish"
	case a.release != nil && a.release.Outcome == state.Reverted:
		return "every node is back at its last release; fix the cause and apply again"
	case whyStopped != "":
		return fmt.Sprintf("the nodes were left as they are, because %s; %s", whyStopped, choices)
	default:
		return "not all of it could be taken back; see `outfit status`, then " + choices
	}
}

// stop confirms nodes as they are. It returns those that take no new connection, which must be reverted instead.
func (a *applier) stop(ctx context.Context, nodes []*nodeRun) (unreachable []*nodeRun) {
	unfinished := filter(nodes, func(n *nodeRun) bool { return n.phase != applied })
	visitAll(unfinished, func(n *nodeRun) {
		n.phase = cutOff
		if isLockedOut(n.failure) {
			return
		}
		err := n.confirm(ctx, resource.Release{ID: a.id, Stage: resource.Stopped})
		if err == nil {
			n.phase = stopped
		}
	})
	return filter(unfinished, func(n *nodeRun) bool { return n.phase == cutOff })
}

// revert goes in the waves that the release did, so that a consumer finds its provider as it was.
func (a *applier) revert(ctx context.Context, nodes []*nodeRun) {
	if len(nodes) == 0 {
		return
	}
	a.fleet.Progress.Note(fmt.Sprintf("release %d failed; reverting", a.release.Number))
	// Those that failed go first in their wave.
	failed := filter(nodes, func(n *nodeRun) bool { return n.failure != nil })
	others := filter(nodes, func(n *nodeRun) bool { return n.failure == nil })
	waves := map[int][]*nodeRun{}
	finalWave := map[*nodeRun]int{}
	for _, n := range slices.Concat(failed, others) {
		n.phase = reverting
		for _, number := range a.wavesBegun(n) {
			waves[number] = append(waves[number], n)
			finalWave[n] = number
		}
	}
	timerTurns := a.timerTurns(others)
	unrestored := map[string]spec.Name{}
	for _, number := range slices.Sorted(maps.Keys(waves)) {
		due := filter(waves[number], func(n *nodeRun) bool { return n.phase == reverting })
		for _, group := range a.groups(a.revertTurns(due, number)) {
			visitInBatches(group, a.Batch, func(n *nodeRun) {
				request := protocol.Revert{Release: a.id, Previous: n.planned.Previous.ID}
				request.Spare = modulesOf(a.stranded(n, number, unrestored))
				if number < finalWave[n] {
					request.Later = a.modulesAfter(n, number)
					request.Turn = timerTurns[n]
				}
				if !a.keepsServing(ctx, n, number, unrestored) {
					n.revert(ctx, request)
				}
			})
			for _, n := range group {
				n.noteUnrestored(unrestored)
			}
		}
	}
}

func (a *applier) wavesBegun(n *nodeRun) []int {
	steps := n.planned.Steps
	if len(steps) == 0 {
		return []int{0}
	}
	return slices.Compact(a.revertWaves(n)[:min(n.done+1, len(steps))])
}

// revertWaves returns the wave in which each of a node's steps is undone. The last wave's go with the step before them.
func (a *applier) revertWaves(n *nodeRun) []int {
	numbers := waveNumbers(a.inputs.Placement.Nodes[n.name], n.planned.Steps)
	if ran := a.mainWaves[n]; len(ran) > 0 {
		for i := range numbers {
			numbers[i] = max(numbers[i], ran[min(i, len(ran)-1)])
		}
	}
	return numbers
}

// modulesAfter returns those of a node's modules that come in later waves.
func (a *applier) modulesAfter(n *nodeRun, waveNumber int) []string {
	delayed := map[string]bool{}
	for i, number := range a.revertWaves(n) {
		if step := n.planned.Steps[i]; number > waveNumber && !step.Last {
			delayed[step.Module()] = true
		}
	}
	var later []string
	for _, placed := range a.inputs.Placement.Nodes[n.name] {
		if len(later) > 0 || placed.Wave > waveNumber || delayed[string(placed.Module)] {
			later = append(later, string(placed.Module))
		}
	}
	return later
}

// revert takes one wave back. The node's phase says how that went.
func (n *nodeRun) revert(ctx context.Context, request protocol.Revert) {
	reversion, err := n.requestRevert(ctx, request)
	if err != nil {
		n.phase = cutOff
		n.disconnect()
		if !isLockedOut(n.failure) { // whose own error says as much
			n.warnf("it can't be told to revert: %v", err)
		}
		return
	}
	n.access = max(n.access, locked)
	n.reversion = reversion
	switch {
	case reversion == nil:
		// It has a later wave to revert, and its old connection may be the only way in.
		n.keepOpen = n.keepOpen || n.failure != nil
	case reversion.Whole():
		n.phase = reverted
	default:
		n.phase = stopped
	}
	n.endVisit()
}

// requestRevert tries a new connection if the open one turns out to be dead.
func (l *connection) requestRevert(ctx context.Context, request protocol.Revert) (*resource.Reversion, error) {
	if l.client != nil {
		reversion, err := l.client.Revert(ctx, request, l.show)
		if !isUnanswered(err) {
			return reversion, err
		}
		l.disconnect()
	}
	if err := l.connect(ctx, ssh.Options{}); err != nil {
		return nil, err
	}
	return l.client.Revert(ctx, request, l.show)
}
