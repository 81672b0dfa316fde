package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Two locks order the work on data. The holder of the first is the one backup, verification, restore or upgrade that
// runs. The second is held alone while workloads are paused, and is shared by whatever would take a pause for a fault.
const (
	dataLock  = "lock"
	pauseLock = "pause"

	resumeArgument = "resume"
	// resumeGrace is how long after its limit a pause is ended from outside.
	resumeGrace = 2 * time.Second
)

// lockData also clears away what a killed holder has left.
func (n *node) lockData(ctx context.Context) (unlock func(), _ error) {
	if err := os.MkdirAll(n.resticPath(), 0o700); err != nil {
		return nil, err
	}
	n.allowPauses() // or the holder could never finish
	lock, err := atomicfile.Await(ctx, atomicfile.TryLock, n.resticPath(dataLock), func() { n.notef("waiting for a backup or a restore to end") })
	unlock = func() {
		if n.Ledger != nil {
			n.forbidPauses(ctx)
		}
		if lock != nil {
			_ = lock.Close() // nothing was written
		}
	}
	if err == nil {
		err = n.readRecord()
	}
	if err == nil && n.Record.Swap != nil {
		err = n.swapWasCutOff()
	}
	if err != nil {
		unlock()
		return nil, err
	}
	n.sweepThrowaways(ctx)
	n.sweepScratch(ctx)
	return unlock, nil
}

// forbidPauses waits for a pause to end, and keeps the next from beginning until allowPauses.
func (n *node) forbidPauses(ctx context.Context) {
	if n.noPauses != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, machine.StepTimeout)
	defer cancel()
	// A node that has never made a backup has no such lock.
	n.noPauses, _ = atomicfile.Await(ctx, atomicfile.TryShare, n.resticPath(pauseLock), func() { n.notef("waiting for a backup's pause to end") })
}

func (n *node) allowPauses() {
	if n.noPauses != nil {
		_ = n.noPauses.Close() // nothing was written
	}
	n.noPauses = nil
}

// whilePaused does some work while nothing of the node's writes to the places. It fails if that takes longer than a limit.
func (n *node) whilePaused(ctx context.Context, module string, places []dataPlace, limit time.Duration, work func(context.Context) error) error {
	lock, err := atomicfile.Await(ctx, atomicfile.TryLock, n.resticPath(pauseLock), func() { n.notef("waiting for an apply or a status to end") })
	if err != nil {
		return err
	}
	defer lock.Close()
	writers, err := n.ownWriters(ctx, module, places)
	if err != nil {
		return err
	} else if len(writers) == 0 {
		return work(ctx)
	}
	if err := n.startResumer(ctx, limit+resumeGrace, writers); err != nil {
		return err
	}
	tooLong := fault.WithHint(fmt.Errorf("copying what had changed takes longer than max_pause, %s, so %s runs on with no new backup", limit, module),
		"give the module a backup.dump, or a longer backup.max_pause")
	paused, cancel := context.WithTimeoutCause(ctx, limit, tooLong)
	defer cancel()
	began := time.Now()
	err = n.pause(paused, writers)
	// The work may be slow to end, and the workloads don't wait for that.
	resumed := make(chan error, 1)
	context.AfterFunc(paused, func() { resumed <- n.resume(ctx, writers) })
	if err == nil {
		err = work(paused)
	}
	if err == nil {
		err = n.requirePaused(paused, module, places, writers)
	}
	if paused.Err() != nil {
		err = context.Cause(paused)
	}
	cancel()
	err = errors.Join(err, <-resumed)
	n.notef("%s was paused for %s", module, time.Since(began).Round(10*time.Millisecond))
	return err
}

// isUnit tells a service's name from a container's, which has an underscore after the word outfit.
func isUnit(name string) bool {
	return strings.HasSuffix(name, ".service") && !strings.HasPrefix(name, machine.Root("").NetworkName(""))
}

// ownWriters returns the names of the node's containers that write to some places, and of the module's running services.
func (n *node) ownWriters(ctx context.Context, module string, places []dataPlace) (names []string, _ error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return nil, err
	}
	all, err := e.AllContainers(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		writes := slices.ContainsFunc(c.Mounts, func(mount engine.Mount) bool { return mount.Writable && n.overlaps(mount, places) })
		if !writes || !n.isOwnContainer(c) && !n.isLiveThrowaway(c) {
			continue
		}
		if state, err := e.Inspect(ctx, c.Name); err != nil {
			return nil, err
		} else if state.Running() || state.Status == engine.Paused {
			names = append(names, c.Name)
		}
	}
	for _, r := range n.Record.Resources() {
		// A unit that the module only keeps running, such as sshd or the engine, is the machine's.
		if service, isService := r.Body.(*resource.Service); isService && r.Module() == module && hasFolder(places) && !isMachines(service) {
			if unit, err := n.Unit(ctx, service.Name); err != nil {
				return nil, err
			} else if unit.Active() {
				names = append(names, string(service.Name))
			}
		}
	}
	slices.Sort(names)
	return names, nil
}

func hasFolder(places []dataPlace) bool { return slices.ContainsFunc(places, dataPlace.IsFolder) }

// isMachines reports whether a unit is one that a backup needs itself, or that can't be frozen.
func isMachines(service *resource.Service) bool {
	return service.RunsEngine() || !isUnit(string(service.Name)) || service.Name == "ssh.service" || service.Name == "sshd.service"
}

// overlaps reports whether a mount is of one of the places, of a part of one, or of a folder of data above one.
func (n *node) overlaps(mount engine.Mount, places []dataPlace) bool {
	return slices.ContainsFunc(places, func(place dataPlace) bool {
		above := dataPlace{}
		above.Source = resolvedPath(n.Root(), mount.Path)
		isAbove := place.IsFolder() && above.IsFolder() && !above.IsSystemFolder() && resource.Path(place.path).Within(resource.Path(above.Source))
		return isAbove || n.reaches(mount, place.held())
	})
}

func (n *node) pause(ctx context.Context, names []string) error {
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	// A request that was cancelled could still take effect after the resuming.
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	for _, name := range names {
		if isUnit(name) {
			err = n.Host.Systemctl(ctx, "freeze", resource.UnitName(name))
		} else {
			err = e.Pause(ctx, name)
		}
		if err != nil {
			return fmt.Errorf("pausing %s: %w", name, err)
		}
	}
	return nil
}

// requirePaused fails if something has started or resumed a writer meanwhile.
func (n *node) requirePaused(ctx context.Context, module string, places []dataPlace, paused []string) error {
	writers, err := n.ownWriters(ctx, module, places)
	if err != nil {
		return err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(writers, paused)))) {
		if isUnit(name) {
			continue
		}
		if state, err := n.Container(ctx, name); err != nil {
			return err
		} else if state.Status != engine.Paused {
			return fmt.Errorf("%s didn't stay paused while its data was copied", name)
		}
	}
	return nil
}

func (n *node) resume(ctx context.Context, names []string) error {
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	var errs []error
	for _, name := range names {
		if isUnit(name) {
			errs = append(errs, n.Host.Systemctl(ctx, "thaw", resource.UnitName(name)))
		} else if e, err := n.Engine(ctx); err != nil {
			errs = append(errs, err)
		} else {
			errs = append(errs, e.Resume(ctx, name))
		}
	}
	return errors.Join(errs...)
}

// startResumer starts a unit of its own, which resumes the workloads if this process is killed or hangs.
func (n *node) startResumer(ctx context.Context, limit time.Duration, names []string) error {
	args := []string{
		"systemd-run", "--quiet", "--collect", "--description=Resume what Outfit's backup has paused", "--property=OOMScoreAdjust=-900",
		// SELinux lets env start a program under /var/lib, and not systemd.
		"env", string(resource.JobProgram), "agent", resumeArgument, limit.String(),
	}
	var output tail.Buffer
	if err := n.Host.Run(ctx, host.Command{Args: append(args, names...)}, &output); err != nil {
		return output.Explain(fmt.Errorf("starting the unit that ends the pause: %w", err))
	}
	return nil
}

// runResumer is that unit's program. Its arguments are the limit and the names.
func runResumer(ctx context.Context, args []string) error {
	n := newUnitNode()
	defer n.close()
	limit, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var lock io.Closer
	if lock, err = atomicfile.Await(waiting, atomicfile.TryShare, n.resticPath(pauseLock), func() {}); err == nil {
		defer lock.Close()
	}
	_ = n.readRecord() // without it, any engine will do
	err = n.resume(ctx, args[1:])
	n.sweepThrowaways(ctx)
	return err
}
