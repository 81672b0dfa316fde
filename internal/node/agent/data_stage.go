package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/dataswap"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// stage is a second set of a module's data, and the copies of its containers that work on that. They have no
// network, and can write nothing else. Its user holds the data's lock.
type stage struct {
	*node
	// patience is how long a copy may take to become ready.
	patience time.Duration
	places   []stagedPlace
}

type stagedPlace struct {
	dataPlace
	store store
}

func (n *node) newStage(module resource.Module) *stage {
	return &stage{node: n, patience: cmp.Or(time.Duration(module.Timeout), machine.StepTimeout)}
}

// add gives a place an empty store. One that is to be swapped in must lie beside it.
func (s *stage) add(ctx context.Context, place dataPlace, toSwap bool) (added store, err error) {
	if toSwap {
		added, err = s.storeBeside(ctx, place, scratchSuffix(), s.makeScratch)
	} else {
		added, err = s.blankStore(ctx)
	}
	if err == nil && !place.isFile {
		err = dataswap.CopyAttributes(place.path, added.Path)
	}
	s.places = append(s.places, stagedPlace{place, added})
	return added, err
}

// addManagedFiles gives each store today's files of Outfit's, since a backup has none.
func (s *stage) addManagedFiles() error {
	for _, place := range s.places {
		for _, name := range s.managedIn(place.dataPlace) {
			if err := dataswap.CopyEntry(place.path, place.store.Path, name); err != nil {
				return fmt.Errorf("copying %s: %w", filepath.Join(place.Source, name), err)
			}
		}
	}
	return nil
}

// whileRoom returns a context that ends before a store fills a disk, which live data may share.
func (s *stage) whileRoom(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx) // which ends those below it
	for _, place := range s.places {
		ctx, _ = whileRoom(ctx, place.store.Path)
	}
	return ctx, cancel
}

// stagedMount returns what a copy gets in place of one of its container's mounts, if the stage has that data.
func (s *stage) stagedMount(mount resource.Volume) (_ resource.Volume, isStaged bool) {
	for _, place := range s.places {
		below, err := filepath.Rel(s.Root().Real(place.Source), mount.Source)
		switch {
		case place.isFile && below == ".":
			return place.store.mountAt(mount.Target, filepath.Base(place.path)), true
		case mount.Source == place.Source || below == ".":
			return place.store.mountAt(mount.Target, ""), true
		case place.IsFolder() && !mount.Named() && err == nil && filepath.IsLocal(below):
			// A link in restored data must not lead the engine to live data.
			resolved := host.Resolve(filepath.Join(place.store.Path, below))
			if _, err := os.Stat(resolved); err == nil && resource.Path(resolved).Within(resource.Path(host.Resolve(place.store.Path))) {
				return resource.Volume{Source: resolved, Target: mount.Target, Options: "z"}, true
			}
		}
	}
	return mount, false
}

// copyOf returns a copy of a container on the staged data. With a nil command it runs its own.
func (s *stage) copyOf(ctx context.Context, r resource.Resource, command *resource.DataCommand) (engine.Spec, error) {
	spec, err := s.isolatedCopy(ctx, r, command)
	if err != nil {
		return spec, err
	}
	var mounts []resource.Volume
	for _, mount := range spec.Volumes {
		staged, isStaged := s.stagedMount(mount)
		info, statErr := os.Stat(mount.Source)
		switch {
		case isStaged:
		case !mount.Named() && (statErr != nil || !info.IsDir() && !info.Mode().IsRegular()): // a socket leads out of the copy
			continue
		case mount.ReadOnly():
		case !mount.Named() && !info.IsDir():
			staged.Options = "ro"
		default:
			blank, err := s.blankStore(ctx)
			if err == nil && !mount.Named() {
				err = dataswap.CopyAttributes(mount.Source, blank.Path)
			}
			if err != nil {
				return spec, err
			}
			staged = blank.mountAt(mount.Target, "")
		}
		mounts = append(mounts, staged)
	}
	spec.Volumes = mounts
	return spec, nil
}

// isolatedCopy still has the container's own mounts.
func (n *node) isolatedCopy(ctx context.Context, r resource.Resource, command *resource.DataCommand) (engine.Spec, error) {
	image, _ := r.Image()
	if _, err := n.loadedImage(ctx, image); err != nil {
		return engine.Spec{}, err
	}
	var run engine.Command
	if command != nil {
		run = engine.Command{Args: command.Command, User: command.User}
	}
	spec, err := handlers.ThrowawaySpec(n.Node, r, run, "")
	spec.Network = resource.NoNetwork
	spec.Hostname = "localhost" // which resolves with no network
	spec.Hosts = nil
	spec.Devices = nil
	if command == nil {
		spec.Logging = resource.Logging{}
	}
	return spec, err
}

// run gives a command a copy of its container: beside the container's own command, or in place of that.
func (s *stage) run(ctx context.Context, r resource.Resource, command resource.DataCommand, stdin io.Reader) error {
	if !command.Offline {
		return s.whileUp(ctx, r, func(name string) error {
			return withStreams(stdin, nil, func(streams engine.Streams) (int, error) { return s.execIn(ctx, name, command, streams) })
		})
	}
	spec, err := s.copyOf(ctx, r, &command)
	if err != nil {
		return err
	}
	return s.runAlone(ctx, r, spec, stdin)
}

func (n *node) runAlone(ctx context.Context, r resource.Resource, spec engine.Spec, stdin io.Reader) error {
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	return withStreams(stdin, nil, func(streams engine.Streams) (int, error) { return n.runThrowaway(ctx, e, r.ID, spec, streams) })
}

func (s *stage) whileUp(ctx context.Context, r resource.Resource, work func(name string) error) error {
	spec, err := s.copyOf(ctx, r, nil)
	if err != nil {
		return err
	}
	return s.withCopy(ctx, r, spec, work)
}

// withCopy starts a copy, waits until it is ready, does some work, and stops it in good order.
func (s *stage) withCopy(ctx context.Context, r resource.Resource, spec engine.Spec, work func(name string) error) error {
	e, err := s.Engine(ctx)
	if err != nil {
		return err
	}
	discard, err := s.claimThrowaway(ctx, r.ID, &spec)
	if err != nil {
		return err
	}
	defer discard()
	// A container that appeared after a cancelled request would never be removed.
	if err := e.Create(context.WithoutCancel(ctx), spec); err != nil {
		return err
	}
	if err := e.Start(ctx, spec.Name); err != nil {
		return err
	}
	if err := s.awaitCopy(ctx, r, spec.Name); err != nil {
		var log tail.Buffer
		_ = e.Log(ctx, spec.Name, tail.ErrorContext(), &log) // it only adds detail
		return log.Explain(fmt.Errorf("a copy of %s doesn't become ready on that data: %w", r.ID, err))
	}
	err = work(spec.Name)
	stopping, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	return errors.Join(err, e.Stop(stopping, spec.Name))
}

// awaitCopy has a copy with no check stay up for as long as such a container is taken to need.
func (s *stage) awaitCopy(ctx context.Context, r resource.Resource, name string) error {
	ready := s.readinessOf(r)
	for began := time.Now(); ; {
		state, err := s.Container(ctx, name)
		switch {
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case !state.Running():
			return fmt.Errorf("it exited with the status %d", state.ExitCode)
		case ready.check == nil && time.Since(began) > s.timing.Startup:
			return nil
		case ready.check != nil:
			if err := s.checkCopy(ctx, r, name, state.PID, ready); err == nil || time.Since(began) > s.patience {
				return err
			}
		}
		if err := interrupt.Sleep(ctx, s.timing.Probe/4); err != nil {
			return context.Cause(ctx)
		}
	}
}

func (s *stage) checkCopy(ctx context.Context, r resource.Resource, name string, pid int, ready readiness) error {
	ctx, cancel := context.WithTimeout(ctx, ready.timeout)
	defer cancel()
	if len(ready.check.Command) > 0 {
		return s.Check(ctx, *ready.check, name)
	}
	port := ready.check.Port()
	if at := slices.IndexFunc(r.Ports(), func(published resource.Port) bool { return published.Machine == port }); at >= 0 {
		port = r.Ports()[at].Container
	}
	return host.ProbeInside(ctx, pid, port, string(ready.check.HTTP))
}

// load has the module's restore command read a dump into the staged data.
func (s *stage) load(ctx context.Context, r resource.Resource, restore resource.DataCommand, dump func(context.Context, io.Writer) error) error {
	return pipe(ctx, dump, func(ctx context.Context, from io.Reader) error {
		if err := s.run(ctx, r, restore, from); err != nil {
			return fmt.Errorf("the restore command failed: %w", err)
		}
		return nil
	})
}
