package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// checkCompatible refuses a container whose new image can't start on its data, unless that is to be upgraded.
func (w *work) checkCompatible(ctx context.Context, r resource.Resource) error {
	rules := w.Declaration.Modules[r.Module()].Upgrade
	if rules == nil || rules.Compatible.Container != r.ID {
		return nil
	}
	var former resource.Image
	image, _ := r.Image()
	entry := w.Record.Entries[r.Key()]
	if entry != nil {
		former, _ = entry.Resource.Image()
	}
	if former.Digest == image.Digest && !entry.Pending {
		return nil
	}
	problem, err := w.incompatibility(ctx, r, *rules)
	name := w.Declaration.Node + "/" + r.Module()
	switch {
	case err != nil || problem == "":
		return err
	case former.Digest == "" || former.Digest == image.Digest:
		return fault.WithHint(fault.Refused.Errorf("its image can't start on the data of %s: %s", name, problem),
			"apply the image that wrote the data first, and then the new one with --upgrade-data "+name)
	case !slices.Contains(w.UpgradeData, r.Module()):
		return fault.WithHint(fault.Refused.Errorf("its new image can't start on the data of %s: %s", name, problem),
			"--upgrade-data "+name+" stops the module, dumps the data, restores that for the new image, and keeps the old files")
	}
	w.upgrades[r.Key()] = true
	return nil
}

// incompatibility runs the module's check in a copy that can only read the data. It returns what a failing check says.
func (w *work) incompatibility(ctx context.Context, r resource.Resource, rules resource.DataRules) (string, error) {
	spec, err := w.isolatedCopy(ctx, r, rules.Compatible)
	if err != nil {
		return "", err
	}
	var present []resource.Volume
	for _, mount := range spec.Volumes {
		_, statErr := os.Stat(mount.Source)
		exists := statErr == nil
		if mount.Named() {
			if _, exists, err = w.findVolume(ctx, mount.Source); err != nil {
				return "", err
			}
		}
		if exists { // an engine would make the others
			present = append(present, resource.Volume{Source: mount.Source, Target: mount.Target, Options: "ro"})
		}
	}
	dumped := backup.ContentsOf(r.Module(), rules, w.volumesOf([]resource.Resource{r})).Dumped
	hasData := slices.ContainsFunc(dumped, func(v volume.Volume) bool {
		return slices.ContainsFunc(present, func(mount resource.Volume) bool {
			return mount.Source == v.Source || mount.Source == w.Root().Real(v.Source)
		})
	})
	if !hasData {
		return "", nil
	}
	spec.Volumes = present
	spec.Unconfined = true
	err = w.runAlone(ctx, r, spec, nil)
	if _, failed := errors.AsType[exitError](err); failed {
		return "backup.compatible ends with " + err.Error(), nil
	}
	return "", err
}

// withUpgrade rebuilds a container's data for its new image, and runs its step. If that fails, the earlier data is back.
func (w *work) withUpgrade(ctx context.Context, r resource.Resource, step func() error) error {
	unlock, err := w.lockData(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	defer w.sweepScratch(ctx)
	if err := w.awaitPredecessors(ctx, r); err != nil {
		return err
	}
	asides, err := w.upgrade(ctx, r)
	delete(w.deadlines, r.Module()) // the upgrade doesn't count against the module's timeout
	if err == nil {
		err = step()
	}
	if err != nil && w.Record.Swap != nil {
		ctx = context.WithoutCancel(ctx)
		backErr := w.takeSwapBack(ctx, false)
		w.dropEmptied(ctx, asides)
		return errors.Join(err, backErr)
	} else if err != nil {
		return err
	}
	for _, aside := range asides {
		w.note(fmt.Sprintf("the data from before the upgrade stays in %s", aside))
	}
	return w.commitUpgrade(r.Module())
}

// upgrade takes the dump from a copy with no network, so that nothing is written after it.
func (w *work) upgrade(ctx context.Context, r resource.Resource) ([]store, error) {
	declared := w.Declaration.Modules[r.Module()]
	rules := *declared.Upgrade
	former := w.Record.Entries[r.Key()].Resource
	places, err := w.locate(ctx, backup.ContentsOf(r.Module(), rules, w.volumesOf([]resource.Resource{r})).Dumped)
	if err != nil {
		return nil, err
	}
	source, err := w.isolatedCopy(ctx, former, nil)
	if err != nil {
		return nil, err
	}
	s := w.newStage(declared)
	for _, place := range places {
		if _, err := s.add(ctx, place, true); err != nil {
			return nil, err
		}
	}
	// A revert starts what is pending again.
	if _, err := w.StartRemoval(w.scope(), r.Key(), nil); err != nil {
		return nil, err
	}
	w.unwatch(r.Key())
	w.note(fmt.Sprintf("stopping %s, to dump its data and restore that for the new image", r.ID))
	if err := errors.Join(w.beginSwap(r.Module(), []resource.Resource{former}), s.addManagedFiles()); err != nil {
		return nil, err
	}
	if err := w.stopWorkloads(ctx, []resource.Resource{former}); err != nil {
		return nil, err
	}
	loading, stop := s.whileRoom(ctx)
	defer stop()
	err = s.withCopy(loading, former, source, func(name string) error {
		return s.load(loading, r, *rules.Restore, func(ctx context.Context, to io.Writer) error { return w.dump(ctx, name, *rules.Dump, to) })
	})
	if err != nil {
		return nil, err
	}
	return s.swapIn(ctx)
}

// commitUpgrade keeps a revert from starting the earlier image on the new data, or from dropping what is written to that.
func (w *work) commitUpgrade(module string) error {
	release := w.Record.Current()
	release.Modules = maps.Clone(release.Modules)
	upgraded := release.Modules[module]
	upgraded.Irreversible = true
	release.Modules[module] = upgraded
	return w.Write(journal.Change{Release: &release, Swap: &journal.Swap{}})
}

// keepingUpgrades returns a release's modules, with those irreversible that an earlier connection of it has upgraded.
func (w *work) keepingUpgrades(declared map[string]resource.Module) map[string]resource.Module {
	current := w.Record.Current()
	modules := maps.Clone(declared)
	for name, module := range modules {
		if module.Upgrade != nil && (current.ID == w.Release.ID || current.Unsettled()) && current.Modules[name].Irreversible {
			module.Irreversible = true
			modules[name] = module
		}
	}
	return modules
}
