package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/backup"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Fleet returns the one that the rollout was started with.
func (r *Rollout) Fleet() *fleet.Fleet { return r.fleet }

// Return is where a rollback takes the nodes.
func (r *Rollout) Return() state.Return { return r.rollback.Return }

// planBackups finds the modules whose data a `once` step may change, and that have backups.
func (p *planner) planBackups() {
	for _, run := range p.plan.Once {
		modules := slices.Clone(run.Copies)
		for _, at := range run.places {
			modules = append(modules, p.plan.draft.nodes[at.node].Once[at.id].Providers...)
		}
		for _, module := range modules {
			module = p.holderOf(module)
			if !p.SkipBackup && p.hasBackups(module) && !slices.Contains(p.plan.Backups, module) {
				p.plan.Backups = append(p.plan.Backups, module)
			}
		}
	}
}

// holderOf returns the module that has another's data until the release moves or renames it.
func (p *planner) holderOf(module spec.Instance) spec.Instance {
	if at := slices.IndexFunc(p.plan.Moves, func(move DataMove) bool { return move.To == module }); at >= 0 {
		return p.plan.Moves[at].From
	}
	s := p.inputs.State
	for _, n := range filter(p.nodes, func(n *node) bool { return n.name == module.Node }) {
		for _, former := range s.Nodes[module.Node].FormerNames(module.Module) {
			if n.hasApplied(resource.BackupJobID(string(former))) {
				module.Module = former
			}
		}
	}
	return module
}

func (n *node) hasApplied(id string) bool {
	return slices.ContainsFunc(n.applied, func(a plan.Applied) bool { return a.Resource.ID == id })
}

// hasBackups is false of a module that is new, unless that can't be told without asking its node.
func (p *planner) hasBackups(module spec.Instance) bool {
	if !p.isTarget(module.Node) {
		return p.inputs.State.HasBackups(module.Node)
	}
	id := resource.BackupJobID(string(module.Module))
	if slices.ContainsFunc(p.nodes, func(n *node) bool { return n.name == module.Node && n.hasApplied(id) }) {
		return true
	}
	isJob := func(r resource.Resource) bool { return r.ID == id }
	return slices.Contains(p.inputs.State.PresentModules(module.Node), module.Module) && slices.ContainsFunc(p.plan.draft.nodes[module.Node].Resources, isJob)
}

// backUpFirst comes once the nodes have restic, and before any resource changes.
func (a *applier) backUpFirst(ctx context.Context) error {
	if len(a.plan.Once) == 0 {
		return nil
	}
	for _, module := range a.plan.Backups {
		request := protocol.Data{Step: protocol.MakeBackup, Module: string(module.Module), Choice: backup.Choice{Before: a.id}}
		reply, err := a.askForData(ctx, module.Node, request)
		if err != nil {
			return fault.WithHint(fmt.Errorf("backing %s up before a `once` step: %w", module, err), "--skip-backup goes on without that")
		}
		if len(reply.Backups) > 0 {
			a.release.BackedUp = append(a.release.BackedUp, module)
		}
	}
	for _, run := range a.plan.Once {
		for _, module := range run.Copies {
			if !slices.Contains(a.release.Migrated, module) {
				a.release.Migrated = append(a.release.Migrated, module)
			}
		}
	}
	next := a.next.Clone()
	next.Releases[a.id] = *a.release
	return a.save(next)
}

func (a *applier) askForData(ctx context.Context, node spec.Name, request protocol.Data) (reply protocol.DataReply, err error) {
	if !a.isTarget(node) {
		err = a.fleet.Visit(ctx, string(node), func(client *protocol.Client) error {
			if err := client.Lock(ctx, protocol.Lock{Release: a.id, Revision: client.Revision}); err != nil {
				return err
			}
			reply, err = client.Data(ctx, request, a.fleet.Show(string(node)))
			return err
		})
		return reply, err
	}
	n := a.runOf(node)
	defer n.endVisit()
	if len(n.due) > 0 && n.access < staged {
		err = a.stage(ctx, n)
	} else {
		err = n.lock(ctx, a.id)
	}
	if err != nil {
		return reply, err
	}
	return n.client.Data(ctx, request, n.show)
}

// checkUpgrades refuses an --upgrade-data that can mean nothing.
func (p *planner) checkUpgrades() error {
	for _, module := range p.UpgradeData {
		if p.plan.draft.nodes[module.Node].Modules[string(module.Module)].Upgrade == nil {
			return fault.Invalid.Errorf("--upgrade-data %s would do nothing: no such module with a backup.compatible is being applied", module)
		}
	}
	p.plan.Upgrades = p.UpgradeData
	return nil
}

// upgradesOn returns the modules that --upgrade-data names on a node.
func (r *Rollout) upgradesOn(node spec.Name) (modules []string) {
	for _, module := range r.UpgradeData {
		if module.Node == node {
			modules = append(modules, string(module.Module))
		}
	}
	return modules
}
