package rollout

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/seal"
)

func outlineOf(declared render.Rendered) state.Outline {
	if len(declared.WhyPrivate) == 0 {
		return state.Outline{Public: declared.Outline()}
	}
	return state.Outline{Public: render.Rendered{Declaration: declared.Shown()}.Outline(), Whole: declared.Outline()}
}

// keyHolder returns the target that is to open the outlines' key, or nil if none has it or nothing needs it.
func (r *Rollout) keyHolder() *node {
	first := slices.IndexFunc(r.nodes, func(n *node) bool { return r.inputs.State.Nodes[n.name].OutlineKey.Sealed != "" })
	if first < 0 || r.outlineKey != nil || r.purpose != ToApply && len(r.otherNodes()) == 0 {
		return nil
	}
	return r.nodes[first]
}

// openOutlineKey leaves the key unknown if the node can't open it. The apply then makes another.
func (r *Rollout) openOutlineKey(ctx context.Context, holder *node) error {
	opened, err := holder.client.OpenFiles(ctx, []string{r.inputs.State.Nodes[holder.name].OutlineKey.Sealed})
	if err == nil && len(opened) == 1 && len(opened[0]) > 0 {
		r.outlineKey = opened[0]
	}
	return err
}

// recordOutlines notes what the targets were given, in a state that Clone returned.
func (a *applier) recordOutlines(next state.State) {
	if a.outlineKey == nil && slices.ContainsFunc(a.runs, func(n *nodeRun) bool { return len(n.declared.WhyPrivate) > 0 }) {
		a.outlineKey = state.OutlineKey(rand.Text())
	}
	for _, n := range a.runs {
		next.Edit(n.name, func(node *state.Node) { node.Applied = outlineOf(n.declared).Stored(a.outlineKey) })
	}
	if a.outlineKey == nil {
		return
	}
	// Every node gets the key, since an apply of any one compares all the others. One that isn't a target keeps another that it has.
	id := a.outlineKey.ID()
	for _, name := range a.fleet.Project.NodeNames() {
		node := next.Nodes[name]
		if node.Enrolled() && node.OutlineKey.Of != id && (node.OutlineKey.Of == "" || a.isTarget(name)) {
			a.giveOutlineKey(next, name)
		}
	}
}

func (a *applier) giveOutlineKey(next state.State, name spec.Name) {
	sealed, err := seal.Files(a.outlineKey, next.Nodes[name].Keys.Age)
	if err == nil { // only a damaged key fails, and sealing the node's secrets reports that
		next.Edit(name, func(node *state.Node) { node.OutlineKey = state.Copy{Of: a.outlineKey.ID(), Sealed: sealed} })
	}
}
