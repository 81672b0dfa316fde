package rollout

import (
	"context"
	"errors"
	"fmt"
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

// runWaves puts each module after its providers, on whichever nodes they are.
func (r *Rollout) runWaves(ctx context.Context, nodes []*Node) error {
	// waves[w][n] is how many of n's steps are done after wave w.
	waves, retiring := map[int]map[*Node]int{0: {}}, r.retiring()
	for _, n := range nodes {
		if len(n.due) == 0 { // it only has an earlier release to settle
			waves[0][n] = 0
		}
		for i, wave := range r.wavesOf(n, n.due) {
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
		if err := r.runWave(ctx, waves[wave]); err != nil {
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
			retiring[from.Node] = retiring[from.Node] || !slices.ContainsFunc(placement.Nodes[from.Node], func(placed *wiring.Placed) bool { return placed.Instance == from })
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
func (r *Rollout) wavesOf(n *Node, steps []plan.Step) []int {
	ofModule, waves, wave := map[string]int{}, make([]int, len(steps)), 0
	for _, placed := range slices.Backward(r.fleet.Project.Placement.Nodes[n.Name]) {
		ofModule[string(placed.Module)], wave = placed.Wave, placed.Wave
	}
	first := slices.IndexFunc(steps, func(step plan.Step) bool { return step.Action != plan.Remove })
	for i := range steps {
		if first >= 0 {
			wave = max(wave, ofModule[steps[max(i, first)].Module()])
		}
		waves[i] = wave
	}
	return waves
}

func (r *Rollout) runWave(ctx context.Context, until map[*Node]int) error {
	var failed atomic.Bool
	return inBatches(r.only(func(n *Node) bool {
		_, takesPart := until[n]
		return takesPart
	}), r.pace.Batch, func(n *Node) error {
		if failed.Load() {
			return nil
		}
		if n.failure = r.visit(ctx, n, until[n]); n.failure != nil {
			failed.Store(true)
		}
		return n.failure
	})
}

// visit runs a node's due steps until that many are done, and confirms them.
func (r *Rollout) visit(ctx context.Context, n *Node, until int) error {
	if !n.begun {
		if err := r.begin(ctx, n); err != nil {
			return err
		}
	}
	before, bar := n.Done-(n.ran-n.begunAt), r.fleet.Progress.Steps(string(n.Name), len(n.Steps))
	n.touched, n.Outcome = true, Stopped
	err := n.client.Apply(ctx, until-n.begunAt, func(event protocol.Event) {
		n.Done, n.ran = before+event.Done, n.begunAt+event.Done
		bar.Reach(n.Done, event.Starting)
		r.tell(n, event)
	})
	if bar.Done(); err != nil {
		if n.ran < until {
			n.FailedAt = n.due[n.ran].ID
		}
		return err
	}
	stage := resource.Applied
	if until < len(n.due) {
		stage = resource.Paused
	} else if n.partial {
		return errEngineOnly
	}
	if err := r.confirm(ctx, n, stage); err != nil {
		return err
	}
	if n.Done == len(n.Steps) {
		n.Outcome = Applied
	}
	return nil
}

func (r *Rollout) tell(n *Node, event protocol.Event) {
	if event.Note != "" {
		r.fleet.Progress.Note(fmt.Sprintf("%s: %s", n.Name, event.Note))
	}
	if event.Warning != "" {
		r.fleet.Progress.Warn(fmt.Sprintf("%s: %s", n.Name, event.Warning))
	}
}

func (r *Rollout) teller(n *Node) func(protocol.Event) {
	return func(event protocol.Event) { r.tell(n, event) }
}
