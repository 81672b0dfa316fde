package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// describe adds what a release does to a node, which goes from one setup to another, to the release's record.
func describe(release *state.Release, n *nodeRun, before, after state.RenderInputs) {
	release.Nodes = append(release.Nodes, n.name)
	for _, step := range n.planned.Steps {
		module := step.Module()
		if module == resource.OwnModule {
			continue
		}
		from := before.Instances[spec.Name(module)].Version
		release.Modules = withSorted(release.Modules, moduleChange(module, from, n.declared.Modules[module].Version), cmp.Compare)
		if replacesSecret(step, n.declared.Declaration) {
			release.Secrets = withSorted(release.Secrets, module, cmp.Compare)
		}
	}
	had := map[string]digest.Digest{}
	for _, image := range before.Images() {
		had[image.Name] = image.Digest
	}
	byText := func(a, b state.ImageChange) int { return cmp.Compare(a.String(), b.String()) }
	for _, image := range after.Images() {
		if had[image.Name] != image.Digest {
			release.Images = withSorted(release.Images, state.ImageChange{Name: image.Name, From: had[image.Name], To: image.Digest}, byText)
		}
	}
}

// withSorted adds an item to a sorted list that lacks it.
func withSorted[T any](items []T, item T, compare func(a, b T) int) []T {
	at, found := slices.BinarySearchFunc(items, item, compare)
	if found {
		return items
	}
	return slices.Insert(items, at, item)
}

func moduleChange(name, from, to string) string {
	switch {
	case to == "":
		return name + " removed"
	case from == "":
		return fmt.Sprintf("%s %s added", name, to)
	case from != to:
		return fmt.Sprintf("%s %s -> %s", name, from, to)
	default:
		return name + " " + to
	}
}

func replacesSecret(step plan.Step, declared resource.Declaration) bool {
	return step.Rotates || step.Action == plan.Update && declared.RoleOf(step.ID).Kind == resource.Certificate
}

// bringsSecret reports whether a step gives a module a secret that it lacked. A grant only follows from its consumer's change.
func (n *nodeRun) bringsSecret(step plan.Step) bool {
	return step.Action == plan.Create && n.declared.RoleOf(step.ID).Kind != resource.Grant && len(n.declaredAs(step.Key).Secrets()) > 0
}

// workOf goes by the steps. With the setup as it was, a secret is new only because it has been set, as a record's first key is.
func workOf(n *nodeRun, sameSetup bool) state.Work {
	work := state.Repair
	for _, step := range n.planned.Steps {
		if replacesSecret(step, n.declared.Declaration) || sameSetup && !n.planned.unsettled && n.bringsSecret(step) {
			return state.Rotation
		}
		if step.Action != plan.Repair && step.Action != plan.Restart {
			work = ""
		}
	}
	return work
}

// projectFingerprint covers what the project asks of all its nodes, and not only of the targets.
func (a *applier) projectFingerprint() string {
	wiring := a.plan.draft.wiring
	scratch := state.State{}.Clone()
	// A hash of a private file would let its content be guessed.
	withoutPrivate := func(public, _ state.Module) state.Module { return public }
	hash := digest.Canonical.Digester()
	for _, name := range a.fleet.Project.NodeNames() {
		declared, isTarget := a.plan.draft.nodes[name]
		if !isTarget {
			declared = wiring.Node(name, new(yamldoc.Faults)) // loading has reported those
		}
		setup := scratch.Setups[wiring.Keep(name, declared, scratch, withoutPrivate)]
		setup.Instances = nil // only the targets' digests are known, so the lock stands in for all
		_, _ = fmt.Fprintln(hash.Hash(), name, state.Hash(setup), a.inputs.Project.Nodes[name].Source.Flow())
	}
	for _, name := range slices.Sorted(maps.Keys(a.lock.Images)) {
		_, _ = fmt.Fprintln(hash.Hash(), name, a.lock.Images[name].Digest, a.lock.Images[name].Inputs)
	}
	return hash.Digest().Encoded()[:16]
}
