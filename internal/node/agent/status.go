package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

func (n *node) status(ctx context.Context) (*protocol.Report, error) {
	if err := n.readRecord(); err != nil {
		return nil, err
	}
	resources := n.Record.Resources()
	report, err := n.observeAll(ctx, resources)
	if err != nil {
		return nil, err
	}
	for _, r := range n.lostAtBoot() {
		found := report.Observed[r.Key()]
		found.Differences = append(found.Differences, "a reboot would lose it, as "+string(restoreUnit)+" is missing; `outfit apply` installs that")
		report.Observed[r.Key()] = found
	}
	report.Unmanaged, err = n.unmanaged(ctx)
	if err != nil {
		report.Notes = append(report.Notes, "its other containers can't be listed: "+err.Error())
	}
	report.Notes = append(report.Notes, n.savedNotes()...)
	report.Volumes, err = n.takeInventory(ctx, resource.Declaration{}, entriesForStatus)
	if err != nil {
		report.Notes = append(report.Notes, err.Error())
	}
	report.BackedUp = n.backedUp()
	report.FullDisks = n.fullDisks()
	report.Failing = n.failing(ctx, resources)
	n.noteLostRules(ctx, resources, report)
	n.noteJobs(ctx, report)
	return report, nil
}

// unmanaged lists the running containers that Outfit didn't make. A node with a root has none,
// since its engine is the whole machine's.
func (n *node) unmanaged(ctx context.Context) ([]protocol.Unmanaged, error) {
	if n.Host.Root != "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	e, err := n.Engine(ctx)
	if errors.Is(err, engine.ErrNone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	own := map[string]bool{}
	for _, entry := range n.Record.Entries {
		own[entry.Resource.ID] = entry.Resource.NeedsEngine()
	}
	running, err := e.Running(ctx)
	var found []protocol.Unmanaged
	for _, c := range slices.DeleteFunc(running, n.isLiveThrowaway) {
		if id := c.Labels[machine.ResourceLabel]; !own[id] || !n.Root().IsContainerOf(id, c.Name) {
			found = append(found, protocol.Unmanaged{Name: c.Name, Image: c.Image})
		}
	}
	slices.SortFunc(found, func(a, b protocol.Unmanaged) int { return cmp.Compare(a.Name, b.Name) })
	return found, err
}
