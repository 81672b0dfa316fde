package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/change"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// stopSeedWriters comes before a seed gets a secret's new value. That replaces the file, so what a
// program wrote from then on would be lost. Each of them is woken by the step, and so starts again.
func (w *work) stopSeedWriters(ctx context.Context, writer *change.Step, r resource.Resource, step plan.Step) error {
	if !r.IsSeed() {
		return nil
	}
	path, _ := r.Path()
	for _, key := range step.Wakes {
		entry := w.Record.Entries[key]
		if entry == nil || !entry.Resource.MayWrite(path) {
			continue
		}
		writer.Notef("stopping %s, which may write %s", entry.Resource.ID, path)
		if err := writer.Halt(ctx, entry.Resource); err != nil {
			return err
		}
	}
	return nil
}

// noteMovedSeeds keeps a seed that gets another path from starting afresh, while what its program wrote lies at the old one.
func (n *node) noteMovedSeeds(wanted []resource.Resource, observed map[resource.Key]plan.Observation) {
	for _, r := range wanted {
		former, moved := n.formerPlace(r, wanted)
		if !moved {
			continue
		}
		path, _ := r.Path()
		if left, err := n.leavesChanges(former, path); err == nil && !left {
			continue
		}
		observation := observed[r.Key()]
		observation.Obstacle = fmt.Sprintf("it would go on at %s without what its program has written to %s; "+
			"stop the program and move that file there, or move it aside to start afresh", path, former)
		observed[r.Key()] = observation
	}
}

// formerPlace returns the path that a seed gives up. If the mount around that goes too, the rules for volumes decide.
func (n *node) formerPlace(r resource.Resource, wanted []resource.Resource) (resource.Path, bool) {
	if !r.IsSeed() {
		return "", false
	}
	present := n.Record.Resources()
	at := slices.IndexFunc(present, func(other resource.Resource) bool { return other.ID == r.ID && other.IsSeed() })
	if at < 0 || slices.ContainsFunc(wanted, func(other resource.Resource) bool { return other.Key() == present[at].Key() }) {
		return "", false
	}
	former, _ := present[at].Path()
	mounts := func(other resource.Resource) bool { return other.NeedsEngine() && other.MayWrite(former) }
	return former, slices.ContainsFunc(wanted, mounts) || !slices.ContainsFunc(present, mounts)
}

// leavesChanges reports whether a seed was changed at its former path, and the new one lacks that.
func (n *node) leavesChanges(former, path resource.Path) (bool, error) {
	found, err := n.Lstat(former)
	if err != nil || found.Kind != machine.File {
		return false, err
	}
	if untouched, err := n.IsAsWritten(former); err != nil || untouched {
		return false, err
	}
	same, err := n.HaveSameContent(former, path)
	return !same, err
}
