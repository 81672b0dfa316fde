package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/dataswap"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func (n *node) swapWasCutOff() error {
	return fault.WithHint(fmt.Errorf("a restore or an upgrade of %s was cut off, and its earlier data isn't back yet", n.Record.Swap.Module),
		"the node puts that back within a minute; if it doesn't, `journalctl -u "+string(timerUnit)+"` there says why")
}

// workloadsTouching returns a module's containers and services, and the other containers that mount one of some places.
func (n *node) workloadsTouching(module string, places []dataPlace) []resource.Resource {
	mounts := func(v resource.Volume) bool { return !v.Named() && n.overlaps(engine.Mount{Path: v.Source}, places) }
	return slices.DeleteFunc(n.Record.Resources(), func(r resource.Resource) bool {
		if service, isService := r.Body.(*resource.Service); isService {
			return r.Module() != module || isMachines(service)
		}
		return !resource.Is[*resource.Container](r) || r.Module() != module && !slices.ContainsFunc(r.Volumes(), mounts)
	})
}

// stopWorkloads removes the containers, last first. Stopping them wouldn't do, since a boot may start them.
func (n *node) stopWorkloads(ctx context.Context, workloads []resource.Resource) error {
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	for _, r := range slices.Backward(workloads) {
		if err := n.stopWorkload(ctx, r); err != nil {
			return fmt.Errorf("stopping %s: %w", r.ID, err)
		}
	}
	return nil
}

func (n *node) stopWorkload(ctx context.Context, r resource.Resource) error {
	if service, isService := r.Body.(*resource.Service); isService {
		return n.Host.Systemctl(ctx, "stop", service.Name)
	}
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	names, err := n.ContainersOf(ctx, r.ID)
	for _, name := range names {
		if err == nil {
			err = e.Stop(ctx, name)
		}
		if err == nil {
			err = e.Remove(ctx, name)
		}
	}
	return err
}

// startWorkloads starts them, and then runs the commands that follow them, and the checks of the module.
func (n *node) startWorkloads(ctx context.Context, module string, workloads []resource.Resource) error {
	if len(workloads) == 0 {
		return nil
	}
	ids := idsOf(workloads)
	resources := slices.Clone(workloads)
	for _, r := range n.Record.Resources() {
		follows := slices.ContainsFunc(r.RestartOn, func(id string) bool { return slices.Contains(ids, id) })
		if resource.Is[*resource.Run](r) && follows || r.Probe() != nil && r.Module() == module {
			resources = append(resources, r)
		}
	}
	w := n.restartWork(resources, plan.Repair)
	err := w.prepare(ctx)
	if err == nil {
		_, err = w.runRestart(ctx)
	}
	return err
}

// beginSwap comes before the workloads are stopped, so that the node's timer starts them again after a kill.
func (n *node) beginSwap(module string, workloads []resource.Resource) error {
	swap := &journal.Swap{Module: module}
	for _, r := range workloads {
		swap.Workloads = append(swap.Workloads, r.Key())
	}
	return n.Write(journal.Change{Swap: swap})
}

// swapIn makes the staged data the live one. It returns the stores that then have the earlier data.
func (s *stage) swapIn(ctx context.Context) (asides []store, _ error) {
	swap := *s.Record.Swap
	suffix := "before-" + time.Now().UTC().Format("20060102-150405.000")
	for _, staged := range s.places {
		if err := s.refuseWriters(ctx, staged.Source, staged.path); err != nil {
			return asides, err
		}
		aside, err := s.storeBeside(ctx, staged.dataPlace, suffix, s.makeStore)
		if err != nil {
			return asides, err
		}
		asides = append(asides, aside)
		place := dataswap.Place{Staged: staged.store.Path, Aside: aside.Path, AsideVolume: aside.Volume}
		place.Live, place.Only = staged.folder()
		if _, err := os.Lstat(filepath.Join(place.Staged, place.Only)); err != nil {
			return asides, fmt.Errorf("nothing has been restored for %s: %w", staged.Source, err)
		}
		if err := place.Prepare(); err != nil {
			return asides, err
		}
		swap.Places = append(swap.Places, place)
	}
	if err := s.advanceSwap(swap, dataswap.Place.SetAside); err != nil {
		return asides, err
	}
	swap.Filled = true
	return asides, s.advanceSwap(swap, dataswap.Place.Fill)
}

// advanceSwap records how the swap stands, and then does something in each of its places.
func (n *node) advanceSwap(swap journal.Swap, act func(dataswap.Place) error) error {
	if err := n.Write(journal.Change{Swap: &swap}); err != nil {
		return err
	}
	for _, place := range swap.Places {
		if err := act(place); err != nil {
			return err
		}
		n.Checkpoint()
	}
	return nil
}

func (n *node) endSwap() error { return n.Write(journal.Change{Swap: &journal.Swap{}}) }

// takeSwapBack puts the earlier data back, and starts the workloads unless a revert is to do that.
func (n *node) takeSwapBack(ctx context.Context, start bool) error {
	swap := *n.Record.Swap
	workloads := slices.DeleteFunc(n.Record.Resources(), func(r resource.Resource) bool { return !slices.Contains(swap.Workloads, r.Key()) })
	n.sweepThrowaways(ctx) // an upgrade's copy runs on the live data
	if len(swap.Places) > 0 {
		if err := n.stopWorkloads(ctx, workloads); err != nil {
			return err
		}
	}
	if swap.Filled {
		if err := n.advanceSwap(swap, dataswap.Place.Unfill); err != nil {
			return err
		}
	}
	swap.Filled = false
	if err := n.advanceSwap(swap, dataswap.Place.PutBack); err != nil {
		return err
	}
	emptied := swap.Places
	swap.Places = nil
	if err := n.Write(journal.Change{Swap: &swap}); err != nil {
		return err
	}
	for _, place := range emptied {
		n.dropEmptied(ctx, []store{{Volume: place.AsideVolume, Path: place.Aside}})
	}
	var err error
	if start {
		err = n.startWorkloads(ctx, swap.Module, workloads)
	}
	return errors.Join(err, n.endSwap())
}

// dropEmptied removes the stores of a swap that has been taken back.
func (n *node) dropEmptied(ctx context.Context, asides []store) {
	for _, aside := range asides {
		if entries, err := os.ReadDir(aside.Path); err == nil && len(entries) == 0 {
			_ = n.removeStore(ctx, aside) // an empty one harms nothing
		}
	}
}
