package rollout

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
)

// StartEmptying returns the rollout that takes every module off some nodes that have left the project.
func StartEmptying(ctx context.Context, f *fleet.Fleet, names []string) (*Rollout, error) {
	if err := f.Project.Readmit(names); err != nil {
		return nil, err
	}
	r, err := Start(ctx, f, names, ToApply)
	if err != nil {
		return nil, err
	}
	r.emptying = true
	return r, nil
}

// findDeleted leaves out a machine that this rollout reaches under a new name.
func (p *planner) findDeleted() []project.DeletedNode {
	return filter(p.fleet.Project.DeletedNodes(), func(deleted project.DeletedNode) bool {
		keys := p.inputs.State.Nodes[deleted.Name].Keys
		return !slices.ContainsFunc(p.nodes, func(n *node) bool { return n.hello().Keys.Equal(keys) })
	})
}

// recordEmptied is for nodes that had no resource left to remove, so that no release records it.
func (a *applier) recordEmptied(next state.State) {
	for _, n := range a.runs {
		none := next.KeepNoModules()
		next.Edit(n.name, func(node *state.Node) {
			if last := len(node.History) - 1; last >= 0 {
				node.History[last].Setup = none
				node.History[last].Partial = false
			}
		})
	}
	next.Sweep()
}
