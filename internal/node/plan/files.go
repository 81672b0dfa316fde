package plan

import (
	"fmt"

	"github.com/outfit/outfit/internal/node/resource"
)

const (
	mostCopiesShown = 5

	seedStays = "it is a seed, so the file that is there stays as it is; delete that to have it written again"
)

// keepsSeed reports whether a new definition leaves a seed's file alone. Only a new mode, owner or secret doesn't.
func keepsSeed(before Applied, after resource.Resource, found Observation) bool {
	was, wasFile := before.Resource.Body.(*resource.File)
	now, isFile := after.Body.(*resource.File)
	if !wasFile || !isFile || !now.Seed || !found.Exists || before.Pending {
		return false
	}
	return was.Mode == now.Mode && was.Ownership == now.Ownership && len(secretChanges(before.Resource, after)) == 0
}

// noteCopies says in each step where it will save the files that were changed on the node.
func noteCopies(steps []Step, copies map[resource.Key][]string) {
	for i := range steps {
		step := &steps[i]
		places := copies[step.Key]
		for _, place := range places[:min(len(places), mostCopiesShown)] {
			step.Reasons = append(step.Reasons, "it was changed on the node, so a copy will be kept as "+place)
		}
		if more := len(places) - mostCopiesShown; more > 0 {
			step.Reasons = append(step.Reasons, fmt.Sprintf("and copies of %d more", more))
		}
	}
}
