package inventory

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// noteSecondWriters names the containers and processes of someone else's that write what one of the node's containers does.
func (s *NodeStatus) noteSecondWriters(e expectation, inventory volume.Inventory, has []resource.Resource) {
	var containers []string
	for _, r := range has {
		if resource.Is[*resource.Container](r) {
			containers = append(containers, r.ID)
		}
	}
	clashes := inventory.Clashes(containers, nil)
	if len(clashes) > 0 && e.wiring != nil { // only the project says what is shared on purpose
		clashes = inventory.Clashes(containers, e.wiring.Node(s.Name, new(yamldoc.Faults)).Data.Shared)
	}
	for _, clash := range clashes {
		at := slices.IndexFunc(s.Resources, func(r ResourceStatus) bool { return r.ID == clash.Resource })
		own := &s.Resources[at]
		own.Problems = append(own.Problems, fmt.Sprintf(
			"it writes to %s, and so does %s, which isn't one of this node's; "+
				"stop that, or if both are meant to, add `accesses: [{path: %s, shared: true}]` to the module",
			clash.Wanted.Source, clash.Writer, clash.Path()))
		own.State = worse(own.State, Unhealthy)
		s.State = worse(s.State, Unhealthy)
	}
}
