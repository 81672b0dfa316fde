package plan

import (
	"regexp"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// rotation is a file whose secret gets a new value, and the containers and services that must start afresh to read it.
// It is worked out for each plan, and is no part of restart_on, which would also act on a new mode or a repair.
type rotation struct {
	file    resource.Resource
	readers []resource.Key
	// earlier are the readers in modules before the file's. They restart once all else is done, since neither module may change places.
	earlier []resource.Key
}

type rotations []rotation

func findRotations(wanted []resource.Resource, snapshot Snapshot) (found rotations) {
	applied := byKey(snapshot.Applied)
	for i, r := range wanted {
		if !resource.Is[*resource.File](r) || len(r.Secrets()) == 0 && !r.IsSeed() {
			continue
		}
		// A provider takes a new credential in while it runs. Restarting it would cut off its other consumers.
		before := applied[r.Key()]
		if before.Role.Kind != resource.Grant && getsNewValue(r, before, snapshot.Observed[r.Key()]) {
			found = append(found, rotationOf(i, wanted, applied))
		}
	}
	return found
}

// getsNewValue is false for a secret that was only sealed again, since its file is right already.
func getsNewValue(file resource.Resource, before Applied, found Observation) bool {
	body, _ := file.Body.(*resource.File) // the caller has checked that
	// A seed's content is never compared. It differs only if it has an old value.
	if before.Resource.Body == nil || len(found.Differences) == 0 && !body.Seed {
		return false
	}
	if body.Seed && found.Exists && len(found.Differences)+len(secretChanges(before.Resource, file)) > 0 {
		return true
	}
	for _, was := range before.Resource.Secrets() {
		for _, now := range file.Secrets() {
			if was.Name == now.Name && (was.Sealed != now.Sealed || was.Public != now.Public) {
				return true
			}
		}
	}
	return len(body.Secrets) > 0 && before.Pending && !before.Due // the journal has the new secret, and the file may still have the old
}

// rotationOf is for the file wanted[place].
func rotationOf(place int, wanted []resource.Resource, applied map[resource.Key]Applied) rotation {
	file := wanted[place]
	found := rotation{file: file}
	providers := providersOf(file, wanted, applied)
	for _, r := range readersOf(file, wanted) {
		isEarlier := slices.ContainsFunc(wanted[:place], func(other resource.Resource) bool { return other.ID == r.ID })
		switch {
		case r.Module() == file.Module():
			found.readers = append(found.readers, r.Key())
		case providers[r.Module()]:
		case isEarlier:
			found.earlier = append(found.earlier, r.Key())
		default:
			found.readers = append(found.readers, r.Key())
		}
	}
	return found
}

// providersOf returns the modules that grant a credential which a file holds. They have it from their grants.
func providersOf(file resource.Resource, wanted []resource.Resource, applied map[resource.Key]Applied) map[string]bool {
	holds := func(granted resource.Secret) bool {
		return slices.ContainsFunc(file.Secrets(), func(own resource.Secret) bool { return own.Key == "" && own.Sealed == granted.Sealed })
	}
	providers := map[string]bool{}
	for _, r := range wanted {
		if slices.ContainsFunc(r.Secrets(), holds) && applied[r.Key()].Role.Kind == resource.Grant {
			providers[r.Module()] = true
		}
	}
	return providers
}

// readersOf returns the workloads that read a file, but none whose module has a command that follows the file.
func readersOf(file resource.Resource, wanted []resource.Resource) []resource.Resource {
	var readers, ownServices []resource.Resource
	reloads := map[string]bool{}
	used := false
	for _, r := range wanted {
		own := r.Module() == file.Module()
		if slices.Contains(r.RestartOn, file.ID) {
			used = true
			reloads[r.Module()] = reloads[r.Module()] || resource.Is[*resource.Run](r)
		}
		if reads(r, file) {
			used = used || own
			readers = append(readers, r)
		}
		if service, isService := r.Body.(*resource.Service); isService && own && !service.RunsEngine() {
			ownServices = append(ownServices, r)
		}
	}
	// A service sees the whole machine, and may have the path from a configuration file or a default.
	if !used {
		readers = append(readers, ownServices...)
	}
	// A program that writes a seed must be stopped while that is replaced, so no reload will do.
	path, _ := file.Path()
	return slices.DeleteFunc(readers, func(r resource.Resource) bool { return reloads[r.Module()] && (!file.IsSeed() || !r.MayWrite(path)) })
}

// reads reports whether a container mounts a file or its folder, or a service's unit names one of them. A folder further up
// counts only within the file's module, or each rotation would restart a monitor that mounts all of /etc.
func reads(r, file resource.Resource) bool {
	path, _ := file.Path()
	own := r.Module() == file.Module()
	switch body := r.Body.(type) {
	case *resource.Container:
		return slices.ContainsFunc(r.Mounts(), func(mount resource.Path) bool {
			return mount == path || mount == path.Parent() || own && path.Within(mount)
		})
	case *resource.Service:
		return namesPath(body.Unit, path) || own && namesPath(body.Unit, path.Parent())
	default:
		return false
	}
}

func namesPath(unit string, path resource.Path) bool {
	return regexp.MustCompile(regexp.QuoteMeta(string(path)) + `/?($|[^\w./-])`).MatchString(unit)
}

// wake adds the ids of the rotated files that r reads to those that wake it.
func (all rotations) wake(r resource.Resource, woken []string) []string {
	for _, rotated := range all {
		if slices.Contains(rotated.readers, r.Key()) && !slices.Contains(woken, rotated.file.ID) {
			woken = append(woken, rotated.file.ID)
		}
	}
	return woken
}

// arrange tells each rotated file's step of its readers, and moves it before the first of theirs.
func (all rotations) arrange(steps []Step) []Step {
	for _, rotated := range all {
		from := slices.IndexFunc(steps, func(step Step) bool { return step.Key == rotated.file.Key() })
		to := slices.IndexFunc(steps, func(step Step) bool { return slices.Contains(rotated.readers, step.Key) })
		if from < 0 {
			continue
		}
		steps[from].Wakes = slices.Concat(rotated.readers, rotated.earlier)
		if step := steps[from]; to >= 0 && to < from {
			steps = slices.Insert(slices.Delete(steps, from, from+1), to, step)
		}
	}
	return steps
}

// lateSteps returns the restarts of the earlier readers and of what follows those, on a node that by then has all that is wanted.
// So a resource that the release also changes has two steps.
func (all rotations) lateSteps(wanted []resource.Resource) []Step {
	var late rotations
	for _, rotated := range all {
		if len(rotated.earlier) > 0 {
			late = append(late, rotation{file: rotated.file, readers: rotated.earlier})
		}
	}
	if len(late) == 0 {
		return nil
	}
	changed := map[string]bool{}
	steps := make([]Step, len(wanted))
	for i, r := range wanted {
		woken := slices.DeleteFunc(slices.Clone(r.RestartOn), func(id string) bool { return !changed[id] })
		content, _ := r.Text()
		steps[i] = stepFor(r, &Applied{Resource: r}, Observation{Exists: true, Text: &content}, late.wake(r, woken))
		changed[r.ID] = steps[i].Action != ""
	}
	wakeHooks(wanted, steps, nil)
	return steps
}
