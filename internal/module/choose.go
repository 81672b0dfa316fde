package module

import (
	"cmp"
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

// choice is the chosen version of each module that the project needs.
type choice struct {
	solverSource *solverSource
	parsed       map[spec.Name]parsedModule
	overruled    []resolver.Overrule
}

// resolve first tries the lock's pins, which needs no request, and only then asks the repositories. If it
// returns no choice, it returns an error or has added to faults.
func (r *run) resolve(faults *yamldoc.Faults) (*choice, error) {
	v := &solverSource{run: r, lockedOnly: !r.updatesAny()}
	chosen, err := v.choose()
	if v.lockedOnly && (isUnsatisfiable(err) || err == nil && len(r.project.Placement.Unanswered) > 0) {
		v = &solverSource{run: r}
		chosen, err = v.choose()
	}
	if err == nil {
		err = cmp.Or(chosen.refuseFallThrough(), chosen.refuseCatalogueInPlaceOfOwn())
	}
	if err == nil {
		return chosen, nil
	}
	reported := faults.Absorb(err)
	if reported || isUnsatisfiable(err) || errors.Is(err, errOffline) {
		reported = v.reportBadNames(faults) || reported
	}
	if reported {
		return nil, nil //nolint:nilnil // faults has the cause
	}
	if isUnsatisfiable(err) && r.Offline && v.sawServer.Load() {
		err = fmt.Errorf("%w; a repository may have others, but %w:\n%v", errNoSolution, errOffline, err) //nolint:errorlint // it is no longer the user's fault
	}
	return nil, err
}

func isUnsatisfiable(err error) bool {
	_, is := errors.AsType[*resolver.UnsatisfiableError](err)
	return is
}

// solve chooses versions for what the project names and for some implied modules, and places them.
func (v *solverSource) solve(implied []spec.Name) (*choice, error) {
	problem := v.problem()
	for _, name := range implied {
		problem.Wanted[string(name)] = version.Constraint{}
	}
	solution, err := resolver.Solve(v.ctx, v, problem)
	if err != nil {
		return nil, err
	}
	chosen := &choice{solverSource: v, overruled: solution.Overruled}
	chosen.parsed, err = v.readAll(solution.Versions)
	if err != nil {
		return nil, err
	}
	v.install(chosen.parsed)
	v.project.Place(new(yamldoc.Faults)) // Validate reports these faults
	return chosen, nil
}

func (v *solverSource) problem() resolver.Problem {
	stated := v.project.Spec.Resolution
	problem := resolver.Problem{
		Wanted:           map[string]version.Constraint{},
		Pins:             map[string]version.Version{},
		Strategy:         resolver.Strategy(stated.Strategy),
		ConflictStrategy: resolver.ConflictStrategy(stated.ConflictStrategy),
		AllowPrerelease:  stated.AllowPrerelease,
		MaxDepth:         stated.MaxDepth,
	}
	for _, use := range v.project.Spec.Named() {
		problem.Wanted[string(use.Name)] = v.project.Spec.Modules[use.Name].Constraint
	}
	if problem.Strategy == resolver.Strict || stated.PinVersions && !v.Update.All {
		for _, name := range slices.Sorted(maps.Keys(v.current.Modules)) {
			problem.Pins[name] = v.current.Modules[name].Version
			if v.updates(spec.Name(name)) {
				problem.Update = append(problem.Update, name)
			}
		}
	}
	// Settling a conflict anew could move anything, which an update of some modules must not.
	inherits := v.lockedOnly || v.updatesAny() && !v.Update.All
	for _, o := range v.current.Overruled {
		if inherits && o.Strategy == problem.ConflictStrategy {
			problem.Overruled = append(problem.Overruled, o.Overrule)
		}
	}
	if v.lockedOnly { // nothing is overruled just to keep a pin
		problem.ConflictStrategy = resolver.Stop
	}
	return problem
}

func (v *solverSource) readAll(versions map[string]version.Version) (map[spec.Name]parsedModule, error) {
	names := slices.Sorted(maps.Keys(versions))
	if err := parallel.Each(names, parallelModules, func(name string) error {
		e := v.candidate(spec.Name(name), versions[name])
		got, err := v.read(e)
		if err != nil || e.listing == nil {
			return err
		}
		if listed := e.repository.server.cachedInfo(e).Summary; listed != nil {
			if err = got.checkSummary(*listed); err != nil { // the repository may yet be corrected
				e.repository.server.updateInfo(e, func(f *versionInfo) { *f = versionInfo{} })
			}
		}
		return err
	}); err != nil {
		return nil, err
	}
	parsed := map[spec.Name]parsedModule{}
	for name, at := range versions {
		parsed[spec.Name(name)], _ = v.read(v.candidate(spec.Name(name), at)) // it was read just above
	}
	return parsed, nil
}

// install makes readings the project's modules.
func (r *run) install(parsed map[spec.Name]parsedModule) {
	r.project.Modules = map[spec.Name]render.Module{}
	r.project.Unread = nil
	for _, name := range slices.Sorted(maps.Keys(parsed)) {
		if module := parsed[name].module; module != nil {
			r.project.Modules[name] = *module
		} else {
			r.project.Unread = append(r.project.Unread, name)
		}
	}
}

// lock returns the modules' part of the lock.
func (c *choice) lock() lockfile.Lock {
	next := lockfile.New()
	named := c.solverSource.named()
	required := c.solverSource.required()
	for name, r := range c.parsed {
		if r.module != nil {
			next.Modules[string(name)] = lockfile.Module{
				Version:      r.Version,
				Repository:   string(r.repository.Name),
				Digest:       r.digest,
				Dependencies: r.module.Constraints(),
				Ref:          r.repository.ref(),
				Commit:       r.Commit,
				PassedOver:   r.repository.above,
				Implied:      required[name] && !named[name],
			}
		}
	}
	for _, o := range c.overruled {
		next.Overruled = append(next.Overruled, lockfile.Overrule{
			Overrule: o,
			Strategy: resolver.ConflictStrategy(c.solverSource.project.Spec.Resolution.ConflictStrategy),
		})
	}
	return next
}
