package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// Obstacles returns why steps can't be run, naming each cause once. What only upkeep lacks is returned apart,
// since it need not stand in the way of the other steps.
func Obstacles(wanted []resource.Resource, snapshot Snapshot, steps []Step) (ofUpkeep, err error) {
	upkeep := map[resource.Key]bool{}
	for _, step := range steps {
		upkeep[step.Key] = step.Upkeep
	}
	changing := map[resource.Key]bool{}
	for _, r := range Changing(wanted, steps) {
		changing[r.Key()] = true
	}
	var errs []error
	var earlier []resource.Resource
	seen := map[string]bool{"": true}
	for _, r := range wanted {
		found, observed := snapshot.Observed[r.Key()]
		if !observed {
			found.Obstacle = "the agent didn't report on it"
		}
		onlyLacks := found.Obstacle == "" && upkeep[r.Key()]
		if changing[r.Key()] {
			found.Obstacle = cmp.Or(missingMount(found, earlier), found.Obstacle, unprepared(r, found, earlier))
			earlier = append(earlier, r)
		}
		if seen[found.Obstacle] {
			continue
		}
		obstacle := fmt.Errorf("%s %s: %s", r.Body.Type(), r.ID, found.Obstacle)
		if onlyLacks {
			ofUpkeep = errors.Join(ofUpkeep, obstacle)
		} else {
			seen[found.Obstacle] = true
			errs = append(errs, obstacle)
		}
	}
	return ofUpkeep, errors.Join(errs...)
}

// missingMount names a mounted path that the node lacks, and that none of the earlier changes could make.
func missingMount(found Observation, earlier []resource.Resource) string {
	for _, source := range slices.Backward(found.MissingMounts) {
		if !slices.ContainsFunc(earlier, func(r resource.Resource) bool { return r.MayCreate(source) }) {
			return MissingMount(source).Error()
		}
	}
	return ""
}

// unprepared names a program or an access that r needs and the node lacks, unless an earlier change may supply it.
func unprepared(r resource.Resource, found Observation, earlier []resource.Resource) string {
	if found.Lacks != "" && !slices.ContainsFunc(earlier, mayInstallPrograms) {
		return fmt.Sprintf("the node lacks %s; install it there, or list a module that does before this one", found.Lacks)
	}
	access, isAccess := r.Body.(*resource.Access)
	if !isAccess || len(found.Differences) == 0 {
		return ""
	}
	for _, other := range earlier {
		if path, _ := other.Path(); path == resource.Path(access.Path) {
			return ""
		}
	}
	return Inaccessible(found).Error()
}

func mayInstallPrograms(r resource.Resource) bool {
	return resource.Is[*resource.Extract](r) || r.RunsOnMachine()
}

// Clashes returns an error for each port that a container can't publish, because something else
// listens there and no step before it could end that.
func Clashes(wanted []resource.Resource, busy []resource.Socket, steps []Step) error {
	if slices.ContainsFunc(steps, removalMayFreePorts) {
		return nil
	}
	const held = "container %s: something else on the node listens on the port %s; stop that, or give the module another port"
	var errs []error
	for _, r := range Changing(wanted, steps) {
		if r.ListensOnMachine() || r.RunsOnMachine() {
			break // from here on, the port may be free
		}
		for _, port := range r.Ports() {
			if !port.Address.IsValid() && slices.Contains(busy, port.Outside()) {
				errs = append(errs, fmt.Errorf(held, r.ID, port.Outside()))
			}
		}
	}
	return errors.Join(errs...)
}

func removalMayFreePorts(step Step) bool {
	return step.Action == Remove && !step.Last && step.Type != new(resource.File).Type()
}

// Inaccessible is the obstacle of an access that differs.
func Inaccessible(found Observation) error {
	return fmt.Errorf("%s; Outfit never manages an access, so put that right on the node", found.Differences[0])
}

// MissingMount is the obstacle of a mounted path that the node lacks.
func MissingMount(source resource.Path) error {
	return fmt.Errorf("its mount %s is missing; declare a directory or file before it", source)
}

// ToReviveEngine returns the steps up to the last one on an engine's own service, less
// those that need the engine, or none if there is no such step. Without it, a change
// that broke the engine's configuration could not be taken back.
func ToReviveEngine(wanted []resource.Resource, snapshot Snapshot, steps []Step) []Step {
	needsEngine := map[resource.Key]bool{}
	for _, applied := range snapshot.Applied {
		needsEngine[applied.Resource.Key()] = applied.Resource.NeedsEngine()
	}
	for _, r := range wanted {
		needsEngine[r.Key()] = r.NeedsEngine()
	}
	for i, step := range slices.Backward(steps) {
		if step.RunsEngine && step.Action != Remove {
			return slices.DeleteFunc(slices.Clone(steps[:i+1]), func(s Step) bool { return needsEngine[s.Key] })
		}
	}
	return nil
}
