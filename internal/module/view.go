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

// view is the repositories as the solver sees them.
type view struct {
	*run
	// held shows a pinned module at that version alone, which takes no request, and trusts
	// cached listings. Otherwise every listing is fresh.
	held   bool
	stocks parallel.Once[spec.Name, stock]
	// sawServer means that some answer is only as good as a server's.
	sawServer atomic.Bool
}

// stock is what can be had of a module.
type stock struct {
	// repository is nil if none has the module.
	repository *openRepository
	editions   map[version.Version]edition
	given      bool
}

func (s stock) versions() []version.Version {
	return slices.SortedFunc(maps.Keys(s.editions), version.Version.Compare)
}

// List is for the solver.
func (v *view) List(ctx context.Context, module string) (resolver.Listing, error) {
	s, err := await(ctx, v.run, func() (stock, error) { return v.stock(spec.Name(module)) })
	if err != nil || s.repository == nil {
		return resolver.Listing{}, err
	}
	return resolver.Listing{Repository: string(s.repository.Name), Priority: s.repository.Priority, Versions: s.versions(), Given: s.given}, nil
}

// Describe is for the solver.
func (v *view) Describe(ctx context.Context, module string, at version.Version) (resolver.Release, error) {
	summary, err := await(ctx, v.run, func() (spec.Summary, error) { return v.summary(v.edition(spec.Name(module), at)) })
	if fault.KindOf(err) == fault.Invalid && v.edition(spec.Name(module), at).listing != nil && !new(yamldoc.Faults).Absorb(err) {
		err = fault.WithHint(err, fmt.Sprintf(`to pass over that version, add modules: {%s: "!=%s"}`, module, at))
	}
	release := resolver.Release{Dependencies: map[string]version.Constraint{}, Unusable: summary.Unusable()}
	for name, constraint := range summary.Dependencies {
		release.Dependencies[string(name)] = constraint.Constraint
	}
	return release, err
}

// edition returns one that List has shown.
func (v *view) edition(name spec.Name, at version.Version) edition {
	s, _ := v.stock(name) // it has been had before
	return s.editions[at]
}

func (v *view) stock(name spec.Name) (stock, error) {
	return v.stocks.Get(name, func() (stock, error) {
		pin, stands := v.standingPin(name)
		if !stands {
			return v.search(name)
		}
		if pin.repository.server == nil {
			return v.stockIn(pin.repository, name)
		}
		v.sawServer.Store(true)
		alone := stock{pin.repository, map[version.Version]edition{pin.Version: pin}, pin.repository.ref() != ""}
		if v.held {
			return alone, nil
		}
		found, err := v.search(name)
		if errors.Is(err, errOffline) || err == nil && found.repository == nil {
			return alone, nil
		} else if err == nil {
			// The pin stays what it is, though a branch has moved on or another repository has the name now.
			found.editions[pin.Version] = pin
		}
		return found, err
	})
}

// gatherStocks asks for several at once.
func (v *view) gatherStocks(names []spec.Name) error {
	return parallel.Each(names, parallelModules, func(name spec.Name) error {
		if _, err := v.stock(name); err != nil {
			return fmt.Errorf("looking for the module %s: %w", name, err)
		}
		return nil
	})
}

// search returns the stock of the first repository that has the name at all.
func (v *view) search(name spec.Name) (stock, error) {
	for _, repository := range v.repositories {
		if found, err := v.stockIn(repository, name); err != nil || found.repository != nil {
			return found, err
		}
	}
	return stock{}, nil
}

func (v *view) stockIn(in *openRepository, name spec.Name) (stock, error) {
	if in.server == nil {
		return localStock(in, name)
	}
	v.sawServer.Store(true)
	listed, err := in.server.list(name, !v.held)
	if err != nil || listed.Absent {
		return stock{}, in.blame(err)
	}
	found := stock{in, map[version.Version]edition{}, in.ref() != ""}
	for _, release := range listed.Releases {
		found.editions[release.Version] = edition{name: name, repository: in, Release: release, listing: listed}
	}
	return found, nil
}

func localStock(in *openRepository, name spec.Name) (stock, error) {
	copies, err := in.copies(name)
	if err != nil || len(copies) == 0 {
		return stock{}, err
	}
	found := stock{in, map[version.Version]edition{}, copies[0].Version.IsZero()}
	for _, c := range copies {
		e := in.local(name, c)
		if found.given {
			summary, err := e.folder.Summary()
			if e.Version = summary.Version; e.Version.IsZero() && err == nil { // a newer format, which reading it says
				var faults yamldoc.Faults
				e.folder.Read(&faults)
				err = faults.Err()
			}
			if err != nil {
				return stock{}, err
			}
		}
		found.editions[e.Version] = e
	}
	return found, nil
}

// standingPin returns a module's pin, if it is to be kept and the project would still take
// the module from that repository. It makes no request: a server that was passed over then
// is passed over now.
func (r *run) standingPin(name spec.Name) (edition, bool) {
	pin, pinned := r.current.Modules[string(name)]
	if !pinned || r.updates(name) || !r.Offline && !r.project.Spec.Resolution.PinVersions {
		return edition{}, false
	}
	for _, repo := range r.repositories {
		own, askable := string(repo.Name) == pin.Repository, repo.server == nil && repo.missing == nil
		switch {
		case askable:
			if copies, err := repo.copies(name); err != nil || len(copies) > 0 || own {
				return edition{name: name, repository: repo}, own && len(copies) > 0
			}
		case own:
			e := edition{name: name, repository: repo, Release: repository.Release{Version: pin.Version, Commit: pin.Commit}}
			return e, repo.server != nil && pin.Digest != "" && pin.Ref == repo.ref()
		case !slices.Contains(pin.PassedOver, string(repo.Name)):
			return edition{}, false
		}
	}
	return edition{}, false
}
