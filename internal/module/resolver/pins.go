package resolver

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/version"
)

// preferences are terms that the search makes true if it can, in order. None installs a module.
type preferences struct {
	terms []term
	// beforeUpdates is how many preferences outrank the modules that are being updated.
	beforeUpdates int
}

// preferences keeps the pins. An update gives way to the pins of its dependents, pushes no
// module backwards, and outranks all other pins.
func (c *sourceCache) preferences() preferences {
	updated := map[*module]bool{}
	urgent := map[*module]bool{}
	for _, name := range c.Update {
		if m, known := c.modules[name]; known {
			updated[m] = true
			m.dependents(urgent)
		}
	}
	for m := range urgent {
		m.urgent = true
	}
	var held, forwards, others []term
	for _, m := range slices.SortedFunc(maps.Values(c.modules), (*module).compare) {
		if m.pin == none {
			continue
		}
		if len(updated) > 0 && c.Strategy == Latest {
			forwards = append(forwards, term{m, m.where(func(at int, _ version.Version) bool { return at >= m.pin }).or(m.absent)})
		}
		switch stays := (term{m, m.only(m.pin).or(m.absent)}); {
		case updated[m]:
		case m.urgent:
			held = append(held, stays)
		default:
			others = append(others, stays)
		}
	}
	return preferences{slices.Concat(held, forwards, others), len(held) + len(forwards)}
}
