package plan

import (
	"fmt"

	"github.com/outfit/outfit/internal/node/resource"
)

const (
	mostCopiesShown = 5

	seedStays = "it is a seed, so the file that is there stays as it is; delete that to have it written again"
)

// keepsSeedContent reports whether a new definition leaves a seed's content alone. Only a new secret doesn't.
func keepsSeedContent(before Applied, after resource.Resource, found Observation) bool {
	isSettled := resource.Is[*resource.File](before.Resource) && found.Exists && !before.Pending
	return after.IsSeed() && isSettled && len(found.Differences) == 0 && len(secretChanges(before.Resource, after)) == 0
}

// sameAttributes reports whether two files have one mode and owner.
func sameAttributes(before, after resource.Resource) bool {
	was, wasFile := before.Body.(*resource.File)
	now, isFile := after.Body.(*resource.File)
	return wasFile && isFile && was.Mode == now.Mode && was.Ownership == now.Ownership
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
