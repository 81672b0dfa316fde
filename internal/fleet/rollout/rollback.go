package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// reviewTimeout keeps a store that is down from holding a rollback up.
const reviewTimeout = 10 * time.Second

// rollback is where a rollout returns to. It passes no gate: a node gets back the images that it ran.
type rollback struct {
	state.Return
	// entries has every node of the project: as it was then if it returns, and otherwise as it is.
	// That of a node which is emptied has no setup.
	entries map[spec.Name]state.NodeRelease
}

// StartRollback returns the rollout that takes the named nodes, or all, back to a release. By default it
// undoes their last change. The fleet's project must have no modules read, and gets those of that release.
func StartRollback(ctx context.Context, f *fleet.Fleet, release string, names []string) (*Rollout, error) {
	f.Project.SealState()
	s := f.Project.State
	chosen, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	wanted, err := chooseReturn(s, release, chosen, len(names) == 0)
	if err != nil {
		return nil, err
	}
	back := &rollback{Return: wanted, entries: map[spec.Name]state.NodeRelease{}}
	for name := range f.Project.Spec.Nodes {
		back.entries[name] = s.Current(name)
	}
	maps.Copy(back.entries, wanted.To)
	for _, name := range wanted.Emptied {
		back.entries[name] = state.NodeRelease{Release: wanted.Release.ID, Number: wanted.Release.Number}
	}
	targets := back.targets(s, chosen)
	opened, err := openForRollback(ctx, f, targets, back.entries)
	if err != nil {
		return nil, err
	}
	if err := f.Project.Rewind(back.entries, opened); err != nil {
		return nil, fmt.Errorf("%w\nrelease %d can't be wired with today's nodes, so nothing was changed", err, wanted.Release.Number)
	}
	r, err := Start(ctx, f, targets, ToApply)
	if err != nil {
		return nil, err
	}
	r.rollback = back
	if len(wanted.Later) > 0 {
		f.Progress.Warn(fmt.Sprintf("release %d didn't have %s; the modules there stay as they are", wanted.Release.Number, text.Some(wanted.Later)))
	}
	if len(wanted.Emptied) > 0 {
		f.Progress.Warn(fmt.Sprintf("release %d didn't have %s; the modules there are removed, and their volumes stay",
			wanted.Release.Number, text.Some(wanted.Emptied)))
	}
	return r, nil
}

// targets returns the nodes that go back, and those that may have to follow, as a provider does whose consumer goes.
func (b *rollback) targets(s state.State, chosen []spec.Name) (targets []string) {
	for _, name := range chosen {
		_, returns := b.To[name]
		now := b.entries[name]
		// A node that stopped halfway at the setup that it keeps would only fail again, and take the rollback with it.
		failed := now.Partial && !repeatsSetup(s.Nodes[name], now)
		if returns || slices.Contains(b.Emptied, name) || now.Setup != "" && !failed {
			targets = append(targets, string(name))
		}
	}
	return targets
}

// repeatsSetup reports whether a node once had all of an entry's setup.
func repeatsSetup(node state.Node, entry state.NodeRelease) bool {
	return slices.ContainsFunc(node.History, func(other state.NodeRelease) bool {
		return other.Setup == entry.Setup && !other.Partial && !other.Pending
	})
}

// chooseReturn goes to the release with a number or id, or for "" to before the last change.
func chooseReturn(s state.State, wanted string, nodes []spec.Name, all bool) (state.Return, error) {
	if wanted == "" {
		return s.UndoLast(nodes, all)
	}
	found := filter(s.History(), func(r state.Release) bool { return r.ID == wanted || strconv.Itoa(r.Number) == wanted })
	var err error
	hint := state.SeeHistory
	switch {
	case len(found) == 0:
		err = fault.Invalid.Errorf("there is no release %q, or it is no longer kept", wanted)
	case len(found) > 1:
		err = fault.Invalid.Errorf("two checkouts each made a release %s", wanted)
		hint = "name one by its id; " + hint
	case found[0].Outcome != state.Applied:
		err = fault.Invalid.Errorf("release %d is %s, so the fleet never had it", found[0].Number, found[0].Outcome)
	default:
		return s.ReturnTo(found[0], nodes)
	}
	return state.Return{}, fault.WithHint(err, hint)
}

// refuseIdleRollback is for a change whose setups differ, though nothing on the nodes does but perhaps a secret.
func (p *planner) refuseIdleRollback() error {
	if p.rollback == nil || len(p.rollback.Undoes) == 0 {
		return nil
	}
	for name, planned := range p.inspected {
		if planned.takesPart() || p.inputs.State.Nodes[name].Latest().Pending {
			return nil
		}
	}
	last := p.rollback.Undoes[len(p.rollback.Undoes)-1]
	err := fault.Refused.Errorf("undoing release %d would change nothing on the nodes, and a rollback never brings back an old secret", last.Number)
	return fault.WithHint(err, state.GoFurther)
}

// revertible returns a rollback's modules without their `revert: false`. That keeps an old version off migrated data. But what
// a failed rollback reverts to has run on the data since the old version did, and may be all that still can.
func revertible(modules map[string]resource.Module) map[string]resource.Module {
	modules = maps.Clone(modules)
	for name, module := range modules {
		module.Irreversible = false
		module.Prerequisites = nil
		modules[name] = module
	}
	return modules
}

// warnOfMigratedData names the modules with `revert: false`, then or now, that a rollback changes.
func (p *planner) warnOfMigratedData() {
	s := p.inputs.State
	migrated := map[string]bool{}
	for name, planned := range p.inspected {
		then := s.Setups[p.rollback.entries[name].Setup].Instances
		now := s.Setups[s.Nodes[name].Latest().Setup].Instances
		for _, step := range planned.Steps {
			module := step.Module()
			if then[spec.Name(module)].Irreversible || now[spec.Name(module)].Irreversible {
				migrated[module] = true
			}
		}
	}
	for _, module := range slices.Sorted(maps.Keys(migrated)) {
		p.fleet.Progress.Warn(module + " says `revert: false`: its data may have been migrated, and a rollback doesn't restore data")
	}
}

// warnOfReturningImages judges what a rollback brings back, and stops nothing.
func (p *planner) warnOfReturningImages(ctx context.Context) {
	var returning []resource.Image
	platforms := gate.NodePlatforms{}
	for _, n := range p.nodes {
		changing := plan.Changing(p.plan.draft.nodes[n.name].Resources, p.inspected[n.name].Steps)
		for _, image := range resource.Images(changing) {
			returning = append(returning, image)
			platforms.Add(image, n.architecture)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	results, _ := p.fleet.Gate.Review(ctx, fleet.SortedImages(returning), platforms) // each result has its own failure
	for _, result := range results {
		switch {
		case result.Accepted():
		case result.Judged():
			p.fleet.Progress.Warn(result.Summary() + "\n  The rollback brings it back all the same, since the nodes had it.")
		default:
			p.fleet.Progress.Warn(fmt.Sprintf("image %s comes back from the nodes' own copies, and can't be judged by today's advisories: %s",
				result.Name, result.Reason))
		}
	}
}
