package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/protocol"
)

// Apply runs the planned steps. Once a node fails, no further node is started.
func (r *Rollout) Apply(ctx context.Context) error {
	for _, n := range r.Nodes {
		if n.Outcome = Unchanged; len(n.Steps) > 0 {
			n.Outcome = Skipped
		}
	}
	changing := r.changing()
	if len(changing) == 0 {
		return nil
	}
	// The user may have looked at the plan for a long time.
	if err := r.fleet.Gate.Promote(ctx, r.Images); err != nil {
		return err
	}
	if err := r.admit(ctx); err != nil {
		return err
	}
	if err := r.stage(ctx, changing); err != nil {
		return fmt.Errorf("%w\nno resource was changed on any node", err)
	}
	for _, wave := range r.inWaves(changing) {
		if err := r.applyWave(ctx, wave); err != nil {
			return err
		}
	}
	return nil
}

// inWaves puts providers' nodes before those of their consumers.
func (r *Rollout) inWaves(nodes []*Node) [][]*Node {
	numbers := r.fleet.Project.Placement.Waves()
	var waves [][]*Node
	for _, n := range nodes {
		for len(waves) <= numbers[n.Name] {
			waves = append(waves, nil)
		}
		waves[numbers[n.Name]] = append(waves[numbers[n.Name]], n)
	}
	return waves
}

func (r *Rollout) applyWave(ctx context.Context, wave []*Node) error {
	var failed atomic.Bool
	return eachNode(wave, func(n *Node) error {
		defer n.client.Close()
		if failed.Load() {
			return nil
		}
		err := n.client.Apply(ctx, r.reportEvents(n))
		if n.Outcome = outcomeOf(err); err != nil {
			failed.Store(true)
			return err
		}
		r.fleet.Gate.NoteHeld(n.Name, decl.Images(n.rendered.Resources))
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
	return func(event protocol.Event) {
		n.Done = event.Done
		if event.Note != "" {
			r.fleet.Progress.Note(fmt.Sprintf("%s: %s", n.Name, event.Note))
		}
		if event.Warning != "" {
			r.fleet.Progress.Warn(fmt.Sprintf("%s: %s", n.Name, event.Warning))
		}
	}
}
