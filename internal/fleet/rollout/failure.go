package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

// fail brings every node that the release has touched to rest, and says where that left the fleet.
// committed is the state from before the last wave.
func (r *Rollout) fail(ctx context.Context, cause error, committed state.State) error {
	touched := r.only(func(n *Node) bool { return n.touched })
	for _, n := range touched {
		if isUnanswered(n.failure) || ctx.Err() != nil && n.Outcome != Applied {
			n.Outcome = CutOff
			n.hangUp()
		}
	}
	if ctx.Err() != nil { // the state has the release as unfinished, and the next command takes it from there
		return cause
	}
	why := r.reasonToStop()
	if why != "" {
		touched = r.stop(ctx, touched)
	} else {
		r.next = committed
	}
	r.revert(ctx, touched)
	if ctx.Err() != nil {
		return cause
	}
	if err := r.endRelease(r.next.Clone(), state.Stopped); err != nil {
		return errors.Join(cause, err)
	}
	r.warnOfOldSecrets()
	r.handOutCopies(ctx, r.only(func(n *Node) bool { return n.touched && n.Outcome != CutOff }), false)
	return fault.WithHint(cause, r.wayOn(why))
}

// warnOfOldSecrets is for one that was replaced because it leaked.
func (r *Rollout) warnOfOldSecrets() {
	for _, n := range r.Nodes {
		var ids []string
		for _, step := range n.Steps {
			if step.Rotates && n.Outcome != Applied {
				ids = append(ids, step.ID)
			}
		}
		if len(ids) > 0 {
			r.fleet.Progress.Warn(fmt.Sprintf("%s: the secret that was to be replaced in %s stays valid until an apply succeeds", n.Name, text.Some(ids)))
		}
	}
}

func isUnanswered(err error) bool {
	_, is := errors.AsType[protocol.UnansweredError](err)
	return is
}

// reasonToStop returns why nothing is to be reverted, or "".
func (r *Rollout) reasonToStop() string {
	for _, n := range r.Nodes {
		if module := (resource.Resource{ID: n.FailedAt}).Module(); n.rendered.Modules[module].Irreversible {
			return fmt.Sprintf("the module %s says `revert: false`", module)
		} else if errors.Is(n.failure, errEngineOnly) {
			return "the engine may need what was changed"
		}
	}
	if r.pace.Stop {
		return "of --on-failure stop"
	}
	return ""
}

func (r *Rollout) wayOn(whyStopped string) string {
	const choices = "fix the cause and apply again, or run `outfit rollback`"
	switch {
	case r.Release != nil && r.Release.Outcome == state.Reverted:
		return "every node is back at its last release; fix the cause and apply again"
	case whyStopped != "":
		return fmt.Sprintf("the nodes were left as they are, because %s; %s", whyStopped, choices)
	default:
		return "not all of it could be taken back; see `outfit status`, then " + choices
	}
}

// stop confirms nodes as they are. It returns those that take no new connection, which can't be left so.
func (r *Rollout) stop(ctx context.Context, nodes []*Node) []*Node {
	nodes = slices.DeleteFunc(nodes, func(n *Node) bool { return n.Outcome == Applied })
	_ = eachNode(nodes, func(n *Node) error { // a failure shows in the outcome
		if _, lockedOut := errors.AsType[unconfirmedError](n.failure); !lockedOut && r.confirm(ctx, n, resource.Stopped) == nil {
			n.Outcome = Stopped
		} else {
			n.Outcome = CutOff
		}
		return nil
	})
	return slices.DeleteFunc(nodes, func(n *Node) bool { return n.Outcome == Stopped })
}

// revert goes in the waves that the release did, so that a consumer finds its provider as it was.
func (r *Rollout) revert(ctx context.Context, nodes []*Node) {
	if len(nodes) > 0 {
		r.fleet.Progress.Note(fmt.Sprintf("release %d failed; reverting", r.Release.Number))
	}
	waves, last := map[int][]*Node{}, map[*Node]int{}
	// Those that failed go first in their wave.
	for _, failed := range []bool{true, false} {
		for _, n := range nodes {
			if failed != (n.failure != nil) {
				continue
			}
			for _, wave := range r.wavesBegun(n) {
				waves[wave], last[n] = append(waves[wave], n), wave
			}
			n.reverting = true
		}
	}
	for _, wave := range slices.Sorted(maps.Keys(waves)) {
		_ = inBatches(waves[wave], r.pace.Batch, func(n *Node) error { // a failure shows in the outcome
			var later []string
			for _, placed := range r.fleet.Project.Placement.Nodes[n.Name] {
				if placed.Wave > wave && wave < last[n] {
					later = append(later, string(placed.Module))
				}
			}
			if n.reverting {
				r.revertNode(ctx, n, later)
			}
			return nil
		})
	}
}

func (r *Rollout) wavesBegun(n *Node) []int {
	if len(n.Steps) == 0 {
		return []int{0}
	}
	return slices.Compact(r.wavesOf(n, n.Steps)[:min(n.Done+1, len(n.Steps))])
}

func (r *Rollout) revertNode(ctx context.Context, n *Node, later []string) {
	request := protocol.Revert{Release: r.id, Previous: n.previous.ID, Later: later}
	ask := func() (*resource.Reversion, error) {
		if err := r.reach(ctx, n); err != nil {
			return nil, err
		}
		return n.client.Revert(ctx, request, r.teller(n))
	}
	wasOpen := n.client != nil
	reversion, err := ask()
	if wasOpen && isUnanswered(err) {
		n.hangUp()
		reversion, err = ask()
	}
	switch n.locked, n.reverting = err == nil, err == nil && reversion == nil; {
	case err != nil:
		n.Outcome = CutOff
		n.hangUp()
		if _, lockedOut := errors.AsType[unconfirmedError](n.failure); !lockedOut { // whose own error says as much
			r.fleet.Progress.Warn(fmt.Sprintf("%s: it can't be told to revert: %v", n.Name, err))
		}
	case reversion == nil:
		n.Outcome = CutOff // until its later wave
		// Its old connection may be the only way in.
		n.held = n.held || n.failure != nil
	case reversion.Whole():
		n.Outcome, n.Reverted = Reverted, reversion
	default:
		n.Outcome, n.Reverted = Stopped, reversion
	}
	n.rest()
}

// HasTimer reports whether the node reverts by itself a release that it hasn't confirmed.
func (n *Node) HasTimer() bool { return n.hello().NoTimer == "" }

// Previous is the release that the node had before.
func (n *Node) Previous() resource.Release { return n.previous }
