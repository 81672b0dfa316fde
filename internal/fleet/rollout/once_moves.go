package rollout

import (
	"slices"

	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// followData gives a step what is known of it under another scope, if that is of the same data.
func (p *planner) followData(history onceHistory, n *node, id string, once resource.Once) {
	former := p.plan.draft.nodes[n.name].Once[id].FormerScopes
	passedBeforeRename := slices.ContainsFunc(n.applied, func(a plan.Applied) bool {
		return passedAtVersion(a, once) && slices.Contains(former, a.Resource.Once().Scope)
	})
	if passedBeforeRename || p.passedOnMovedData(place{n.name, id}, once) {
		history.add(resource.OnceRecord{Once: once, Outcome: resource.OncePassed})
	}
	for _, record := range n.hello().Once {
		if slices.Contains(former, record.Scope) && history.latest[once.Scope].Attempt == 0 {
			record.Scope = once.Scope
			history.add(record)
		}
	}
}

// passedOnMovedData reports whether a step's scope is new only because its data moves, and this version has passed on that data.
func (p *planner) passedOnMovedData(step place, once resource.Once) bool {
	module, name := resource.SplitID(step.id)
	at := spec.Instance{Node: step.node, Module: spec.Name(module)}
	moveTo := func(to spec.Instance) int {
		return slices.IndexFunc(p.plan.Moves, func(move DataMove) bool { return move.To == to })
	}
	providers := p.plan.draft.nodes[step.node].Once[step.id].Providers
	changesProvider := slices.ContainsFunc(p.plan.Bindings, func(change render.Change) bool {
		return change.Action == render.Bind && change.Consumer == at && slices.Contains(providers, change.Provider) && moveTo(change.Provider) < 0
	})
	before := at
	if own := moveTo(at); own >= 0 {
		before = p.plan.Moves[own].From
	} else if changesProvider || !slices.ContainsFunc(providers, func(provider spec.Instance) bool { return moveTo(provider) >= 0 }) {
		return false
	}
	hasPassed := func(a plan.Applied) bool {
		return passedAtVersion(a, once) && a.Resource.ID == string(before.Module)+"."+name
	}
	return slices.ContainsFunc(p.nodes, func(n *node) bool { return n.name == before.Node && slices.ContainsFunc(n.applied, hasPassed) })
}

// passedAtVersion reports whether a resource is a `once` step that has passed, at another's version.
func passedAtVersion(a plan.Applied, once resource.Once) bool {
	had := a.Resource.Once()
	return had != nil && had.Version == once.Version && !a.Pending
}
