package module

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project/spec"
)

// An implied module is one that is installed because a module requires its name, and nothing
// else provides that. Which ones there are is known only once versions have been chosen.

// choose starts from the implied modules in the lock, so that their pins and constraints count at once.
func (v *solverSource) choose() (*choice, error) {
	var locked []spec.Name
	named := v.named()
	for _, name := range slices.Sorted(maps.Keys(v.current.Modules)) {
		if v.current.Modules[name].Implied && !named[spec.Name(name)] {
			locked = append(locked, spec.Name(name))
		}
	}
	chosen, err := v.solveWithImplied(locked)
	if err != nil && len(locked) > 0 && (!v.lockedOnly || !isUnsatisfiable(err)) { // one that is no longer needed may be to blame
		return v.solveWithImplied(nil)
	}
	return chosen, err
}

// named returns the modules that outfit.yaml names.
func (r *run) named() map[spec.Name]bool {
	named := map[spec.Name]bool{}
	for _, use := range r.project.Spec.Named() {
		named[use.Name] = true
	}
	return named
}

// solveWithImplied solves repeatedly, until the implied modules are exactly those that the solution needs.
func (v *solverSource) solveWithImplied(implied []spec.Name) (*choice, error) {
	var added []spec.Name
	withdrawn := map[spec.Name]bool{}
	for {
		chosen, err := v.solve(slices.Concat(implied, added))
		if isUnsatisfiable(err) && len(added) > 1 { // the first may provide the rest
			added = added[:1]
			continue
		}
		implied = append(implied, added...)
		if err != nil {
			return nil, explainImplied(err, implied)
		}
		added, err = v.existing(v.project.Placement.Unanswered)
		if err != nil {
			return nil, err
		} else if len(added) > 0 {
			continue
		}
		before := len(implied)
		required := v.required()
		// Each is withdrawn only once, so that this ends.
		implied = slices.DeleteFunc(implied, func(name spec.Name) bool {
			unneeded := !required[name] && !withdrawn[name]
			withdrawn[name] = withdrawn[name] || unneeded
			return unneeded
		})
		if len(implied) == before {
			chosen.dropUnneeded()
			return chosen, nil
		}
	}
}

// required returns the modules that a requirement has put on some node.
func (r *run) required() map[spec.Name]bool {
	required := map[spec.Name]bool{}
	for _, node := range r.project.Placement.Nodes {
		for _, placed := range node {
			if placed.Cause == wiring.Requirement {
				required[placed.Use.Module] = true
			}
		}
	}
	return required
}

func explainImplied(err error, implied []spec.Name) error {
	unsolved, is := errors.AsType[*resolver.UnsatisfiableError](err)
	for _, name := range implied {
		if is && slices.ContainsFunc(unsolved.Sentences, func(s string) bool {
			return strings.HasPrefix(s, fmt.Sprintf("the project needs %s,", name))
		}) {
			unsolved.Sentences = append(unsolved.Sentences,
				fmt.Sprintf("(%s is needed because a module has it under `requires`, and nothing else provides it)",
					name))
		}
	}
	return err
}

// existing returns the names that some repository has. It tries those in the lock first, since they may
// provide the rest and so save requests.
func (v *solverSource) existing(names []spec.Name) ([]spec.Name, error) {
	locked := slices.DeleteFunc(slices.Clone(names), func(name spec.Name) bool {
		return v.current.Modules[string(name)].Version.IsZero()
	})
	for _, tried := range [][]spec.Name{locked, names} {
		if err := v.loadInventories(tried); err != nil {
			return nil, fmt.Errorf("nothing provides %s; %w", text.Some(tried), err)
		}
		found := slices.DeleteFunc(slices.Clone(tried), func(name spec.Name) bool {
			s, _ := v.inventory(name) // it is already loaded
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
	p := c.solverSource.project
	needed := map[spec.Name]bool{}
	var need func(spec.Name)
	need = func(name spec.Name) {
		if module, read := p.Modules[name]; !needed[name] && read {
			needed[name] = true
			for dependency := range module.Dependencies {
				need(dependency)
			}
		}
	}
	for name := range c.solverSource.named() {
		need(name)
	}
	for _, node := range p.Placement.Nodes {
		for _, placed := range node {
			need(placed.Use.Module)
		}
	}
	maps.DeleteFunc(c.parsed, func(name spec.Name, r parsedModule) bool { return !needed[name] && r.module != nil })
	c.overruled = slices.DeleteFunc(c.overruled, func(o resolver.Overrule) bool {
		return !needed[spec.Name(cmp.Or(o.Dropped.By, o.Module))]
	})
	c.solverSource.install(c.parsed)
}
