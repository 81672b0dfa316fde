package upgrade

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/text"
)

// parallelChecks is how many nodes download at once.
const parallelChecks = 10

func (r *rollout) nodesWhere(holds func(Node) bool) (nodes []*Node) {
	for i := range r.next {
		if holds(r.next[i]) {
			nodes = append(nodes, &r.next[i])
		}
	}
	return nodes
}

func namesOf(nodes []*Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

func (r *rollout) hold(why Hold, message string) {
	r.Report.Hold = why
	r.Report.Message = message
}

// findHold applies the version rule again, since a NodeVersion can be written by hand.
func (r *rollout) findHold() {
	failed := r.nodesWhere(func(n Node) bool { return n.Mark.Phase == Failed })
	waiting := r.nodesWhere(func(n Node) bool { return r.Target.Needs(n) && !n.Mark.IsOut() })
	var objections []string
	to := r.Target.Kubernetes
	newest := r.newestServer()
	controlPlaneDue := r.nodesWhere(func(n Node) bool { return n.ControlPlane && r.Target.NeedsKubernetes(n) })
	switch {
	case Compare(newest, to) > 0 && Compare(newest, r.Target.ForcedFrom) > 0 && len(controlPlaneDue) > 0:
		objections = []string{fmt.Sprintf("the control plane is at %s, and kubeadm would take it back to %s",
			Text(newest), Text(to))}
	case r.Target.ForcedFrom.IsZero() && len(r.nodesWhere(r.Target.NeedsKubernetes)) > 0 && Compare(to, r.ControlPlane) > 0:
		objections, _ = versionRule(r.ControlPlane, to)
	}
	switch {
	case len(failed) > 0:
		r.hold(NodeFailed, fmt.Sprintf("the node %s failed: %s", failed[0].Name, failed[0].Mark.Reason))
	case r.Unusable != "" && len(r.nodesWhere(r.Target.Needs)) > 0:
		r.hold(Blocked, r.Unusable)
	case len(waiting) == 0:
	case r.Target.Paused:
		r.hold(Paused, "the rollout is paused")
	case len(objections) > 0:
		r.hold(Blocked, objections[0])
	}
}

// startChecks reports whether every node that needs anything has shown that it can get it.
func (r *rollout) startChecks() (allChecked bool) {
	checking := len(r.nodesWhere(func(n Node) bool { return n.Mark.Phase == Checking }))
	var down []string
	for _, n := range r.nodesWhere(func(n Node) bool { return n.Mark.Phase == "" && r.Target.Needs(n) }) {
		if !n.Ready {
			down = append(down, n.Name)
			continue
		}
		checking++
		if checking <= parallelChecks {
			r.enter(n, Checking)
		}
	}
	if len(down) > 0 && checking == 0 && len(r.nodesWhere(func(n Node) bool { return n.Mark.IsOut() })) == 0 {
		r.hold(Blocked, fmt.Sprintf("no further node is started until %s is Ready, or is deleted", text.Some(down)))
	}
	return checking+len(down) == 0
}

func (r *rollout) startDrains() {
	out := r.nodesWhere(func(n Node) bool { return n.Mark.IsOut() })
	due := r.nodesWhere(func(n Node) bool { return n.Mark.Phase == Checked })
	// Among equals, nodes that a failure left cordoned go first.
	slices.SortStableFunc(due, func(a, b *Node) int {
		return cmp.Or(trueFirst(a.ControlPlane, b.ControlPlane), trueFirst(a.Mark.Cordoned, b.Mark.Cordoned))
	})
	room := max(r.Target.Budget, 1) - len(out)
	if len(due) > 0 && due[0].ControlPlane || slices.ContainsFunc(out, func(n *Node) bool { return n.ControlPlane }) {
		room = 1 - len(out)
	}
	for _, n := range due[:min(max(room, 0), len(due))] {
		down := r.nodesWhere(func(other Node) bool {
			return other.ControlPlane && (!other.Ready || other.Ailing != "") && other.Name != n.Name
		})
		switch {
		case r.Obstacle != "":
			r.hold(Blocked, r.Obstacle)
		case n.ControlPlane && len(down) > 0:
			r.awaited = fmt.Sprintf("%s waits for %s to be Ready, with every control-plane pod", n.Name, text.Some(namesOf(down)))
		case !n.ControlPlane && r.Target.NeedsKubernetes(*n) && Compare(r.ControlPlane, r.Target.Kubernetes) < 0:
			r.awaited = fmt.Sprintf("no kubelet goes ahead of the control plane, which is at %s", Text(r.ControlPlane))
		default:
			r.enter(n, Draining)
			n.Mark.Cordoned = n.Mark.Cordoned || !n.Cordoned
			n.Cordoned = true
			r.Cordons = true
		}
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
