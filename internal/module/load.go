// Package module takes a project's modules from its repositories: it resolves their versions, fetches them
// and verifies them against the lock. It also searches and publishes.
package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

const parallelModules = 64

var (
	errOffline    = errors.New("--offline forbids contacting it")
	errNoSolution = errors.New("the versions that are known here don't fit")
)

// Options come from the command line.
type Options struct {
	// Offline forbids contacting any repository.
	Offline bool
	// Locked means that the caller won't change the lock.
	Locked    bool
	Update    lockfile.Update
	Overrides []project.Override
	Progress  progress.Reporter
	Now       func() time.Time
}

// run holds one command's state of the project's repositories.
type run struct {
	Options
	project      *project.Project
	current      lockfile.Lock
	repositories []*openRepository
	// trustsCache skips fetching an updated module again if its version stays the same.
	trustsCache bool

	// Requests belong to the run rather than to the solver, which drops those that it
	// guessed wrong: their answers are shared, and a later solve may need them.
	ctx     context.Context
	cancel  context.CancelFunc
	pending sync.WaitGroup
	// neededListing means that the lock alone wasn't enough.
	neededListing atomic.Bool

	contents parallel.Once[candidate, content]
	parsed   parallel.Once[candidate, parsedModule]
}

func start(ctx context.Context, p *project.Project, options Options) *run {
	r := &run{Options: options, project: p, current: lockfile.New()}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.repositories = r.openRepositories()
	return r
}

// cancelRequests stops the requests that are left, and allows no more.
func (r *run) cancelRequests() {
	r.cancel()
	r.pending.Wait()
	r.Offline = true
}

// end saves the cached listings.
func (r *run) end() {
	r.cancelRequests()
	for _, repository := range r.repositories {
		if repository.server == nil {
			continue
		}
		if err := repository.server.save(); err != nil {
			r.Progress.Warn(fmt.Sprintf("the listings of %s can't be cached: %v", repository.Name, err))
		}
	}
}

// Load reads a project, resolves and fetches its modules, and validates it all. It never
// writes the lock.
func Load(ctx context.Context, folder string, options Options) (*project.Project, error) {
	return load(ctx, folder, options, false)
}

// Check is Load with no repository contacted: a module that would take one is left in the
// project's Unread. It also validates the modules in ./modules that nothing names.
func Check(ctx context.Context, folder string, options Options) (*project.Project, error) {
	options.Offline = true
	return load(ctx, folder, options, true)
}

func load(ctx context.Context, folder string, options Options, checking bool) (*project.Project, error) {
	var faults yamldoc.Faults
	p, err := project.Read(folder, &faults, options.Overrides...)
	if err != nil {
		return nil, err
	}
	// A file with faults may have lost a repository, and another's module must not take its place.
	unreliable := p.Spec == nil || len(faults) > 0 && p.Spec.Source.Has("repositories")
	if unreliable && p.Spec != nil {
		p.Spec.Repositories = nil
	}
	r := start(ctx, p, options)
	defer r.end()
	if current, err := p.ReadLock(); err == nil {
		r.current = current
	} else if !faults.Absorb(err) {
		faults.Addf(yamldoc.Start(project.LockFile), "%v", err)
	}
	p.ReadState(&faults)
	r.Offline = r.Offline || len(faults) > 0
	if p.Spec != nil {
		err = r.loadModules(unreliable, &faults)
		p.Validate(&faults)
		r.checkSettings(&faults)
	}
	if checking {
		r.checkUnused(&faults)
	}
	if checking && errors.Is(err, errNoSolution) {
		r.markPinsUnchecked(err)
	}
	if errors.Is(err, errOffline) && (checking || len(faults) > 0) {
		return p, faults.Err()
	}
	if err != nil && len(faults) > 0 {
		err = fmt.Errorf("%w\n%w", faults.Err(), err)
	}
	if err == nil {
		err = cmp.Or(faults.Err(), p.CheckOverrides())
	}
	return p, err
}

// loadModules gives the project its modules. If they can't be resolved, it loads those that are available
// locally, so that their faults are reported too.
func (r *run) loadModules(unreliable bool, faults *yamldoc.Faults) error {
	if unreliable {
		r.loadAvailable(faults)
		return nil
	}
	chosen, err := r.resolve(faults)
	if chosen == nil {
		r.loadAvailable(faults)
		return r.asOutOfDate(err)
	}
	r.project.Locked = chosen.lock()
	for _, parsedModule := range chosen.parsed {
		*faults = append(*faults, parsedModule.faults...)
	}
	for _, o := range r.project.Locked.Overruled {
		r.Progress.Warn(fmt.Sprintf("conflict_strategy %s: %s; it gets %s",
			o.Strategy, o.Overrule, r.project.Modules[spec.Name(o.Module)].Version))
	}
	chosen.warn()
	return nil
}

// asOutOfDate is for --locked: once the lock has proved not to be enough, it is out of date even if the
// look-up failed.
func (r *run) asOutOfDate(err error) error {
	if err == nil || !r.Locked || !r.neededListing.Load() || fault.KindOf(err) != fault.Failed || r.updatesAny() ||
		!r.project.Spec.Resolution.PinVersions {
		return err
	}
	return fault.WithHint(fault.Differs.Errorf("%s is out of date, and what it lacks can't be looked up: %w",
		project.LockFile, err),
		"run `outfit lock` and commit the result")
}

func (r *run) updates(name spec.Name) bool {
	return r.Update.All || slices.Contains(r.Update.Names, string(name))
}

func (r *run) updatesAny() bool {
	return r.Update.All || slices.ContainsFunc(r.Update.Names, func(name string) bool {
		return !r.current.Modules[name].Version.IsZero()
	})
}

// await does work on the run's behalf, and waits for it no longer than ctx lasts.
func await[T any](ctx context.Context, r *run, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	r.pending.Go(func() {
		value, err := work()
		done <- outcome{value, err}
	})
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}
