package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// engineUnits are the names of the units that run a container engine.
var engineUnits = []string{"docker", "containerd", "podman"}

// Obstacles returns why steps can't be run, naming each cause once.
func Obstacles(wanted []resource.Resource, snapshot Snapshot, steps []Step) error {
	changing := map[resource.Key]bool{}
	for _, r := range Changing(wanted, steps) {
		changing[r.Key()] = true
	}
	var errs []error
	seen := map[string]bool{"": true}
	for i, r := range wanted {
		found, observed := snapshot.Observed[r.Key()]
		if !observed {
			found.Obstacle = "the agent didn't report on it"
		}
		for _, source := range found.MissingMounts {
			mayMake := func(earlier resource.Resource) bool { return changing[earlier.Key()] && mayCreate(earlier, source) }
			if changing[r.Key()] && !slices.ContainsFunc(wanted[:i], mayMake) {
				found.Obstacle = MissingMount(source).Error()
			}
		}
		if changing[r.Key()] && found.Obstacle == "" {
			found.Obstacle = unprepared(r, found, func(does func(resource.Resource) bool) bool {
				return slices.ContainsFunc(wanted[:i], func(earlier resource.Resource) bool { return changing[earlier.Key()] && does(earlier) })
			})
		}
		if !seen[found.Obstacle] {
			seen[found.Obstacle] = true
			errs = append(errs, fmt.Errorf("%s %s: %s", r.Body.Type(), r.ID, found.Obstacle))
		}
	}
	return errors.Join(errs...)
}

// unprepared says what the node lacks for r that is not Outfit's to supply, unless an earlier step does supply it.
func unprepared(r resource.Resource, found Observation, earlier func(does func(resource.Resource) bool) bool) string {
	if found.Lacks != "" && !earlier(func(e resource.Resource) bool {
		return e.Body.Type() == "extract" || slices.ContainsFunc(e.Runs(), resource.Run.OnMachine)
	}) {
		return fmt.Sprintf("the node lacks %s; install it there, or list a module that does before this one", found.Lacks)
	}
	if access, isAccess := r.Body.(*resource.Access); isAccess && len(found.Differences) > 0 && !earlier(func(e resource.Resource) bool {
		path, _ := e.Path()
		return path == resource.Path(access.Path)
	}) {
		return Inaccessible(found).Error()
	}
	return ""
}

// Clashes returns an error for each port that a container can't publish, because something else
// listens there and no step before it could end that.
func Clashes(wanted []resource.Resource, busy []resource.Socket, steps []Step) error {
	if slices.ContainsFunc(steps, func(step Step) bool { return step.Action == Remove && !step.Last && step.Type != "file" }) {
		return nil
	}
	var errs []error
	for _, r := range Changing(wanted, steps) {
		c, isContainer := r.Body.(*resource.Container)
		if r.Body.Type() == "service" || isContainer && c.Network == "host" || slices.ContainsFunc(r.Runs(), resource.Run.OnMachine) {
			break
		} else if !isContainer {
			continue
		}
		for _, port := range c.Ports {
			if !port.Address.IsValid() && slices.Contains(busy, port.Outside()) {
				errs = append(errs, fmt.Errorf("container %s: something else on the node listens on the port %s; stop that, or give the module another port", r.ID, port.Outside()))
			}
		}
	}
	return errors.Join(errs...)
}

// Inaccessible is the obstacle of an access that differs.
func Inaccessible(found Observation) error {
	return fmt.Errorf("%s; Outfit never manages an access, so put that right on the node", found.Differences[0])
}

// MissingMount is the obstacle of a mounted path that the node lacks.
func MissingMount(source resource.Path) error {
	return fmt.Errorf("its mount %s is missing; declare a directory or file before it", source)
}

// mayCreate reports whether applying r could bring a path into being.
func mayCreate(r resource.Resource, path resource.Path) bool {
	own, _ := r.Path()
	switch r.Body.(type) {
	case *resource.File, *resource.Directory:
		return own.Within(path)
	case *resource.Extract, *resource.Link:
		return own.Within(path) || path.Within(own)
	case *resource.Container:
		return slices.ContainsFunc(r.Mounts(), func(mount resource.Path) bool { return path != mount && path.Within(mount) })
	case *resource.Access, *resource.Names, *resource.Filter:
		return false
	default:
		return r.Probe() == nil
	}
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
		if step.RunsEngine() && step.Action != Remove {
			return slices.DeleteFunc(slices.Clone(steps[:i+1]), func(s Step) bool { return needsEngine[s.Key] })
		}
	}
	return nil
}
