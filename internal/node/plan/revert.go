package plan

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// Fallback returns what a node goes back to from now: what it had before, but with the modules that
// can't be reverted as they are, and with no consumer withdrawn. modules are the failed release's.
func Fallback(before, now []Applied, modules map[string]resource.Module) (fallback []Applied, kept []string) {
	stays := keptModules(changedModules(before, now), modules)
	was := byKey(before)
	is := byKey(now)
	before = slices.Clone(before)
	for i, a := range before {
		// Work that was pending before the release, and that the release finished, isn't pending again.
		if current, exists := is[a.Resource.Key()]; exists && !current.Pending {
			before[i].Pending = false
		}
	}
	// The old filter wouldn't guard a new port of a module that stays.
	keepFilter := !slices.Equal(portsOf(before, stays), portsOf(now, stays))
	fallback = replace(keepConsumers(before, now), now, func(a Applied) bool {
		return stays[a.Resource.Module()] || keepFilter && resource.Is[*resource.Filter](a.Resource)
	})
	// What the release only displaced is repaired, even in a module that stays.
	for i, a := range fallback {
		fallback[i].DisplacedBy = was[a.Resource.Key()].DisplacedBy
	}
	return fallback, slices.Sorted(maps.Keys(stays))
}

// keptModules returns those of the changed modules that can't be reverted, or that such a module needs.
func keptModules(changed map[string]bool, modules map[string]resource.Module) map[string]bool {
	kept := map[string]bool{}
	for name, module := range modules {
		if !module.Irreversible || !changed[name] {
			continue
		}
		kept[name] = true
		for _, needed := range module.Prerequisites {
			if changed[needed] {
				kept[needed] = true
			}
		}
	}
	return kept
}

func portsOf(applied []Applied, modules map[string]bool) []resource.Port {
	var ports []resource.Port
	for _, a := range applied {
		if modules[a.Resource.Module()] {
			ports = append(ports, a.Resource.PublishedPorts()...)
		}
	}
	return ports
}

func byKey(applied []Applied) map[resource.Key]Applied {
	keyed := make(map[resource.Key]Applied, len(applied))
	for _, a := range applied {
		keyed[a.Resource.Key()] = a
	}
	return keyed
}

// Touched returns the keys of the resources that were added, removed, changed, begun on or displaced between two moments.
func Touched(before, now []Applied) map[resource.Key]bool {
	touched := map[resource.Key]bool{}
	was := byKey(before)
	for _, a := range now {
		key := a.Resource.Key()
		if earlier, existed := was[key]; !existed || a.touchedSince(earlier) {
			touched[key] = true
		}
		delete(was, key)
	}
	for key := range was {
		touched[key] = true
	}
	return touched
}

func (a Applied) touchedSince(earlier Applied) bool {
	return a.Pending && !earlier.Pending ||
		a.DisplacedSince(earlier) ||
		len(changedFields(earlier.Resource, a.Resource)) > 0 ||
		resource.Fingerprint(earlier.Resource.Body) != resource.Fingerprint(a.Resource.Body)
}

// DisplacedSince reports whether another resource's step has stopped or overwritten this one since an earlier moment.
func (a Applied) DisplacedSince(earlier Applied) bool {
	return a.DisplacedBy != "" && a.DisplacedBy != earlier.DisplacedBy
}

// changedModules returns those on which a step of their own has begun.
func changedModules(before, now []Applied) map[string]bool {
	now = slices.Clone(now)
	for i, a := range now {
		now[i].Pending = a.Pending && !a.Due
		now[i].DisplacedBy = ""
	}
	touched := Touched(before, now)
	changed := map[string]bool{}
	for _, a := range slices.Concat(before, now) {
		if touched[a.Resource.Key()] {
			changed[a.Resource.Module()] = true
		}
	}
	return changed
}

// replace returns before with those that are chosen as they are now. They go where their module was.
func replace(before, now []Applied, chosen func(Applied) bool) (merged []Applied) {
	rest := slices.DeleteFunc(slices.Clone(now), func(a Applied) bool { return !chosen(a) })
	taken := byKey(rest)
	for _, a := range before {
		if _, isTaken := taken[a.Resource.Key()]; !chosen(a) && !isTaken {
			merged = append(merged, a)
			continue
		}
		for i, staying := range slices.Backward(rest) {
			if staying.Resource.Module() == a.Resource.Module() {
				merged = append(merged, rest[:i+1]...)
				rest = rest[i+1:]
				break
			}
		}
	}
	return append(merged, rest...)
}

// Undisturbed returns the resources that a revert puts back in the ledger without running them: each `once` step, each command that
// the release only forgot, and the phases and probes of a module whose pre-install failed before anything changed.
func Undisturbed(fallback, now []Applied) []Applied {
	was := byKey(fallback)
	is := byKey(now)
	touched := Touched(fallback, now)
	refused := map[string]bool{}
	changed := map[string]bool{}
	for _, a := range slices.Concat(fallback, now) {
		key := a.Resource.Key()
		module := a.Resource.Module()
		earlier := was[key].Resource.Body
		later := is[key].Resource.Body
		switch phase, isPhase := a.Resource.Body.(*resource.Phase); {
		case !touched[key], a.Resource.OnlyRuns() && later == nil:
		case isPhase && phase.Name == resource.PreInstall:
			refused[module] = is[key].Pending
		case !a.Resource.IsHook() || earlier == nil || resource.Fingerprint(earlier) != resource.Fingerprint(later):
			changed[module] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(fallback), func(a Applied) bool {
		_, exists := is[a.Resource.Key()]
		forgotten := a.Resource.OnlyRuns() && !exists
		neverBegan := a.Resource.IsHook() && refused[a.Resource.Module()] && !changed[a.Resource.Module()]
		return !forgotten && !neverBegan && a.Resource.Once() == nil
	})
}

// Undo returns the steps back to a fallback. It leaves alone what is as it was there, drifted or
// unfinished as that may be, so the snapshot need observe only what Touched names.
func Undo(fallback []Applied, snapshot Snapshot) []Step {
	keys := spared(fallback, snapshot)
	snapshot.Applied = atRest(snapshot.Applied, keys)
	steps := slices.DeleteFunc(undo(atRest(fallback, keys), snapshot), func(step Step) bool { return keys[step.Key] })
	// These come last, since restoring what a workload follows makes it due again.
	for _, a := range fallback {
		if keys[a.Resource.Key()] {
			step := newStep(Record, a.Resource)
			step.Spares = true
			steps = append(steps, step)
		}
	}
	return steps
}

func undo(fallback []Applied, snapshot Snapshot) []Step {
	touched := Touched(fallback, snapshot.Applied)
	was := byKey(fallback)
	snapshot.Applied = slices.Clone(snapshot.Applied)
	for i, a := range snapshot.Applied {
		snapshot.Applied[i].Pending = a.Pending && touched[a.Resource.Key()]
	}
	restored := map[string]bool{}
	is := byKey(snapshot.Applied)
	for _, a := range snapshot.Applied {
		restored[a.Resource.ID] = touched[a.Resource.Key()] && !a.Resource.OnlyRuns()
	}
	var steps, last []Step
	for _, step := range between(Resources(fallback), snapshot, true) {
		// A reload that the failed release brought may be all that lets the user back in.
		if a := is[step.Key]; step.Action == Remove && (a.Adopted || runsOnHost(a.Resource)) && a.isWokenBy(restored) {
			step.Restart = true
			last = append(last, step)
		} else if !was[step.Key].Pending || touched[step.Key] {
			steps = append(steps, step)
		}
	}
	slices.Reverse(last) // as they were declared
	return append(steps, last...)
}

func runsOnHost(r resource.Resource) bool {
	run, isRun := r.Body.(*resource.Run)
	return isRun && run.OnMachine() && run.Once == nil
}

// Resources returns those that were applied, in order.
func Resources(applied []Applied) []resource.Resource {
	resources := make([]resource.Resource, len(applied))
	for i, a := range applied {
		resources[i] = a.Resource
	}
	return resources
}
