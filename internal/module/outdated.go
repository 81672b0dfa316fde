package module

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// Lag is a module that an update would move, or that has a newer version.
type Lag struct {
	Name    spec.Name       `json:"name"`
	Current version.Version `json:"current"`
	// Wanted is what updating everything would give, and zero if that would drop the module.
	Wanted version.Version `json:"wanted,omitzero"`
	Latest version.Version `json:"latest"`
	// Repository is where it would come from, and Commit is set if a branch has moved there.
	Repository string `json:"repository"`
	Commit     string `json:"commit,omitempty"`
	// HeldBy are the constraints that would still keep it from Latest.
	HeldBy []Demand `json:"held_by"`
	// Reason says why Wanted isn't Latest, where no constraint does.
	Reason string `json:"reason,omitempty"`
}

// Outdated asks the repositories about each of a loaded project's modules.
func Outdated(ctx context.Context, p *project.Project, options Options) ([]Lag, error) {
	written, err := p.ReadLock()
	if err != nil {
		return nil, err
	}
	// What is current is what the lock says, or for a module that it lacks, what it would say.
	current := lockfile.New()
	for name, pin := range p.Locked.Modules {
		current.Modules[name] = pin
		if !written.Modules[name].Version.IsZero() {
			current.Modules[name] = written.Modules[name]
		}
	}
	updated := *p
	options.Update = lockfile.Update{All: true}
	r := start(ctx, &updated, options)
	defer r.end()
	r.current = current
	r.trustsCache = true
	var faults yamldoc.Faults
	chosen, err := r.resolve(&faults)
	if chosen == nil {
		return nil, cmp.Or(err, faults.Err())
	}
	updated.Locked = chosen.lock()
	names := slices.Sorted(maps.Keys(p.Modules))
	constraints := constraintsOn(&updated)
	if err := chosen.solverSource.loadInventories(names); err != nil {
		return nil, err
	}
	lags := []Lag{}
	for _, name := range names {
		s, _ := chosen.solverSource.inventory(name) // it is already loaded
		was := current.Modules[string(name)]
		would := updated.Locked.Modules[string(name)]
		lag := Lag{
			Name:       name,
			Current:    was.Version,
			Wanted:     would.Version,
			Repository: cmp.Or(would.Repository, was.Repository),
			HeldBy:     []Demand{},
		}
		lag.Latest = s.latest(p.Spec.Resolution.AllowPrerelease, was.Version, would.Version)
		if would.Commit != was.Commit {
			lag.Commit = would.Commit
		}
		for _, demand := range constraints[name] {
			if !demand.Overruled && !demand.Constraint.Holds(lag.Latest) {
				lag.HeldBy = append(lag.HeldBy, demand)
			}
		}
		if len(lag.HeldBy) == 0 && lag.Wanted != lag.Latest && !lag.Wanted.IsZero() {
			lag.Reason = chosen.solverSource.whyNot(name, lag.Latest)
		}
		if lag.Latest != lag.Current || lag.Wanted != lag.Current || lag.Commit != "" || lag.Repository != was.Repository {
			lags = append(lags, lag)
		}
	}
	return lags, nil
}

func (v *solverSource) whyNot(name spec.Name, latest version.Version) string {
	e := v.candidate(name, latest)
	if strategy := v.project.Spec.Resolution.Strategy; strategy != spec.Strategy(resolver.Latest) {
		return "the strategy is " + string(strategy)
	} else if e.repository == nil || latest.IsPrerelease() && !v.project.Spec.Resolution.AllowPrerelease {
		return latest.String() + " can no longer be chosen"
	}
	summary, _ := v.summary(e) // the solver has read it, on its way to a lower one
	return fmt.Sprintf("%s %s", latest, cmp.Or(summary.Unusable(), "has dependencies that don't fit"))
}

// latest returns the highest of the listed versions and those in use.
func (s inventory) latest(prereleases bool, inUse ...version.Version) version.Version {
	listed := slices.DeleteFunc(s.versions(), func(v version.Version) bool { return v.IsPrerelease() && !prereleases })
	return slices.MaxFunc(append(listed, inUse...), version.Version.Compare)
}
