package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/project/state"
)

// Pace is how an apply goes through the nodes.
type Pace struct {
	// Batch is how many change at once.
	Batch int
	// Stop leaves the nodes as they are after a failure, rather than revert them.
	Stop bool
}

// DefaultBatch is the Pace's, unless the user gives another.
const DefaultBatch = fleet.ParallelNodes

// Apply runs the planned steps, as a release if there are any. Once a node fails, no further node is
// started, nothing is withdrawn, and the nodes that were changed go back.
func (r *Rollout) Apply(ctx context.Context, pace Pace) error {
	r.pace = pace
	for _, n := range r.Nodes {
		if n.Outcome, n.due = Unchanged, n.mainSteps(); n.takesPart() {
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
	if err := r.prepare(ctx); err != nil {
		return fmt.Errorf("%w\nno resource was changed on any node", err)
	}
	committed := r.next
	err := r.runWaves(ctx, r.busy())
	if err == nil {
		err = r.withdraw(ctx)
	}
	if err != nil {
		return r.fail(ctx, err, committed)
	}
	return r.succeed(ctx)
}

// prepare does all that can be done before any resource changes. The locks come first, so that
// the loser of a race has minted nothing.
func (r *Rollout) prepare(ctx context.Context) error {
	if err := eachNode(r.only(func(n *Node) bool { return n.held }), func(n *Node) error { return r.lock(ctx, n) }); err != nil {
		return err
	}
	err := r.commit(ctx)
	if err == nil {
		err = r.stage(ctx, r.busy())
	}
	if err != nil && r.Release != nil {
		return errors.Join(err, r.abandonRelease())
	}
	return err
}

func (r *Rollout) only(keep func(*Node) bool) []*Node {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return !keep(n) })
}

// busy returns the nodes with work before the last wave.
func (r *Rollout) busy() []*Node {
	return r.only(func(n *Node) bool { return len(n.due) > 0 || n.needsConfirming() })
}

// withdraw is the last wave: now that consumers have stopped, their providers drop them.
func (r *Rollout) withdraw(ctx context.Context) error {
	stopped, matters := r.next.Stopped(r.stopping())
	if !matters {
		r.next = stopped
		return nil
	}
	if err := r.save(stopped); err != nil {
		return err
	}
	if err := r.planLastWave(ctx); err != nil {
		return err
	}
	last := r.only(func(n *Node) bool { return len(n.due) > 0 })
	if err := r.stage(ctx, last); err != nil {
		return err
	}
	return r.runWaves(ctx, last)
}

// planLastWave looks at its nodes again, since the waves before it have changed them.
func (r *Rollout) planLastWave(ctx context.Context) error {
	_, rendered, err := r.render(r.next)
	if err != nil {
		return err
	}
	for i, n := range r.Nodes {
		n.rendered, n.due, n.ran = rendered[i], nil, 0
	}
	return eachNode(r.only((*Node).hasLastSteps), func(n *Node) error {
		defer n.rest()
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

func (r *Rollout) succeed(ctx context.Context) error {
	done := r.next.Withdrawn(r.targets())
	for _, n := range r.Nodes {
		done.Edit(n.Name, func(node *state.Node) { node.Applied = n.rendered.Outline() })
	}
	if err := r.endRelease(done, state.Applied); err != nil {
		return err
	}
	r.handOutCopies(ctx, r.Nodes, true)
	return nil
}
