package module

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project/spec"
)

// solverSource presents the repositories to the solver.
type solverSource struct {
	*run
	// lockedOnly offers a pinned module at only its pinned version, which needs no request, and trusts
	// cached listings. Otherwise every listing is fetched again.
	lockedOnly  bool
	inventories parallel.Once[spec.Name, inventory]
	// sawServer means that some answer came from a remote repository or its cache.
	sawServer atomic.Bool
}

// inventory is the versions of a module that are available.
type inventory struct {
	// repository is nil if none has the module.
	repository *openRepository
	candidates map[version.Version]candidate
	fixed      bool
}

func (s inventory) versions() []version.Version {
	return slices.SortedFunc(maps.Keys(s.candidates), version.Version.Compare)
}

// List implements resolver.Source.
func (v *solverSource) List(ctx context.Context, module string) (resolver.Listing, error) {
	s, err := await(ctx, v.run, func() (inventory, error) { return v.inventory(spec.Name(module)) })
	if err != nil || s.repository == nil {
		return resolver.Listing{}, err
	}
	return resolver.Listing{
		Repository: string(s.repository.Name),
		Priority:   s.repository.Priority,
		Versions:   s.versions(),
		Given:      s.fixed,
	}, nil
}

// Describe implements resolver.Source.
func (v *solverSource) Describe(ctx context.Context, module string, at version.Version) (resolver.Release, error) {
	summary, err := await(ctx, v.run, func() (spec.Summary, error) { return v.summary(v.candidate(spec.Name(module), at)) })
	if fault.KindOf(err) == fault.Invalid && v.candidate(spec.Name(module), at).listing != nil && !new(yamldoc.Faults).Absorb(err) {
		err = fault.WithHint(err, fmt.Sprintf(`to pass over that version, add modules: {%s: "!=%s"}`, module, at))
	}
	release := resolver.Release{Dependencies: map[string]version.Constraint{}, Unusable: summary.Unusable()}
	for name, constraint := range summary.Dependencies {
		release.Dependencies[string(name)] = constraint.Constraint
	}
	return release, err
}

// candidate returns a version that List has offered.
func (v *solverSource) candidate(name spec.Name, at version.Version) candidate {
	s, _ := v.inventory(name) // it is already loaded
	return s.candidates[at]
}

func (v *solverSource) inventory(name spec.Name) (inventory, error) {
	return v.inventories.Get(name, func() (inventory, error) {
		pin, valid := v.validPin(name)
		if !valid {
			return v.search(name)
		}
		if pin.repository.server == nil {
			return v.inventoryIn(pin.repository, name)
		}
		v.sawServer.Store(true)
		alone := inventory{pin.repository, map[version.Version]candidate{pin.Version: pin}, pin.repository.ref() != ""}
		if v.lockedOnly {
			return alone, nil
		}
		found, err := v.search(name)
		if errors.Is(err, errOffline) || err == nil && found.repository == nil {
			return alone, nil
		} else if err == nil {
			// The pin stays what it is, though a branch has moved on or another repository has the name now.
			found.candidates[pin.Version] = pin
		}
		return found, err
	})
}

// loadInventories lists several modules at once.
func (v *solverSource) loadInventories(names []spec.Name) error {
	return parallel.Each(names, parallelModules, func(name spec.Name) error {
		if _, err := v.inventory(name); err != nil {
			return fmt.Errorf("looking for the module %s: %w", name, err)
		}
		return nil
	})
}

// search returns the inventory of the first repository that has the module.
func (v *solverSource) search(name spec.Name) (inventory, error) {
	for _, repository := range v.repositories {
		if found, err := v.inventoryIn(repository, name); err != nil || found.repository != nil {
			return found, err
		}
	}
	return inventory{}, nil
}

func (v *solverSource) inventoryIn(in *openRepository, name spec.Name) (inventory, error) {
	if in.isBuiltin() {
		return v.builtinInventory(in, name)
	}
	if in.server == nil {
		return localInventory(in, name)
	}
	v.sawServer.Store(true)
	listed, err := in.server.list(name, !v.lockedOnly)
	if err != nil || listed.Absent {
		return inventory{}, in.wrapError(err)
	}
	found := inventory{in, map[version.Version]candidate{}, in.ref() != ""}
	for _, release := range listed.Releases {
		found.candidates[release.Version] = candidate{name: name, repository: in, Release: release, listing: listed}
	}
	return found, nil
}

func localInventory(in *openRepository, name spec.Name) (inventory, error) {
	copies, err := in.copies(name)
	if err != nil || len(copies) == 0 {
		return inventory{}, err
	}
	found := inventory{in, map[version.Version]candidate{}, copies[0].Version.IsZero()}
	for _, c := range copies {
		e := in.local(name, c)
		if found.fixed {
			summary, err := e.folder.Summary()
			e.Version = summary.Version
			if e.Version.IsZero() && err == nil { // a newer format, which reading it says
				var faults yamldoc.Faults
				e.folder.Read(&faults)
				err = faults.Err()
			}
			if err != nil {
				return inventory{}, err
			}
		}
		found.candidates[e.Version] = e
	}
	return found, nil
}

// validPin returns a module's pin, if it isn't being updated and the project would still take the module
// from that repository. It makes no request: a server that lacked the module when it was locked is taken
// to lack it still.
func (r *run) validPin(name spec.Name) (candidate, bool) {
	pin, pinned := r.current.Modules[string(name)]
	if !pinned || r.updates(name) || !r.Offline && !r.project.Spec.Resolution.PinVersions {
		return candidate{}, false
	}
	for _, repo := range r.repositories {
		own := string(repo.Name) == pin.Repository
		readable := repo.server == nil && repo.missing == nil
		switch {
		case readable:
			if copies, err := repo.copies(name); err != nil || len(copies) > 0 || own {
				return candidate{name: name, repository: repo}, own && len(copies) > 0
			}
		case own:
			e := candidate{name: name, repository: repo, Release: repository.Release{Version: pin.Version, Commit: pin.Commit}}
			return e, repo.server != nil && pin.Digest != "" && pin.Ref == repo.ref()
		case !slices.Contains(pin.PassedOver, string(repo.Name)):
			return candidate{}, false
		}
	}
	return candidate{}, false
}
