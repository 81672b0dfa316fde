package resource

import "fmt"

// MaxReplicas is the most containers that one resource runs on a node.
const MaxReplicas = 64

// ReplicaCount returns how many containers c runs.
func (c *Container) ReplicaCount() int { return max(c.Replicas, 1) }

// CheckSharedData fails if c's replicas would all write to one place, which ruins a database, and the module
// doesn't say that they may. With the zero facts, it goes by c alone.
func (c *Container) CheckSharedData(facts UpdateFacts) error {
	if c.ReplicaCount() == 1 || c.Update == StartFirst {
		return nil
	}
	const ifSafe = "or set `update: start-first` if several containers may write there at once"
	if mount, has := c.WritableMount(facts.Sockets); has {
		return fmt.Errorf("its %d replicas would all write to %s; add :ro if they only read, %s", c.Replicas, mount, ifSafe)
	}
	if target, has := c.ImageVolume(facts.ImageVolumes); has {
		return fmt.Errorf("its %d replicas would all write to its image's volume at %s; mount a tmpfs there if they keep nothing, %s",
			c.Replicas, target, ifSafe)
	}
	return nil
}

// SpreadsConnections reports whether c's replicas share a published port, which takes nftables.
func (c *Container) SpreadsConnections() bool { return c.ReplicaCount() > 1 && len(c.Ports) > 0 }
