package handlers

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// guardTarget is where a container has its guard, an empty folder.
const guardTarget resource.Location = "/.outfit-guard"

func (c container) machinePortsLabel() string { return fmt.Sprint(c.MachinePorts) }

// publishesAsDeclared is true of a container that Outfit 0.1.0 made, which runs on until something else replaces it.
func (c container) publishesAsDeclared(state engine.State) bool {
	label, labelled := state.Labels[machine.MachinePortsLabel]
	return !labelled || label == c.machinePortsLabel()
}

// guard keeps the container's ports for the machine off the network, and lets the filter hold the container back.
func (c container) guard(ctx context.Context, node machine.Writer, spec *engine.Spec) error {
	engineName, err := node.EngineName(ctx)
	if err != nil {
		return err
	}
	addresses := []netip.Addr{resource.ParseIP("127.0.0.1"), resource.MachineAddress}
	// Podman would hold the port, and pass nothing on to a network without IPv6.
	if engineName == engine.Docker && len(c.MachinePorts) > 0 && node.HasAddress(netip.IPv6Loopback()) {
		addresses = append(addresses, netip.IPv6Loopback())
	}
	spec.Ports = c.PortsOn(addresses...)
	spec.OwnLabels[machine.MachinePortsLabel] = c.machinePortsLabel()
	if node.Root() != "" || len(c.Ports) == 0 && c.Network != resource.HostNetwork {
		return nil
	}
	source, err := node.ContainerGuard(spec.Name)
	spec.Volumes = append(spec.Volumes, resource.Volume{Source: source, Target: guardTarget, Options: "ro"})
	return err
}
