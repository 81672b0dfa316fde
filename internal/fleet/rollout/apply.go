package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

// Options say how an apply goes through the nodes.
type Options struct {
	// Batch is how many change at once.
	Batch int
	// Stop leaves the nodes as they are after a failure, rather than revert them.
	Stop bool
}

// DefaultBatch is the batch unless the user gives another.
const DefaultBatch = fleet.ParallelNodes

// applier carries a plan out.
type applier struct {
	*Rollout
	Options
	plan    Plan
	runs    []*nodeRun
	images  []gate.Result
	release *state.Release
	// next is the state as it is to be saved.
	next state.State
	// lastWave is the plan's render of the last wave, or nil once minting has outdated that.
	lastWave *rendering
	outages  *outages
	// mainWaves has the wave of each step before the last wave, for a revert to go by.
	mainWaves map[*nodeRun][]int
	// onlyFaults means that the release stopped short because of faults, and that none of its own steps failed.
	onlyFaults bool
	// handingOver means that the moves' copies are whole, and the old volumes may be superseded.
	handingOver bool
	// haltedAt is when the modules that move were stopped.
	haltedAt time.Time
	// awaited and passedOnce go by the index of a run in the plan's Once.
	awaited    map[place]int
	passedOnce []bool
}

// nodeRun is one node's way through an apply.
type nodeRun struct {
	*node
	// planned is a copy of the plan's, whose last wave is worked out again when it comes.
	planned  NodePlan
	declared render.Rendered
	phase    phase
	// due are the steps that the node is given now: those before the last wave, or that wave's.
	due []plan.Step
	// dueDone counts the due steps that are done. stagedAt is that count when the connection was last staged.
	dueDone  int
	stagedAt int
	// done counts the finished steps of all waves.
	done int
	// failure ended one of its waves, at the step failedAt if that is set.
	failure   error
	failedAt  *plan.Step
	reversion *resource.Reversion
	setbacks
	// begun means that it may have been sent blobs.
	begun bool
	// passedOver are the failures of the commands that a rollback went on past.
	passedOver []string
}

// Apply runs the steps of a plan that this rollout made, as a release if there are any. Once a node
// fails, no further node is started, nothing is withdrawn, and the nodes that were changed go back.
func (r *Rollout) Apply(ctx context.Context, p Plan, options Options) (Result, error) {
	a := r.newApplier(p, options)
	a.next = p.draft.next.Clone()
	err := a.run(ctx)
	if err != nil {
		a.undoOverrides()
	}
	return a.result(), err
}

// undoOverrides keeps an image that no node has out of the project's files, or the next apply would try it again.
func (a *applier) undoOverrides() {
	if a.release != nil && a.release.Outcome != state.Reverted {
		return
	}
	// Only a plan with the step's image can be told what became of it.
	if slices.ContainsFunc(a.onceOutcomes(), func(run OnceRun) bool { return run.Outcome == resource.OnceUnknown }) {
		return
	}
	undone, err := a.fleet.Project.UndoOverrides()
	if err != nil {
		a.fleet.Progress.Warn("the project's files may still have the images that --image gave: " + err.Error())
	} else if undone {
		a.fleet.Progress.Note("no node has the images that --image gave, so outfit.yaml and outfit.lock are as they were")
	}
}

func (r *Rollout) newApplier(p Plan, options Options) *applier {
	a := &applier{
		Rollout:    r,
		Options:    options,
		plan:       p,
		images:     slices.Clone(p.Images),
		lastWave:   p.lastWave,
		awaited:    awaitedRuns(p.Once),
		passedOnce: make([]bool, len(p.Once)),
	}
	for i, planned := range p.Nodes {
		n := &nodeRun{node: r.nodes[i], planned: planned, declared: p.draft.nodes[planned.Name], due: planned.mainSteps()}
		n.skipped = map[resource.Key]bool{}
		if planned.takesPart() {
			n.phase = waiting
		}
		a.runs = append(a.runs, n)
	}
	a.outages = newOutages(a.runs)
	return a
}

func (a *applier) result() Result {
	result := Result{Images: a.images, Release: a.release, Once: a.onceOutcomes()}
	for _, n := range a.runs {
		planned := n.planned
		planned.Err = errors.Join(n.faultErr, n.err)
		skipped := filter(planned.Steps[:n.done], func(step plan.Step) bool { return n.skipped[step.Key] })
		result.Nodes = append(result.Nodes, NodeResult{
			NodePlan:   planned,
			Outcome:    n.phase.outcome(),
			Done:       n.done - len(skipped),
			LeftOut:    len(skipped),
			Faults:     n.faults,
			Held:       n.held,
			FailedAt:   n.failedAt,
			Reverted:   n.reversion,
			HasTimer:   n.hello().NoTimer == "",
			PassedOver: n.passedOver,
		})
	}
	return result
}

func (a *applier) run(ctx context.Context) error {
	if err := a.admitAgain(ctx); err != nil {
		return err
	}
	busy := filter(a.runs, func(n *nodeRun) bool { return len(n.due) > 0 || n.planned.unsettled })
	if err := a.prepare(ctx, busy); err != nil {
		return fmt.Errorf("%w\nno resource was changed on any node", err)
	}
	committed := a.next
	a.mainWaves = a.alignedWaves(busy)
	err := a.moveData(ctx)
	if err == nil {
		err = a.runWaves(ctx, busy)
	}
	if err == nil && !a.isIncomplete() {
		a.notePause()
		err = a.runLastWave(ctx)
	}
	if err != nil || a.isIncomplete() {
		a.onlyFaults = err == nil
		return a.fail(ctx, errors.Join(a.faultsError(), err), committed)
	}
	return a.succeedDespiteFaults(ctx)
}

// admitAgain goes by the advisories and waivers of this moment, since the user may have looked at the plan for a long time.
func (a *applier) admitAgain(ctx context.Context) error {
	if steps, _ := a.plan.Changes(); steps == 0 {
		return nil
	}
	if err := a.fleet.Gate.Promote(ctx, a.images); err != nil {
		return err
	}
	a.images = a.markRunning(ctx, a.images)
	return a.admit(a.images, a.plan.draft.rendering)
}

// prepare does all that can be done before any resource changes. The locks come first, so that
// the loser of a race has minted nothing.
func (a *applier) prepare(ctx context.Context, busy []*nodeRun) error {
	connected := filter(a.runs, func(n *nodeRun) bool { return n.keepOpen })
	if err := eachNode(connected, func(n *nodeRun) error { return n.lock(ctx, a.id) }); err != nil {
		return err
	}
	err := a.commit(ctx)
	if err == nil {
		err = a.stageAll(ctx, busy)
	}
	if err == nil {
		err = a.backUpFirst(ctx)
	}
	if err != nil && a.release != nil {
		err = errors.Join(err, a.abandonRelease())
		a.tidyAfterFailure(ctx)
	}
	return err
}

// runLastWave has providers drop their consumers, now that those have stopped.
func (a *applier) runLastWave(ctx context.Context) error {
	next, needsLastWave := a.afterStopping(a.next)
	if !needsLastWave {
		a.next = next
		return nil
	}
	if err := a.save(next); err != nil {
		return err
	}
	if a.lastWave == nil {
		last, err := a.render(next)
		if err != nil {
			return err
		}
		a.lastWave = &last
	}
	for _, n := range a.runs {
		n.declared = a.lastWave.nodes[n.name]
		n.due = nil
		n.dueDone = 0
	}
	planned := filter(a.runs, func(n *nodeRun) bool { return n.planned.hasLastSteps() })
	if err := eachNode(planned, func(n *nodeRun) error { return n.replanLastWave(ctx) }); err != nil {
		return err
	}
	busy := filter(planned, func(n *nodeRun) bool { return len(n.due) > 0 })
	if err := a.stageAll(ctx, busy); err != nil {
		return err
	}
	return a.runWaves(ctx, busy)
}

// replanLastWave looks at the node again, since the waves before have changed it.
func (n *nodeRun) replanLastWave(ctx context.Context) error {
	defer n.endVisit()
	report, err := n.inspect(ctx, n.declared.Declaration)
	if err != nil {
		return err
	}
	steps, _, err := stepsFor(n.declared.Declaration, report.Snapshot, false) // a blocked repair fails as a step
	if err != nil {
		return err
	}
	// What failed or was held back in an earlier wave isn't tried again.
	steps = filter(steps, func(step plan.Step) bool { return !step.Upkeep || !n.skipped[step.Key] })
	for i := range steps {
		steps[i].Last = true
	}
	steps = withholdDiffs(steps, n.declared, report.Applied)
	n.due = steps
	n.planned.Steps = append(n.planned.mainSteps(), steps...)
	n.planned.engineOnly = report.EngineDown != ""
	switch {
	case len(steps) > 0:
	case n.phase.touched():
		n.phase = applied
	default:
		n.phase = spared
	}
	return nil
}

func (a *applier) succeed(ctx context.Context) error {
	done := a.next.WithDormantLogins(a.inputs.State).Withdrawn(a.targets())
	a.recordOutlines(done)
	a.recordDepartures(done)
	if err := a.endRelease(done, state.Applied); err != nil {
		return err
	}
	a.keepLargeFiles()
	a.updateStateCopies(ctx, a.runs)
	return nil
}

func (a *applier) save(next state.State) error {
	a.next = next
	return a.fleet.Project.WriteState(next)
}
