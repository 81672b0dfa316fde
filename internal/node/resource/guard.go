package resource

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// MachineAddress is on the loopback interface of a node that has ports for the machine alone. Those are published
// on it and on 127.0.0.1, which a container can't dial. It is link-local, so no router forwards to it.
var MachineAddress = netip.MustParseAddr("169.254.213.1")

// ContainerBridges match the interfaces that containers' traffic arrives on.
var ContainerBridges = []string{BridgePrefix + "*", "docker0", "podman*", "cni-podman*"}

// Guarded is what relies on a node's filter.
type Guarded struct {
	// Containers, by id, and Units don't start until the filter is loaded.
	Containers []string   `json:"guarded_containers,omitempty"`
	Units      []UnitName `json:"guarded_units,omitempty"`
	// MachinePorts are published only on MachineAddress and loopback.
	MachinePorts []Socket `json:"machine_ports,omitempty"`
}

// redirects returns the rules that lead the machine and its containers from any of its addresses to MachinePorts.
// The first packet is readdressed just before the engine's own NAT, so that the engine's rule matches. Where
// the engine leaves the connection to its proxy, the chain after it makes the new address last.
func (g Guarded) redirects() string {
	if len(g.MachinePorts) == 0 {
		return ""
	}
	var ports, bridges []string
	for _, port := range g.MachinePorts {
		ports = append(ports, fmt.Sprintf("%s . %d", port.Protocol, port.Number))
	}
	for _, bridge := range ContainerBridges {
		bridges = append(bridges, fmt.Sprintf("iifname %q jump machine_readdress", bridge))
	}
	return strings.NewReplacer(
		"TABLE", FilterTable,
		"ADDRESS", MachineAddress.String(),
		"PORTS", strings.Join(ports, ", "),
		"BRIDGES", strings.Join(bridges, "\n\t\t"),
		"MATCH", "meta l4proto . th dport @machine_ports",
	).Replace(redirectsText)
}

const redirectsText = `table TABLE {
	set machine_ports {
		type inet_proto . inet_service
		elements = { PORTS }
	}
	chain machine_readdress {
		MATCH ip daddr 127.0.0.0/8 ip daddr set 127.0.0.1 return
		MATCH meta nfproto ipv4 fib daddr type local ip daddr set ADDRESS
	}
	chain machine_translate {
		MATCH ip daddr 127.0.0.1 dnat ip to 127.0.0.1
		MATCH ip daddr ADDRESS dnat ip to ADDRESS
	}
	chain machine_from_containers {
		type nat hook prerouting priority -105;
		BRIDGES
	}
	chain machine_from_containers_late {
		type nat hook prerouting priority -95;
		jump machine_translate
	}
	chain machine_from_itself {
		type nat hook output priority -105;
		jump machine_readdress
	}
	chain machine_from_itself_late {
		type nat hook output priority -95;
		jump machine_translate
		MATCH meta nfproto ipv6 fib daddr type local dnat ip6 to ::1
	}
}
`

// PublishedPorts is Ports, with those that are for the machine alone on MachineAddress.
func (r Resource) PublishedPorts() []Port {
	c, isContainer := r.Body.(*Container)
	if !isContainer {
		return r.Ports()
	}
	return c.PortsOn(MachineAddress)
}

// PortsOn returns the container's ports, with those that are for the machine alone on each of some addresses.
func (c *Container) PortsOn(addresses ...netip.Addr) []Port {
	var ports []Port
	for _, port := range c.Ports {
		if port.Address.IsValid() || !slices.Contains(c.MachinePorts, port.Outside()) {
			ports = append(ports, port)
			continue
		}
		for _, port.Address = range addresses {
			ports = append(ports, port)
		}
	}
	return ports
}
