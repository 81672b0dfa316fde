package render

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// guardWorkloads tells the filter what relies on it, and each container which of its ports are for the machine alone.
func (n *node) guardWorkloads() {
	at := slices.IndexFunc(n.out.Resources, resource.Is[*resource.Filter])
	if at < 0 {
		return
	}
	filter, _ := n.out.Resources[at].Body.(*resource.Filter)
	reach := map[resource.Socket]spec.Reach{}
	for _, guard := range n.fleet.guards(n.machine) {
		reach[guard.Port] = guard.From.Reach
		// Its container is replaced later than the filter.
		if guard.Closing && guard.From.Reach == spec.FromMachine {
			filter.MachinePorts = append(filter.MachinePorts, guard.Port)
		}
	}
	hostBound := n.modulesWithOwnRestrictedPorts()
	for _, r := range n.out.Resources {
		switch body := r.Body.(type) {
		case *resource.Container:
			body.MachinePorts = machinePorts(body.Ports, reach)
			filter.MachinePorts = append(filter.MachinePorts, body.MachinePorts...)
			if r.ListensOnMachine() && hostBound[r.Module()] || n.publishesRestricted(body, reach) {
				filter.Containers = append(filter.Containers, r.ID)
			}
		case *resource.Service:
			if hostBound[r.Module()] && !body.RunsEngine() && body.Name != resource.NftablesUnit {
				filter.Units = append(filter.Units, body.Name)
			}
		}
	}
}

// warnOfUnfiltered names the restricted ports that containers open to all, because their node has a root.
func (n *node) warnOfUnfiltered() {
	if n.Root == "" {
		return
	}
	for _, use := range n.fleet.guarded(n.machine) {
		opens := func(r resource.Resource) bool {
			publishes := func(port resource.Port) bool { return port.Outside() == use.Port && !port.Address.IsLoopback() }
			return r.Module() == string(use.Module) && (r.ListensOnMachine() || slices.ContainsFunc(r.Ports(), publishes))
		}
		if use.From != string(spec.FromAnywhere) && slices.ContainsFunc(n.out.Resources, opens) {
			n.out.Warnings = append(n.out.Warnings, fmt.Sprintf(
				"node %s has a root, so it has no filter: %s's port %s is open to all who reach this machine, and not only `from: %s`",
				n.name, use.Module, use.Port, use.From))
		}
	}
}

// machinePorts leaves out a port whose address is written, which is published as it is.
func machinePorts(ports []resource.Port, reach map[resource.Socket]spec.Reach) []resource.Socket {
	var sockets []resource.Socket
	for _, port := range ports {
		if !port.Address.IsValid() && reach[port.Outside()] == spec.FromMachine {
			sockets = append(sockets, port.Outside())
		}
	}
	return sockets
}

// publishesRestricted counts a port that no listen describes if a firewall closes it.
func (n *node) publishesRestricted(c *resource.Container, reach map[resource.Socket]spec.Reach) bool {
	return slices.ContainsFunc(c.Ports, func(port resource.Port) bool {
		from, listed := reach[port.Outside()]
		return !port.Address.IsLoopback() && from != spec.FromAnywhere && (listed || n.firewall() != nil)
	})
}

// modulesWithOwnRestrictedPorts returns those with a restricted listen that no container publishes, so that a program
// of theirs binds it. An SSH port doesn't count: a node that held sshd back could never be mended.
func (n *node) modulesWithOwnRestrictedPorts() map[string]bool {
	exempt := map[resource.Socket]bool{}
	for _, number := range n.SSH() {
		exempt[resource.Socket{Number: number, Protocol: resource.TCP}] = true
	}
	for _, r := range n.out.Resources {
		for _, port := range r.Ports() {
			exempt[port.Outside()] = true
		}
	}
	modules := map[string]bool{}
	for _, guard := range n.fleet.guards(n.machine) {
		if !guard.Closing && guard.From.Reach != spec.FromAnywhere && !exempt[guard.Port] {
			modules[string(guard.Module)] = true
		}
	}
	return modules
}
