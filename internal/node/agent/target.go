package agent

import (
	"context"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// workloadsOf returns the containers and services that a user has named, and fails if there is none.
func (n *node) workloadsOf(target protocol.Target) ([]resource.Resource, error) {
	modules := map[string]bool{}
	var workloads []resource.Resource
	for _, r := range n.Record.Resources() {
		modules[r.Module()] = true
		if _, isWorkload := workloadOf(r); isWorkload && r.Module() == target.Module {
			workloads = append(workloads, r)
		}
	}
	delete(modules, resource.OwnModule)
	switch {
	case !modules[target.Module]:
		return nil, fault.Invalid.Errorf("it has no module %q%s", target.Module, text.Suggest(target.Module, slices.Sorted(maps.Keys(modules))))
	case len(workloads) == 0:
		return nil, fault.Invalid.Errorf("%s has no container or service", target.Module)
	case target.ID == "":
		return workloads, nil
	}
	for _, r := range workloads {
		if r.ID == target.String() {
			return []resource.Resource{r}, nil
		}
	}
	return nil, fault.Invalid.Errorf("%s has no container or service %q; it has %s", target.Module, target.ID, text.Some(idsOf(workloads)))
}

// containerOf returns the one container that a user has named.
func (n *node) containerOf(target protocol.Target) (resource.Resource, error) {
	workloads, err := n.workloadsOf(target)
	if err != nil {
		return resource.Resource{}, err
	}
	containers := slices.DeleteFunc(workloads, func(r resource.Resource) bool { return !resource.Is[*resource.Container](r) })
	switch len(containers) {
	case 0:
		return resource.Resource{}, fault.WithHint(fault.Invalid.Errorf("%s has no container: it runs on the machine, as a service", target),
			"use ssh to run a command there")
	case 1:
		return containers[0], nil
	default:
		return resource.Resource{}, fault.Invalid.Errorf("%s has several containers; name one: %s", target, text.Either(idsOf(containers)))
	}
}

func idsOf(resources []resource.Resource) (ids []string) {
	for _, r := range resources {
		ids = append(ids, r.ID)
	}
	return ids
}

// containerNames returns the engine's names for a resource's containers, in order: those that it should have,
// and any other that runs for it, as during a swap.
func (n *node) containerNames(ctx context.Context, r resource.Resource) ([]string, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, replica := range handlers.Replicas(n.Node, r) {
		names = append(names, replica.Name)
	}
	running, err := e.Running(ctx)
	for _, c := range running {
		if c.Labels[machine.ResourceLabel] == r.ID && n.Root().IsContainerOf(r.ID, c.Name) {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// ownContainer returns the zero state unless a container is there, and is the resource's.
func (n *node) ownContainer(ctx context.Context, r resource.Resource, name string) (engine.State, error) {
	state, err := n.Container(ctx, name)
	if err != nil || state.Labels[machine.ResourceLabel] != r.ID {
		return engine.State{}, err
	}
	return state, nil
}

// runningContainer returns the name of the first of a resource's containers that runs, or "".
func (n *node) runningContainer(ctx context.Context, r resource.Resource) (string, error) {
	names, err := n.containerNames(ctx, r)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if state, err := n.ownContainer(ctx, r, name); err != nil || state.Running() {
			return name, err
		}
	}
	return "", nil
}
