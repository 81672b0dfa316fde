package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/protocol"
)

// Apply runs the planned steps. Once a node fails, no further node is started, and nothing is withdrawn.
func (r *Rollout) Apply(ctx context.Context) error {
	for _, n := range r.Nodes {
		if n.Outcome = Unchanged; len(n.Steps) > 0 {
			n.Outcome = Skipped
		}
	}
	if len(r.changing()) > 0 {
		// The user may have looked at the plan for a long time.
		if err := r.fleet.Gate.Promote(ctx, r.Images); err != nil {
			return err
		}
		if err := r.admit(ctx); err != nil {
			return err
		}
	}
	for _, n := range r.Nodes {
		n.due = n.mainSteps()
	}
	err := r.commit(ctx)
	if err == nil {
		err = r.stage(ctx, r.busy())
	}
	if err != nil {
		return fmt.Errorf("%w\nno resource was changed on any node", err)
	}
	if err := r.runWaves(ctx); err != nil {
		return err
	}
	return r.withdraw(ctx)
}

// busy returns the nodes with steps that are due.
func (r *Rollout) busy() []*Node {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return len(n.due) == 0 })
}

// withdraw is the last wave: now that consumers have stopped, their providers drop them.
func (r *Rollout) withdraw(ctx context.Context) error {
	if stopped, differs := r.next.Stopped(r.targets()); differs {
		if err := r.save(stopped); err != nil {
			return err
		}
		if err := r.planLastWave(ctx); err != nil {
			return err
		}
		if err := r.stage(ctx, r.busy()); err != nil {
			return err
		}
		if err := r.runWaves(ctx); err != nil {
			return err
		}
	}
	return r.save(r.next.Withdrawn(r.targets()))
}

// planLastWave looks at its nodes again, since their locks were let go.
func (r *Rollout) planLastWave(ctx context.Context) error {
	_, rendered, err := r.render(r.next)
	if err != nil {
		return err
	}
	for i, n := range r.Nodes {
		n.rendered, n.due = rendered[i], nil
	}
	return eachNode(slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return !n.hasLastSteps() }), func(n *Node) error {
		report, err := r.inspect(ctx, n)
		if err == nil {
			n.due, err = r.stepsFor(n, report)
		}
		if err != nil {
			return err
		}
		for i := range n.due {
			n.due[i].Last = true
		}
		if n.Steps = append(n.mainSteps(), n.due...); len(n.due) == 0 {
			n.Outcome = Applied
		}
		return nil
	})
}

// runWaves puts each module after its providers, on whichever nodes they are.
func (r *Rollout) runWaves(ctx context.Context) error {
	// waves[w][n] is how many of n's steps are done after wave w.
	waves := map[int]map[*Node]int{}
	for _, n := range r.busy() {
		for i, wave := range r.wavesOf(n) {
			if waves[wave] == nil {
				waves[wave] = map[*Node]int{}
			}
			waves[wave][n] = i + 1
		}
	}
	for _, wave := range slices.Sorted(maps.Keys(waves)) {
		if err := r.applyWave(ctx, waves[wave]); err != nil {
			return err
		}
	}
	return nil
}

// wavesOf returns each step's wave. Removals wait for the step after them, so that what is
// replaced isn't gone for long.
func (r *Rollout) wavesOf(n *Node) []int {
	ofModule, waves, wave := map[string]int{}, make([]int, len(n.due)), 0
	for _, placed := range slices.Backward(r.fleet.Project.Placement.Nodes[n.Name]) {
		ofModule[string(placed.Module)], wave = placed.Wave, placed.Wave
	}
	first := slices.IndexFunc(n.due, func(step plan.Step) bool { return step.Action != plan.Remove })
	for i := range n.due {
		if first >= 0 {
			wave = max(wave, ofModule[n.due[max(i, first)].Module()])
		}
		waves[i] = wave
	}
	return waves
}

func (r *Rollout) applyWave(ctx context.Context, until map[*Node]int) error {
	var failed atomic.Bool
	return eachNode(slices.DeleteFunc(r.busy(), func(n *Node) bool { return until[n] == 0 }), func(n *Node) error {
		if failed.Load() {
			return nil
		}
		err := n.client.Apply(ctx, until[n], r.reportEvents(n))
		if n.Outcome = outcomeOf(err); err != nil {
			failed.Store(true)
			return err
		}
		if n.Done < len(n.Steps) { // unless its later waves come
			n.Outcome = Stopped
		} else {
			n.hangUp()
		}
		if until[n] == len(n.due) {
			r.fleet.Gate.NoteHeld(n.Name, decl.Images(n.rendered.Resources))
		}
		return nil
	})
}

func outcomeOf(err error) Outcome {
	if _, unanswered := errors.AsType[protocol.UnansweredError](err); unanswered {
		return CutOff
	} else if err != nil {
		return Stopped
	}
	return Applied
}

func (r *Rollout) reportEvents(n *Node) func(protocol.Event) {
	before := 0
	if n.due[0].Last {
		before = len(n.mainSteps())
	}
	return func(event protocol.Event) {
		n.Done = before + event.Done
		if event.Note != "" {
			r.fleet.Progress.Note(fmt.Sprintf("%s: %s", n.Name, event.Note))
		}
		if event.Warning != "" {
			r.fleet.Progress.Warn(fmt.Sprintf("%s: %s", n.Name, event.Warning))
		}
	}
}
