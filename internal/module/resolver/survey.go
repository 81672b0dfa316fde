package resolver

import (
	"maps"
	"slices"
)

// survey reads the likeliest version of each module, a whole level at a time, and orders
// the modules so that dependents are decided first. It passes over errors: the search
// meets again those that matter.
func (c *sourceCache) survey() error {
	for name := range c.Wanted {
		c.fetcher.list(name)
	}
	for name := range c.Pins {
		c.fetcher.list(name)
	}
	var err error
	c.wanted, err = c.require(nil, none, c.Wanted)
	if err != nil {
		return err
	}
	guessed := map[*module]bool{}
	for level := c.wanted; len(level) > 0; {
		level, _ = c.readAll(c.guess(level, guessed))
	}
	for name := range c.Pins {
		_, _ = c.module(name)
	}
	measured := map[*module]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.modules)) {
		c.modules[name].measure(measured)
	}
	return nil
}

type candidate struct {
	*module
	at int
}

// guess picks a version of each module that is new in level.
func (c *sourceCache) guess(level []*requirement, guessed map[*module]bool) (guesses []candidate) {
	for _, need := range level {
		m := need.on
		if guessed[m] {
			continue
		}
		guessed[m] = true
		likely := m.free
		for _, demand := range m.demands {
			likely = likely.or(demand.supports)
		}
		for _, demand := range m.demands {
			if likely.meets(demand.holds) {
				likely = likely.and(demand.holds)
			}
		}
		at := first(c.preferred(likely))
		if m.pin != none && likely.has(m.pin) && !slices.Contains(c.Update, m.name) {
			at = m.pin
		}
		if at != none && need.holds.has(at) {
			guesses = append(guesses, candidate{m, at})
		}
	}
	return guesses
}

// readAll returns the requirements of those that can be read, and the first error.
func (c *sourceCache) readAll(candidates []candidate) (needs []*requirement, err error) {
	for _, each := range candidates {
		c.prefetch(each.module, each.at)
	}
	for _, each := range candidates {
		if r, failure := c.release(each.module, each.at); failure == nil {
			needs = append(needs, r.needs...)
		} else if err == nil {
			err = failure
		}
	}
	return needs, err
}

// measure sets depth to the length of the longest chain that leads to m.
func (m *module) measure(measured map[*module]bool) int {
	if !measured[m] {
		measured[m] = true
		m.depth = 0
		for _, demand := range m.demands {
			if demand.by != nil {
				m.depth = max(m.depth, demand.by.measure(measured)+1)
			}
		}
	}
	return m.depth
}

// readEverything reads each version that could be part of any solution.
func (c *sourceCache) readEverything() (err error) {
	seen := map[candidate]bool{}
	for level := c.wanted; len(level) > 0 && err == nil; {
		var unseen []candidate
		for _, need := range level {
			for at := range need.holds.and(need.on.free).or(need.supports).rising() {
				if each := (candidate{need.on, at}); !seen[each] {
					seen[each] = true
					unseen = append(unseen, each)
				}
			}
		}
		level, err = c.readAll(unseen)
	}
	return err
}
