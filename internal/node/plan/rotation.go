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
}

type rotations []rotation

func findRotations(wanted []resource.Resource, snapshot Snapshot) (found rotations) {
	applied := byKey(snapshot.Applied)
	for i, r := range wanted {
		if !resource.Is[*resource.File](r) || len(r.Secrets()) == 0 {
			continue
		}
		// A provider takes a new credential in while it runs. Restarting it would cut off its other consumers.
		before := applied[r.Key()]
		if before.Role.Kind != resource.Grant && getsNewValue(r, before, snapshot.Observed[r.Key()]) {
			found = append(found, rotation{r, readersOf(i, wanted)})
		}
	}
	return found
}

// getsNewValue is false for a secret that was only sealed again, since its file is right already.
func getsNewValue(file resource.Resource, before Applied, found Observation) bool {
	body, _ := file.Body.(*resource.File) // the caller has checked that
	// A seed's content is never compared.
	if before.Resource.Body == nil || len(found.Differences) == 0 && !body.Seed {
		return false
	}
	for _, was := range before.Resource.Secrets() {
		for _, now := range file.Secrets() {
			if was.Name == now.Name && (was.Sealed != now.Sealed || was.Public != now.Public) {
				return true
			}
		}
	}
	return before.Pending && !before.Due // the journal has the new secret, and the file may still have the old
}

// readersOf returns the workloads that read the file wanted[place], but none whose module has a command that follows the file.
func readersOf(place int, wanted []resource.Resource) []resource.Key {
	file := wanted[place]
	var readers, ownServices []resource.Resource
	reloads := map[string]bool{}
	followed := false
	for i, r := range wanted {
		own := r.Module() == file.Module()
		if slices.Contains(r.RestartOn, file.ID) {
			followed = true
			reloads[r.Module()] = reloads[r.Module()] || resource.Is[*resource.Run](r)
		}
		if (own || i > place) && reads(r, file) {
			readers = append(readers, r)
		}
		if service, isService := r.Body.(*resource.Service); isService && own && !service.RunsEngine() {
			ownServices = append(ownServices, r)
		}
	}
	// A service sees the whole machine, and may have the path from a configuration file or a default.
	if len(readers) == 0 && !followed {
		readers = ownServices
	}
	var keys []resource.Key
	for _, r := range readers {
		if !reloads[r.Module()] {
			keys = append(keys, r.Key())
		}
	}
	return keys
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
		if from < 0 || to < 0 {
			continue
		}
		steps[from].Wakes = rotated.readers
		if step := steps[from]; to < from {
			steps = slices.Insert(slices.Delete(steps, from, from+1), to, step)
		}
	}
	return steps
}
