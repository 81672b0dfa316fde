package upgrade

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
)

// NodeState is how far a node is in an upgrade.
type NodeState string

// The states.
const (
	UpToDate   NodeState = "up-to-date"
	Outdated   NodeState = "outdated"
	InProgress NodeState = "upgrading"
	HasFailed  NodeState = "failed"
)

// StateOf returns a node's state.
func (t Target) StateOf(n Node) NodeState {
	switch {
	case n.Mark.Phase == Failed:
		return HasFailed
	case n.Mark.IsOut():
		return InProgress
	case t.Needs(n):
		return Outdated
	default:
		return UpToDate
	}
}

func (r *rollout) report() {
	report := &r.Report
	lists := map[NodeState]*[]string{
		UpToDate:   &report.UpToDate,
		Outdated:   &report.Outdated,
		InProgress: &report.Upgrading,
		HasFailed:  &report.Failed,
	}
	var doing, checking, ahead []string
	for _, n := range r.next {
		list := lists[r.Target.StateOf(n)]
		*list = append(*list, n.Name)
		report.Kubernetes = report.Kubernetes || r.Target.NeedsKubernetes(n) || n.Mark.Kubernetes != ""
		switch hindrance := r.Jobs[n.Mark.Job].Hindrance; {
		case hindrance != "":
			doing = append(doing, n.Name+" waits: "+hindrance)
		case n.Mark.Phase == Checking:
			checking = append(checking, n.Name)
		case n.Mark.Phase == Draining:
			doing = append(doing, strings.TrimSuffix(fmt.Sprintf("draining %s: %s", n.Name, r.Staying[n.Name]), ": "))
		case n.Mark.Phase == Upgrading:
			doing = append(doing, "upgrading "+n.Name)
		case n.Mark.Phase == Returning:
			doing = append(doing, "waiting for "+cmp.Or(n.Ailing, n.Name)+" to be Ready")
		case r.Target.Components != "" && Compare(n.Kubelet, r.Target.Kubernetes) > 0 && !r.Target.NeedsKubernetes(n):
			ahead = append(ahead, n.Name)
		}
	}
	if len(checking) > 0 {
		doing = append(doing, "checking that everything can be had on "+text.Some(checking))
	}
	if r.awaited != "" {
		doing = append(doing, r.awaited)
	}
	settled := "every node is up to date"
	if len(ahead) > 0 {
		settled = fmt.Sprintf("no node is behind; the kubelet on %s is ahead of %s, and is left alone",
			text.Some(ahead), Text(r.Target.Kubernetes))
	}
	report.Message = cmp.Or(report.Message, text.Some(doing), settled)
}
