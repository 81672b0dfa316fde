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

const seeHistory = "`outfit history` lists the releases that are kept"

// rollback is where a rollout returns to. It passes no gate: a node gets back only the images that it still holds.
type rollback struct {
	number int
	// to has every node of the project: as it was then if it returns, and otherwise as it is.
	to map[spec.Name]state.NodeRelease
}

// StartRollback returns the rollout that takes the named nodes, or all, back to a release. The default
// release is the last at which any of them had another setup. The fleet's project must have no modules
// read, and gets those of that release.
func StartRollback(ctx context.Context, f *fleet.Fleet, release string, names []string) (*Rollout, error) {
	f.Project.SealState()
	s := f.Project.State
	chosen, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	wanted, err := chooseRelease(s, release, chosen)
	if err != nil {
		return nil, err
	}
	back := &rollback{number: wanted.Number, to: map[spec.Name]state.NodeRelease{}}
	for name := range f.Project.Spec.Nodes {
		back.to[name] = s.Nodes[name].Confirmed()
	}
	var targets []string
	var addedLater []spec.Name
	anyReturns := false
	for _, name := range chosen {
		then := s.At(name, wanted)
		now := back.to[name]
		switch {
		case then.Setup != "":
			back.to[name] = then
			anyReturns = true
			targets = append(targets, string(name))
		case now.Setup != "":
			addedLater = append(addedLater, name)
			// A newcomer that stopped halfway would only fail again, and take the rollback with it.
			if !now.Partial {
				targets = append(targets, string(name))
			}
		}
	}
	if !anyReturns {
		return nil, fault.Invalid.Errorf("release %d had none of these nodes", wanted.Number)
	}
	if len(addedLater) > 0 {
		f.Progress.Warn(fmt.Sprintf("release %d didn't have %s; the modules there stay as they are", wanted.Number, text.Some(addedLater)))
	}
	opened, err := openForRollback(ctx, f, targets, back.to)
	if err != nil {
		return nil, err
	}
	if err := f.Project.Rewind(back.to, opened); err != nil {
		return nil, fmt.Errorf("%w\nrelease %d can't be wired with today's nodes, so nothing was changed", err, wanted.Number)
	}
	r, err := Start(ctx, f, targets, ToApply)
	if err != nil {
		return nil, err
	}
	r.rollback = back
	return r, nil
}

// chooseRelease finds the release with a number or id, or the default one for "".
func chooseRelease(s state.State, wanted string, nodes []spec.Name) (state.Release, error) {
	if wanted == "" {
		return lastDifferentRelease(s, nodes)
	}
	found := filter(s.History(), func(r state.Release) bool { return r.ID == wanted || strconv.Itoa(r.Number) == wanted })
	var err error
	hint := seeHistory
	switch {
	case len(found) == 0:
		err = fault.Invalid.Errorf("there is no release %q, or it is no longer kept", wanted)
	case len(found) > 1:
		err = fault.Invalid.Errorf("two checkouts each made a release %s", wanted)
		hint = "name one by its id; " + seeHistory
	case found[0].Outcome != state.Applied:
		err = fault.Invalid.Errorf("release %d is %s, so the fleet never had it", found[0].Number, found[0].Outcome)
	default:
		return found[0], nil
	}
	return state.Release{}, fault.WithHint(err, hint)
}

func lastDifferentRelease(s state.State, nodes []spec.Name) (state.Release, error) {
	for _, release := range slices.Backward(s.History()) {
		changedSince := func(name spec.Name) bool {
			then := s.At(name, release)
			latest := s.Nodes[name].Latest()
			outcome := s.Releases[latest.Release].Outcome
			// A release that failed is what is to be undone, even if it changed no setup that a node had.
			failed := then != latest && (outcome == state.Stopped || outcome == state.Unfinished)
			return failed || then.Setup != "" && then.Setup != latest.Setup
		}
		if release.Outcome == state.Applied && slices.ContainsFunc(nodes, changedSince) {
			return release, nil
		}
	}
	return state.Release{}, fault.WithHint(fault.Invalid.Errorf("there is no earlier release to go back to"), seeHistory)
}

func (b *rollback) lostImageError(image resource.Image) error {
	err := fmt.Errorf("it no longer has the image %s of release %d", image.Short(), b.number)
	return fault.WithHint(err, "put the project back as it was then, and apply that")
}

// warnOfMigratedData names the modules with `revert: false`, then or now, that a rollback changes.
func (p *planner) warnOfMigratedData() {
	s := p.inputs.State
	migrated := map[string]bool{}
	for name, planned := range p.inspected {
		then := p.plan.draft.nodes[name].Modules
		now := s.Setups[s.Nodes[name].Latest().Setup].Instances
		for _, step := range planned.Steps {
			module := step.Module()
			if then[module].Irreversible || now[spec.Name(module)].Irreversible {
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
