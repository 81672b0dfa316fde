package spec

import (
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// validateUpdate refuses an update or replicas that would need two containers where there is room for one.
func (c *Container) validateUpdate(n *yamldoc.Node, faults *yamldoc.Faults) {
	body := &resource.Container{ContainerOptions: c.ContainerOptions, Update: c.Update, Replicas: c.Replicas}
	udp, hasUDP := body.UDPPort()
	onHost := c.Network == resource.HostNetwork
	switch at := n.Where("update"); {
	case c.Update != resource.StartFirst:
	case onHost:
		faults.Addf(at, "a container with network: host can't start first, since the old one holds its ports; publish them instead")
	case hasUDP:
		faults.Addf(at, "a container can't start first with the UDP port %s, since only TCP connections are switched; move that port to a container of its own", udp)
	}
	switch at := n.Where("replicas"); {
	case c.Replicas == 1:
	case c.Replicas < 1:
		faults.Addf(at, "replicas is from 1 to %d; to run none, take the container out of install", resource.MaxReplicas)
	case c.Replicas > resource.MaxReplicas:
		faults.Addf(at, "replicas is from 1 to %d, on each node, not %d", resource.MaxReplicas, c.Replicas)
	case onHost:
		faults.Addf(at, "replicas with network: host would all need the same ports; publish the ports instead")
	case hasUDP:
		faults.Addf(at, "replicas can't share the UDP port %s, since only TCP connections are spread; move that port to a container of its own", udp)
	default:
		if err := body.CheckSharedData(resource.UpdateFacts{}); err != nil {
			faults.Addf(at, "%v", err)
		}
	}
}
