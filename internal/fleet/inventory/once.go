package inventory

import (
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// noteOnce names the `once` steps that the node last ran without success. A revert leaves no other sign of them.
func (s *NodeStatus) noteOnce(records map[string]resource.OnceRecord) {
	for _, id := range slices.Sorted(maps.Keys(records)) {
		switch record := records[id]; record.Outcome {
		case resource.OnceFailed:
			s.Notes = append(s.Notes, fmt.Sprintf("%s failed in release %d", id, record.Release))
		case resource.OnceUnknown:
			s.Notes = append(s.Notes, fmt.Sprintf("the outcome of %s in release %d is unknown: it was cut off, or is still running", id, record.Release))
		case resource.OncePassed, resource.OnceUndone:
		}
	}
}
