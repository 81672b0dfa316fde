package plan

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// onlyRecords reports whether the step is for a `once` resource, and leaves its command alone.
func (s Step) onlyRecords() bool { return s.Once && !s.Runs && s.Action != Remove }

// removeAfterOnce keeps a module's old workloads until its `once` steps have passed, since they must go on
// serving if one fails. A workload still goes first if an earlier step may need its place.
func removeAfterOnce(steps []Step, wanted []resource.Resource, applied []Applied) []Step {
	lastOnce := map[string]int{}
	for i, step := range steps {
		if step.Once && step.Action != Remove {
			lastOnce[step.Module()] = i
		}
	}
	if len(lastOnce) == 0 {
		return steps
	}
	had := byKey(applied)
	after := map[int][]Step{}
	var ordered []Step
	for i, step := range steps {
		once, hasOnce := lastOnce[step.Module()]
		if hasOnce && step.Action == Remove && step.OnWorkload() && !isDisplaced(had[step.Key].Resource, Changing(wanted, steps[:once])) {
			after[once] = append(after[once], step)
			continue
		}
		ordered = append(ordered, step)
		ordered = append(ordered, after[i]...)
	}
	return ordered
}

// isDisplaced reports whether one of the changing resources may take a workload's port or data.
func isDisplaced(old resource.Resource, changing []resource.Resource) bool {
	return slices.ContainsFunc(changing, func(r resource.Resource) bool {
		if !resource.Is[*resource.Container](r) && !resource.Is[*resource.Service](r) {
			return false
		}
		sharesPort := slices.ContainsFunc(r.Ports(), func(port resource.Port) bool {
			return slices.ContainsFunc(old.Ports(), func(other resource.Port) bool { return other.Outside() == port.Outside() })
		})
		return sharesPort || r.Module() == old.Module() && len(r.Volumes()) > 0 && len(old.Volumes()) > 0
	})
}

// spared returns the workloads that a revert leaves running. Their restart fell due, but their module has a `once`
// step and the release never got past that, so they still run as they did before.
func spared(fallback []Applied, snapshot Snapshot) map[resource.Key]bool {
	gated := map[string]bool{}
	for _, a := range slices.Concat(fallback, snapshot.Applied) {
		if a.Resource.Once() != nil {
			gated[a.Resource.Module()] = true
		}
	}
	was := byKey(fallback)
	keys := map[resource.Key]bool{}
	for _, a := range snapshot.Applied {
		key := a.Resource.Key()
		earlier, existed := was[key]
		found := snapshot.Observed[key]
		neverBegun := existed && !earlier.Pending && a.Due && !a.DisplacedSince(earlier)
		if gated[a.Resource.Module()] && neverBegun && found.Running && len(found.Differences) == 0 {
			keys[key] = true
		}
	}
	return keys
}

// atRest returns the resources with those of some keys neither pending nor following anything.
func atRest(applied []Applied, keys map[resource.Key]bool) []Applied {
	applied = slices.Clone(applied)
	for i, a := range applied {
		if keys[a.Resource.Key()] {
			applied[i].Pending = false
			applied[i].Resource.RestartOn = nil
		}
	}
	return applied
}

func onceChanges(before, after *resource.Once) []string {
	switch {
	case before == nil || after == nil:
		return []string{fmt.Sprintf("once: %t -> %t", before != nil, after != nil)}
	case before.Scope != after.Scope:
		return []string{"it works on other data now"}
	default:
		return []string{"it, or what it follows, changes"}
	}
}
