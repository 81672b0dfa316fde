package cli

import (
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// rolloutUpdate is how a step replaces a running container.
type rolloutUpdate struct {
	Order      resource.UpdateOrder `json:"order"`
	Interrupts bool                 `json:"interrupts"`
	Reason     resource.StopReason  `json:"reason,omitempty"`
	Why        string               `json:"why,omitempty"`
	Remedy     string               `json:"remedy,omitempty"`
}

func updateReport(r *plan.Replacement) *rolloutUpdate {
	if r == nil {
		return nil
	}
	return &rolloutUpdate{Order: r.Order, Interrupts: r.Interrupts, Reason: r.Reason, Why: r.Why(), Remedy: r.Remedy()}
}

// replacementLines go under a step.
func replacementLines(r *plan.Replacement) []string {
	switch {
	case r == nil:
		return nil
	case r.Interrupts:
		return []string{"interrupts service: the old container stops first, because " + r.Why(), r.Remedy()}
	case r.StartsFirst():
		return []string{"no interruption: the new container starts first"}
	default:
		return []string{"no interruption: its replicas are replaced in turn"}
	}
}

// interruptionsText gathers what a long plan would hide.
func interruptionsText(p rollout.Plan) string {
	var ids []string
	for _, node := range p.Nodes {
		for _, step := range node.Steps {
			if step.Replacement != nil && step.Replacement.Interrupts {
				ids = append(ids, step.ID)
			}
		}
	}
	if len(ids) == 0 {
		return ""
	}
	slices.Sort(ids)
	return "This interrupts " + text.Some(slices.Compact(ids)) + ".\n"
}
