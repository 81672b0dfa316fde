package rollout

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/project/state"
)

// openRelease settles what earlier releases left open, and adds this one if any node takes part.
func (a *applier) openRelease(ctx context.Context, next state.State) *state.Release {
	for _, n := range a.runs {
		next.Settle(n.name, n.planned.Previous)
	}
	next.Conclude()
	a.noteOnceIntents(next)
	takingPart := filter(a.runs, func(n *nodeRun) bool { return n.planned.takesPart() })
	if len(takingPart) == 0 {
		return nil
	}
	release := next.NextRelease(a.id, a.fleet.Vault.Now())
	release.Restores = a.plan.Restores
	release.Provenance = a.fleet.Project.Provenance(ctx)
	if a.rollback == nil {
		release.Project = a.projectFingerprint()
		release.Behind = a.plan.Behind
	}
	for _, n := range takingPart {
		entry := a.entryFor(n, release, next)
		entry.Pending = true
		before := next.Nodes[n.name].Latest().Setup
		entry.Work = workOf(n, before == entry.Setup)
		describe(&release, n, next.Setups[before], next.Setups[entry.Setup])
		next.Edit(n.name, func(node *state.Node) { node.History = append(node.History, entry) })
		next.NoteGiven(n.name)
	}
	a.keepTags(&release, next)
	next.Releases[release.ID] = release
	return &release
}

// entryFor returns a node's part in a release, and files its setup in the state.
func (a *applier) entryFor(n *nodeRun, release state.Release, into state.State) state.NodeRelease {
	entry := state.NodeRelease{Release: release.ID, Number: release.Number, Setup: a.keepSetup(n, into), Ports: into.Nodes[n.name].Ports}
	if a.rollback != nil {
		entry.Restores = a.rollback.entries[n.name].Release
	}
	// A machine that replaces a forgotten one takes over its modules, so no rollback should empty it.
	entry.Joined = len(into.Nodes[n.name].History) == 0 && len(n.applied) == 0 && !a.inputs.State.Nodes[n.name].Forgotten
	return entry
}

// keepSetup files what a node was rendered from in the state, and returns its hash.
func (a *applier) keepSetup(n *nodeRun, into state.State) string {
	if a.emptying || a.rollback != nil && slices.Contains(a.rollback.Emptied, n.name) {
		return into.KeepNoModules()
	}
	if a.rollback == nil {
		return a.plan.draft.wiring.Keep(n.name, n.declared, into, n.sealer(into))
	}
	// Concluding earlier releases may have dropped the setup that a rollback returns to.
	hash := a.rollback.entries[n.name].Setup
	into.Setups[hash] = a.inputs.State.Setups[hash]
	for _, module := range into.Setups[hash].Modules {
		into.Modules[module] = a.inputs.State.Modules[module]
	}
	return hash
}

// abandonRelease takes a release that no node has begun out of the history.
func (a *applier) abandonRelease() error {
	next := a.next.Clone()
	for _, name := range a.release.Nodes {
		next.Edit(name, func(node *state.Node) { node.History = node.History[:len(node.History)-1] })
	}
	delete(next.Releases, a.id)
	a.copyOnceRecords(next)
	next.Sweep()
	a.release = nil
	return a.save(next)
}

// endRelease saves what became of each node, in a state that Clone returned.
func (a *applier) endRelease(next state.State, outcome state.Outcome) error {
	if a.release == nil {
		if a.emptying {
			a.recordEmptied(next)
		}
		return a.save(next)
	}
	for _, n := range a.runs {
		switch {
		case outcome == state.Applied && !n.phase.touched():
			a.recordUntouched(n, next)
		case n.phase.outcome() != CutOff && slices.Contains(a.release.Nodes, n.name):
			next.Settle(n.name, n.hello().Release)
		}
	}
	a.copyOnceRecords(next)
	a.release.Outcome = outcome
	next.Releases[a.id] = *a.release
	next.Conclude()
	if next.Releases[a.id].Outcome == state.Reverted {
		a.release.Outcome = state.Reverted
		a.restoreAssignments(next)
	}
	return a.save(next)
}

// recordUntouched keeps a setup that changed none of the node's resources, since it may have changed what the node tells others.
func (a *applier) recordUntouched(n *nodeRun, next state.State) {
	next.Edit(n.name, func(node *state.Node) {
		node.History = slices.DeleteFunc(node.History, func(entry state.NodeRelease) bool { return entry.Release == a.id })
	})
	entry := a.entryFor(n, *a.release, next)
	entry.Silent = true
	goesBack := a.rollback != nil && entry.Restores != next.Current(n.name).Release
	if goesBack || next.Nodes[n.name].Latest().Setup != entry.Setup {
		next.Edit(n.name, func(node *state.Node) { node.History = append(node.History, entry) })
	}
}

// restoreAssignments gives the nodes the ports and the address that they are back at.
func (a *applier) restoreAssignments(next state.State) {
	for _, n := range a.runs {
		before := a.inputs.State.Nodes[n.name]
		next.Edit(n.name, func(node *state.Node) {
			node.Ports = before.Ports
			node.Guards = before.Guards
			if before.Overlay.IsValid() {
				node.Overlay = before.Overlay
			}
		})
	}
}
