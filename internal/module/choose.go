package module

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// choice is an edition of each module that the project needs.
type choice struct {
	view      *view
	readings  map[spec.Name]reading
	overruled []resolver.Overrule
}

// resolve tries the pins as they are, which takes no request, and only then looks further.
// With no choice, there is an error or there are new faults.
func (r *run) resolve(faults *yamldoc.Faults) (*choice, error) {
	v := &view{run: r, held: !r.updatesAny()}
	chosen, err := v.choose()
	if v.held && (isUnsatisfiable(err) || err == nil && len(r.project.Placement.Unanswered) > 0) {
		v = &view{run: r}
		chosen, err = v.choose()
	}
	if err == nil {
		return chosen, nil
	}
	if inFiles := faults.Absorb(err); (inFiles || isUnsatisfiable(err) || errors.Is(err, errOffline)) && v.blameNames(faults) || inFiles {
		return nil, nil //nolint:nilnil // faults has the cause
	}
	if isUnsatisfiable(err) && r.Offline && v.sawServer.Load() {
		err = fmt.Errorf("%w; a repository may have others, but %w:\n%v", errUnfit, errOffline, err) //nolint:errorlint // it is no longer the user's fault
	}
	return nil, err
}

func isUnsatisfiable(err error) bool {
	_, is := errors.AsType[*resolver.UnsatisfiableError](err)
	return is
}

// solve chooses versions for what the project names and for some implied modules, and places them.
func (v *view) solve(implied []spec.Name) (*choice, error) {
	problem := v.problem()
	for _, name := range implied {
		problem.Wanted[string(name)] = version.Constraint{}
	}
	solution, err := resolver.Solve(v.ctx, v, problem)
	if err != nil {
		return nil, err
	}
	chosen := &choice{view: v, overruled: solution.Overruled}
	if chosen.readings, err = v.readAll(solution.Versions); err != nil {
		return nil, err
	}
	v.install(chosen.readings)
	v.project.Place(new(yamldoc.Faults)) // validating reports them
	return chosen, nil
}

func (v *view) problem() resolver.Problem {
	stated := v.project.Spec.Resolution
	problem := resolver.Problem{
		Wanted: map[string]version.Constraint{}, Pins: map[string]version.Version{},
		Strategy: resolver.Strategy(stated.Strategy), ConflictStrategy: resolver.ConflictStrategy(stated.ConflictStrategy),
		AllowPrerelease: stated.AllowPrerelease, MaxDepth: stated.MaxDepth,
	}
	for _, use := range v.project.Spec.Named() {
		problem.Wanted[string(use.Name)] = v.project.Spec.Modules[use.Name].Constraint
	}
	if problem.Strategy == resolver.Strict || stated.PinVersions && !v.Update.All {
		for _, name := range slices.Sorted(maps.Keys(v.current.Modules)) {
			if problem.Pins[name] = v.current.Modules[name].Version; v.updates(spec.Name(name)) {
				problem.Update = append(problem.Update, name)
			}
		}
	}
	// Settling a conflict anew could move anything, which an update of some modules must not.
	inherits := v.held || v.updatesAny() && !v.Update.All
	for _, o := range v.current.Overruled {
		if inherits && o.Strategy == problem.ConflictStrategy {
			problem.Overruled = append(problem.Overruled, o.Overrule)
		}
	}
	if v.held { // nothing is overruled just to keep a pin
		problem.ConflictStrategy = resolver.Stop
	}
	return problem
}

func (v *view) readAll(versions map[string]version.Version) (map[spec.Name]reading, error) {
	names := slices.Sorted(maps.Keys(versions))
	if err := parallel.Each(names, parallelModules, func(name string) error {
		e := v.edition(spec.Name(name), versions[name])
		got, err := v.read(e)
		if err != nil || e.listing == nil {
			return err
		}
		if listed := e.repository.server.recall(e).Summary; listed != nil {
			if err = got.agreesWith(*listed); err != nil { // the repository may yet be corrected
				e.repository.server.remember(e, func(f *facts) { *f = facts{} })
			}
		}
		return err
	}); err != nil {
		return nil, err
	}
	readings := map[spec.Name]reading{}
	for name, at := range versions {
		readings[spec.Name(name)], _ = v.read(v.edition(spec.Name(name), at)) // it was read just above
	}
	return readings, nil
}

// install makes readings the project's modules.
func (r *run) install(readings map[spec.Name]reading) {
	r.project.Modules, r.project.Unread = map[spec.Name]render.Module{}, nil
	for _, name := range slices.Sorted(maps.Keys(readings)) {
		if module := readings[name].module; module != nil {
			r.project.Modules[name] = *module
		} else {
			r.project.Unread = append(r.project.Unread, name)
		}
	}
}

// lock returns the modules' part of the lock.
func (c *choice) lock() lockfile.Lock {
	next, named, required := lockfile.New(), c.view.named(), c.view.required()
	for name, r := range c.readings {
		if r.module != nil {
			next.Modules[string(name)] = lockfile.Module{
				Version: r.Version, Repository: string(r.repository.Name), Digest: r.digest, Dependencies: r.module.Constraints(),
				Ref: r.repository.ref(), Commit: r.Commit, PassedOver: r.repository.above, Implied: required[name] && !named[name],
			}
		}
	}
	for _, o := range c.overruled {
		next.Overruled = append(next.Overruled, lockfile.Overrule{Overrule: o, Strategy: resolver.ConflictStrategy(c.view.project.Spec.Resolution.ConflictStrategy)})
	}
	return next
}
