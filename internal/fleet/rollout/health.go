package rollout

import (
	"context"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// failures say why some of a node's workloads and checks fail, by their ids. A failing readiness
// probe or health check is also listed under its module's name, since it speaks for the whole module.
type failures map[string]string

func failuresIn(report protocol.Report, applied []plan.Applied) failures {
	found := failures{}
	for _, a := range applied {
		if why := report.Failing[a.Resource.Key()]; why != "" {
			found[a.Resource.ID] = why
			if a.Resource.Probe() != nil {
				found[a.Resource.Module()] = why
			}
		}
	}
	return found
}

// includes reports whether a workload fails, or a check of its module.
func (f failures) includes(id string) bool {
	module, _ := resource.SplitID(id)
	return f[id] != "" || f[module] != ""
}

func (f failures) inModule(module string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(f)), func(id string) bool {
		its, _ := resource.SplitID(id)
		return its == module
	})
}

// runningModules returns those with a container or service that is up, or that is to be replaced by one of another name.
func runningModules(declaration resource.Declaration, snapshot plan.Snapshot, steps []plan.Step) []string {
	modules := modulesOf(filter(steps, func(step plan.Step) bool { return step.Interrupts }))
	for _, r := range declaration.Resources {
		if snapshot.Observed[r.Key()].Running && !slices.Contains(modules, r.Module()) {
			modules = append(modules, r.Module())
		}
	}
	return modules
}

// placed returns nil for a module that the node isn't to have.
func (r *Rollout) placed(node spec.Name, module string) *wiring.Placed {
	for _, placed := range r.inputs.Placement.Nodes[node] {
		if string(placed.Module) == module {
			return placed
		}
	}
	return nil
}

func (p *planner) hasChange() bool {
	for _, planned := range p.inspected {
		if slices.ContainsFunc(planned.Steps, isChange) {
			return true
		}
	}
	return false
}

// refuseBlockedRepairs stops an apply that has nothing to do but upkeep, some of which can't succeed. One with a change goes ahead.
func (p *planner) refuseBlockedRepairs() error {
	if p.hasChange() {
		return nil
	}
	return eachNode(p.nodes, func(n *node) error { return p.inspected[n.name].blockedRepairs })
}

// checkHealth counts the running copies of each module, and finds out what fails already where that
// decides the order or the blame. A node with neither question is asked nothing.
func (p *planner) checkHealth(ctx context.Context) error {
	p.plan.hasChange = p.hasChange()
	p.plan.running = map[copies]int{}
	interrupted := map[copies]bool{}
	for name, planned := range p.inspected {
		var running []copies
		for _, module := range planned.running {
			running = append(running, p.copiesOf(name, module)...)
		}
		for _, set := range distinct(running) {
			p.plan.running[set]++
		}
		for _, module := range modulesOf(filter(planned.Steps, func(step plan.Step) bool { return step.Interrupts })) {
			interrupted[p.copiesOf(name, module)[0]] = true
		}
	}
	return eachNode(p.nodes, func(n *node) error {
		p.mu.Lock()
		planned := p.inspected[n.name]
		p.mu.Unlock()
		paced := filter(planned.running, func(module string) bool {
			all := p.copiesOf(n.name, module)[0]
			return interrupted[all] && p.plan.running[all] > 1 && !p.AllAtOnce
		})
		modules := slices.Concat(paced, modulesToExonerate(planned.mainSteps(), p.plan.draft.nodes[n.name].Resources))
		if p.plan.hasChange {
			modules = append(modules, modulesOf(filter(planned.Steps, func(step plan.Step) bool { return step.Upkeep }))...)
		}
		if len(modules) == 0 {
			return nil
		}
		report, err := n.ask(ctx, func(client *protocol.Client) (protocol.Report, error) { return client.Health(ctx, modules) })
		planned.failing = failuresIn(report, n.applied)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.inspected[n.name] = planned
		return err
	})
}

// modulesToExonerate returns those whose change may fail on a check of something that it doesn't change.
// Whether the release is to blame then depends on whether that check passed before.
func modulesToExonerate(steps []plan.Step, declared []resource.Resource) []string {
	hasStep := map[resource.Key]bool{}
	hasUnchanged := map[string]bool{}
	for _, step := range steps {
		hasStep[step.Key] = true
		hasUnchanged[step.Module()] = hasUnchanged[step.Module()] || step.Upkeep && step.OnWorkload()
	}
	for _, r := range declared {
		hasUnchanged[r.Module()] = hasUnchanged[r.Module()] || r.Ready != nil && !hasStep[r.Key()]
	}
	return modulesOf(filter(steps, func(step plan.Step) bool { return !step.Upkeep && hasUnchanged[step.Module()] }))
}

// failedBefore returns the unchanged resources that ran and failed their checks when the plan was made. It leaves out a
// module with something stopped, which may be slow to start, and returns none if no change would be kept waiting.
func (a *applier) failedBefore(n *nodeRun) []resource.Key {
	if !a.plan.hasChange {
		return nil
	}
	starting := modulesOf(filter(n.due, func(step plan.Step) bool { return step.StartsWorkload() && (isChange(step) || !step.Interrupts) }))
	var keys []resource.Key
	for _, r := range n.declared.Resources {
		step, hasStep := n.stepFor(r.Key())
		if n.planned.failing[r.ID] != "" && (!hasStep || step.Upkeep) && !slices.Contains(starting, r.Module()) {
			keys = append(keys, r.Key())
		}
	}
	return keys
}

// ask makes a request that changes nothing. It leaves the connection as it was, and so the revision that the plan went by.
func (l *connection) ask(ctx context.Context, request func(*protocol.Client) (protocol.Report, error)) (protocol.Report, error) {
	if l.client != nil {
		return request(l.client)
	}
	client, err := l.fleet.Connect(ctx, l.name, ssh.Options{})
	if err != nil {
		return protocol.Report{}, err
	}
	defer client.Close()
	return request(client)
}
