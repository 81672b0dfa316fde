package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/protocol"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/state"
	"github.com/outfit/outfit/internal/wire"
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
	stopped, matters := r.next.Stopped(r.stopping())
	if matters {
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
	done := stopped.Withdrawn(r.targets())
	for _, n := range r.Nodes {
		done.Edit(n.Name, func(node *state.Node) { node.Applied = n.rendered.Outline() })
	}
	return r.save(done)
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
	retiring := r.retiring()
	for _, n := range r.busy() {
		for i, wave := range r.wavesOf(n) {
			if retiring[n.Name] {
				wave = math.MaxInt
			}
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

// retiring returns the nodes that go after all others: they lose a provider whose consumers are
// moving away, and no other node needs them first.
func (r *Rollout) retiring() map[spec.Name]bool {
	retiring, placement := map[spec.Name]bool{}, r.fleet.Project.Placement
	for _, change := range r.Bindings {
		if from := change.Provider; change.Action == render.Withdraw && from.Node != change.Consumer.Node && !r.inputs.Project.Nodes[from.Node].Hub {
			retiring[from.Node] = retiring[from.Node] || !slices.ContainsFunc(placement.Nodes[from.Node], func(placed *wire.Placed) bool { return placed.Instance == from })
		}
	}
	for _, modules := range placement.Nodes {
		for _, placed := range modules {
			for _, b := range placed.Bindings {
				retiring[b.Provider.Node] = retiring[b.Provider.Node] && b.Provider.Node == placed.Node
			}
		}
	}
	return retiring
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
