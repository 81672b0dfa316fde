package project

import (
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// RenameNode has the state follow a rename that outfit.yaml has already.
func (p *Project) RenameNode(from, to spec.Name) error {
	_, keepsOld := p.Spec.Nodes[from]
	_, hasNew := p.Spec.Nodes[to]
	if keepsOld || !hasNew {
		return fault.WithHint(fault.Invalid.Errorf("%s must have the node %q, and no longer %q", File, to, from),
			"rename it there first, also under `providers`")
	}
	_, knowsOld := p.State.Nodes[from]
	if _, knowsNew := p.State.Nodes[to]; knowsOld && knowsNew {
		return fault.WithHint(fault.Refused.Errorf("%s has both %s and %s, each with its own keys and secrets", state.Folder, from, to),
			"choose a name that no node has had")
	}
	if !knowsOld && !p.State.IsProvider(from) {
		return fault.Invalid.Errorf("%s has no node %q", state.Folder, from)
	}
	return p.WriteState(p.State.WithNodeRenamed(from, to))
}
