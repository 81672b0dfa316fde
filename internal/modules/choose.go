package modules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/lock"
	"github.com/outfit/outfit/internal/parallel"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/resolve"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/version"
	"github.com/outfit/outfit/internal/words"
)

// choice is an edition of each module that the project needs.
type choice struct {
	view      *view
	readings  map[spec.Name]reading
	overruled []resolve.Overrule
}

// resolve tries the pins as they are, which takes no request, and only then looks further.
// With no choice, there is an error or there are new faults.
func (r *run) resolve(faults *document.Faults) (*choice, error) {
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
		err = fmt.Errorf("the versions that are known here don't fit; a repository may have others, but %w:\n%v", errOffline, err) //nolint:errorlint // it is no longer the user's fault
	}
	return nil, err
}

func isUnsatisfiable(err error) bool {
	_, is := errors.AsType[*resolve.UnsatisfiableError](err)
	return is
}

// choose solves, and solves again for as long as requirements bring in modules of their name.
func (v *view) choose() (*choice, error) {
	problem := v.problem()
	for {
		solution, err := resolve.Solve(v.ctx, v, problem)
		if err != nil {
			return nil, err
		}
		chosen := &choice{view: v, overruled: solution.Overruled}
		if chosen.readings, err = v.readAll(solution.Versions); err != nil {
			return nil, err
		}
		v.install(chosen.readings)
		v.project.Place(new(document.Faults)) // validating reports them
		implied, err := v.existing(v.project.Placement.Unanswered)
		if err != nil {
			return nil, err
		}
		if len(implied) == 0 {
			chosen.dropUnneeded()
			return chosen, nil
		}
		for _, name := range implied {
			problem.Wanted[string(name)] = version.Constraint{}
		}
	}
}

func (v *view) problem() resolve.Problem {
	stated := v.project.Spec.Resolution
	problem := resolve.Problem{
		Wanted: map[string]version.Constraint{}, Pins: map[string]version.Version{},
		Strategy: resolve.Strategy(stated.Strategy), ConflictStrategy: resolve.ConflictStrategy(stated.ConflictStrategy),
		AllowPrerelease: stated.AllowPrerelease, MaxDepth: stated.MaxDepth,
	}
	for _, use := range v.project.Spec.Named() {
		problem.Wanted[string(use.Name)] = v.project.Spec.Modules[use.Name].Constraint
	}
	if problem.Strategy == resolve.Strict || stated.PinVersions && !v.Update.All {
		for _, name := range slices.Sorted(maps.Keys(v.current.Modules)) {
			if problem.Pins[name] = v.current.Modules[name].Version; v.updates(spec.Name(name)) {
				problem.Update = append(problem.Update, name)
			}
		}
	}
	if v.held {
		// Nothing is overruled just to keep a pin, but what was overruled stays so.
		for _, o := range v.current.Overruled {
			if o.Strategy == problem.ConflictStrategy {
				problem.Overruled = append(problem.Overruled, o.Overrule)
			}
		}
		problem.ConflictStrategy = resolve.Stop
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
			return got.agreesWith(*listed)
		}
		return nil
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

// existing returns the names that some repository has. Those in the lock come first, by
// themselves, since they may provide the rest and spare asking.
func (v *view) existing(names []spec.Name) ([]spec.Name, error) {
	locked := slices.DeleteFunc(slices.Clone(names), func(name spec.Name) bool { return v.current.Modules[string(name)].Version.IsZero() })
	for _, tried := range [][]spec.Name{locked, names} {
		if err := v.gatherStocks(tried); err != nil {
			return nil, fmt.Errorf("nothing provides %s; %w", words.Some(tried), err)
		}
		found := slices.DeleteFunc(slices.Clone(tried), func(name spec.Name) bool {
			s, _ := v.stock(name) // it was had just above
			_, chosen := v.project.Modules[name]
			return s.repository == nil || chosen
		})
		if len(found) > 0 {
			return found, nil
		}
	}
	return nil, nil
}

// dropUnneeded drops what was brought in for a version that a later solve gave up.
func (c *choice) dropUnneeded() {
	p, needed := c.view.project, map[spec.Name]bool{}
	var need func(spec.Name)
	need = func(name spec.Name) {
		if module, read := p.Modules[name]; !needed[name] && read {
			needed[name] = true
			for dependency := range module.Dependencies {
				need(dependency)
			}
		}
	}
	for name := range p.Spec.Modules {
		need(name)
	}
	for _, node := range p.Placement.Nodes {
		for _, placed := range node {
			need(placed.Module)
		}
	}
	for _, use := range p.Spec.EveryNode {
		need(use.Name)
	}
	maps.DeleteFunc(c.readings, func(name spec.Name, r reading) bool { return !needed[name] && r.module != nil })
	c.overruled = slices.DeleteFunc(c.overruled, func(o resolve.Overrule) bool { return !needed[spec.Name(cmp.Or(o.Dropped.By, o.Module))] })
	c.view.install(c.readings)
}

// lock returns the modules' part of the lock.
func (c *choice) lock() lock.Lock {
	next := lock.New()
	for name, r := range c.readings {
		if r.module != nil {
			next.Modules[string(name)] = lock.Module{
				Version: r.Version, Repository: string(r.repository.Name), Digest: r.digest, Dependencies: r.module.Constraints(),
				Ref: r.repository.ref(), Commit: r.Commit, PassedOver: r.repository.above,
			}
		}
	}
	for _, o := range c.overruled {
		next.Overruled = append(next.Overruled, lock.Overrule{Overrule: o, Strategy: resolve.ConflictStrategy(c.view.project.Spec.Resolution.ConflictStrategy)})
	}
	return next
}
