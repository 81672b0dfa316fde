package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// reviewPatience keeps a store that is down from holding a rollback up.
const reviewPatience = 10 * time.Second

// Rewind returns the rollout that takes the named nodes, or all, back to a release. With none named, that is
// the last at which any of them had another setup. It takes a project with no modules read, and changes that.
func Rewind(ctx context.Context, f *fleet.Fleet, release string, names []string) (*Rollout, error) {
	chosen, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	to, err := chooseRelease(f.Project.State, release, chosen)
	if err != nil {
		return nil, err
	}
	turns, targets, later := map[spec.Name]state.Turn{}, []string{}, []spec.Name{}
	for name := range f.Project.Spec.Nodes {
		turns[name] = f.Project.State.Nodes[name].Confirmed()
	}
	returning := 0
	for _, name := range chosen {
		then := f.Project.State.At(name, to)
		if then.Setup != "" {
			turns[name], returning = then, returning+1
		} else if turns[name].Setup != "" {
			later = append(later, name)
		}
		// A newcomer that stopped halfway would only fail again, and take the rollback with it.
		if then.Setup != "" || turns[name].Setup != "" && !turns[name].Partial {
			targets = append(targets, string(name))
		}
	}
	if returning == 0 {
		return nil, fault.Invalid.Errorf("release %d had none of these nodes", to.Number)
	} else if len(later) > 0 {
		f.Progress.Warn(fmt.Sprintf("release %d didn't have %s; the modules there stay as they are", to.Number, text.Some(later)))
	}
	if err := f.Project.Rewind(turns); err != nil {
		return nil, fmt.Errorf("%w\nrelease %d can't be wired with today's nodes, so nothing was changed", err, to.Number)
	}
	r, err := start(ctx, f, targets, ToApply)
	if err != nil {
		return nil, err
	}
	r.Restores = to.Number
	for _, n := range r.Nodes {
		n.setup = turns[n.Name].Setup
	}
	return r, nil
}

func chooseRelease(s state.State, wanted string, nodes []spec.Name) (state.Release, error) {
	const seeHistory = "`outfit history` lists the releases that are kept"
	history := s.History()
	if wanted == "" {
		for _, release := range slices.Backward(history) {
			if release.Outcome == state.Applied && slices.ContainsFunc(nodes, func(name spec.Name) bool {
				then, latest := s.At(name, release), s.Nodes[name].Latest()
				// A release that failed is what is to be undone, even if it changed no setup that a node had.
				failed := then != latest && slices.Contains([]state.Outcome{state.Stopped, state.Unfinished}, s.Releases[latest.Release].Outcome)
				return failed || then.Setup != "" && then.Setup != latest.Setup
			}) {
				return release, nil
			}
		}
		return state.Release{}, fault.WithHint(fault.Invalid.Errorf("there is no earlier release to go back to"), seeHistory)
	}
	switch found := slices.DeleteFunc(history, func(r state.Release) bool { return r.ID != wanted && strconv.Itoa(r.Number) != wanted }); {
	case len(found) == 0:
		return state.Release{}, fault.WithHint(fault.Invalid.Errorf("there is no release %q, or it is no longer kept", wanted), seeHistory)
	case len(found) > 1:
		return state.Release{}, fault.WithHint(fault.Invalid.Errorf("two checkouts each made a release %s", wanted), "name one by its id; "+seeHistory)
	case found[0].Outcome != state.Applied:
		return state.Release{}, fault.WithHint(fault.Invalid.Errorf("release %d is %s, so the fleet never had it", found[0].Number, found[0].Outcome), seeHistory)
	default:
		return found[0], nil
	}
}

// requireHeld is what a rollback has for a gate: a node gets back only what it was admitted before.
func (r *Rollout) requireHeld(n *Node) error {
	var errs []error
	for _, used := range resource.Images(n.rendered.Resources) {
		if !n.holds(used.Digest) {
			errs = append(errs, fault.WithHint(fmt.Errorf("it no longer has the image %s of release %d", used.Short(), r.Restores),
				"put the project back as it was then, and apply that"))
		}
	}
	return errors.Join(errs...)
}

// warnOfRollback is loud about what a rollback brings back, and stops nothing.
func (r *Rollout) warnOfRollback(ctx context.Context) {
	returning, migrated := map[resource.Image]bool{}, map[string]bool{}
	for _, n := range r.Nodes {
		for _, used := range resource.Images(plan.Changing(n.rendered.Resources, n.Steps)) {
			returning[used] = true
		}
		for _, step := range n.Steps {
			if module := step.Module(); n.rendered.Modules[module].Irreversible || r.inputs.State.Setups[r.inputs.State.Nodes[n.Name].Latest().Setup].Instances[spec.Name(module)].Irreversible {
				migrated[module] = true
			}
		}
	}
	for _, module := range slices.Sorted(maps.Keys(migrated)) {
		r.fleet.Progress.Warn(module + " says `revert: false`: its data may have been migrated, and a rollback doesn't restore data")
	}
	ctx, cancel := context.WithTimeout(ctx, reviewPatience)
	defer cancel()
	results, _ := r.fleet.Gate.Review(ctx, fleet.SortedImages(slices.Collect(maps.Keys(returning)))) // each result has its own failure
	for _, result := range results {
		if result.Judged() && !result.Accepted() {
			r.fleet.Progress.Warn(result.Summary() + "\n  The rollback brings it back all the same, since the nodes had it.")
		} else if !result.Accepted() {
			r.fleet.Progress.Warn(fmt.Sprintf("image %s comes back from the nodes' own copies, and can't be judged by today's advisories: %s", result.Name, result.Reason))
		}
	}
}
