package spec

import (
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
)

// ParseFleet reads outfit.yaml without the keys that choose modules and images, or returns nil if the rest has faults.
// A key that isn't known is such a fault, since it may be a misspelt one that guards the nodes.
func ParseFleet(root *yamldoc.Node, withGate bool) *Project {
	dropped := []string{"repositories", "resolution", "modules", "images", "every_node", "settings", "records", "cluster"}
	if !withGate {
		dropped = append(dropped, "gate")
	}
	fleet := without(root, dropped)
	for i, pair := range fleet.Pairs {
		if pair.Key != "nodes" {
			continue
		}
		nodes := without(pair.Value, nil)
		for j, node := range nodes.Pairs {
			nodes.Pairs[j].Value = without(node.Value, nodeChoices)
		}
		fleet.Pairs[i].Value = nodes
	}
	var faults yamldoc.Faults
	p := &Project{Gate: DefaultGate(), Resolution: DefaultResolution()}
	yamldoc.Decode(&yamldoc.Decoder{Faults: &faults}, fleet, p)
	if len(faults) > 0 {
		return nil
	}
	return p
}

// without returns a copy of a map that lacks some keys.
func without(n *yamldoc.Node, keys []string) *yamldoc.Node {
	rest := *n
	rest.Pairs = slices.DeleteFunc(slices.Clone(n.Pairs), func(pair yamldoc.Pair) bool { return slices.Contains(keys, pair.Key) })
	return &rest
}
