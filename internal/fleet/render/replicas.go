package render

import (
	"fmt"

	"github.com/outfit/outfit/internal/node/resource"
)

// limitReplicas lets a module be tried on a node that has a root, where no rule could spread its connections.
func (n *node) limitReplicas() {
	if n.Root == "" {
		return
	}
	for _, r := range n.out.Resources {
		if container, isContainer := r.Body.(*resource.Container); isContainer && container.SpreadsConnections() {
			const note = "%s runs one container, not %d, since a node that has a root can't spread connections"
			n.out.Notes = append(n.out.Notes, fmt.Sprintf(note, r.ID, container.Replicas))
			container.Replicas = 0
		}
	}
}
