package resolver

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
)

// chains follows the dependencies of the chosen versions.
type chains struct {
	// length is that of the longest chain from each module, and 0 while it is on path.
	length map[*module]int
	onward map[*module]*module
	path   []*module
}

// checkChains refuses a cycle, or a chain that is too long, and otherwise returns the chosen modules.
func (s *search) checkChains() ([]*module, error) {
	c := chains{length: map[*module]int{}, onward: map[*module]*module{}}
	for _, need := range s.wanted {
		if err := c.follow(need.on); err != nil {
			return nil, err
		}
	}
	for _, need := range s.wanted {
		if c.length[need.on] <= s.MaxDepth {
			continue
		}
		var path []*module
		for m := need.on; m != nil; m = c.onward[m] {
			path = append(path, m)
		}
		return nil, fault.WithHint(fault.Invalid.Errorf("a chain of %d dependencies is past max_depth, which is %d: %s",
			len(path), s.MaxDepth, arrows(path)),
			"raise resolution.max_depth, if the chain is intended")
	}
	return slices.Collect(maps.Keys(c.length)), nil
}

func (c *chains) follow(m *module) error {
	if length, seen := c.length[m]; length > 0 {
		return nil
	} else if seen {
		return fault.WithHint(fault.Invalid.Errorf("the dependencies form a cycle: %s",
			arrows(append(c.path[slices.Index(c.path, m):], m))),
			"a dependency is installed first, so one of these must go; or under `modules`, ask for versions that have no cycle")
	}
	c.length[m] = 0
	c.path = append(c.path, m)
	longest := 0
	for _, need := range m.releases[m.chosen].needs {
		if err := c.follow(need.on); err != nil {
			return err
		}
		if c.length[need.on] > longest {
			longest = c.length[need.on]
			c.onward[m] = need.on
		}
	}
	c.length[m] = longest + 1
	c.path = c.path[:len(c.path)-1]
	return nil
}

func arrows(path []*module) string {
	var names []string
	for _, m := range path {
		names = append(names, fmt.Sprintf("%s %s", m.name, m.Versions[m.chosen]))
	}
	return strings.Join(names, " -> ")
}
