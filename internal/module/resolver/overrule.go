package resolver

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// overrides are the requirements that a conflict strategy has set aside. One covers each
// version of its author that has the same constraint.
type overrides map[overrideKey]*override

type overrideKey struct{ by, on, constraint string }

type override struct {
	// kept are the requirements that won over it.
	kept []Requirement
	// also are the further versions that it now allows.
	also set
	// notChosen are the requirements that it gave way to earlier, and that then weren't in the solution.
	notChosen []Requirement
}

func (r *requirement) key() overrideKey { return overrideKey{r.By, r.on.name, r.Constraint.String()} }

func (w overrides) allows(need *requirement) set {
	if waived, found := w[need.key()]; found {
		return need.holds.or(waived.also)
	}
	return need.holds
}

func (w overrides) add(key overrideKey, kept Requirement, also set) {
	if w[key] == nil {
		w[key] = &override{also: also}
	}
	w[key].kept = append(w[key].kept, kept)
	w[key].also = w[key].also.or(also)
}

func (c *sourceCache) inheritedWaivers() overrides {
	inherited := overrides{}
	for _, o := range c.Overruled {
		if m, known := c.modules[o.Module]; known {
			inherited.add(overrideKey{o.Dropped.By, o.Module, o.Dropped.Constraint.String()},
				o.Kept, c.reach(m, o.Kept.Constraint).holds)
		}
	}
	return inherited
}

// clash is a requirement that can't be met beside some that rank higher, kept among them.
type clash struct{ kept, lost *requirement }

// clashes returns the requirements in a proof that clash, grouped by module.
func (s *search) clashes(facts []*clause) (all [][]clash) {
	demands := map[*module][]*requirement{}
	for _, fact := range facts {
		if need := fact.need; need != nil && !s.attainable(need).isEmpty() {
			demands[need.on] = append(demands[need.on], need)
		}
	}
	for _, m := range slices.SortedFunc(maps.Keys(demands), (*module).compare) {
		if found := s.clashesAmong(slices.SortedFunc(slices.Values(demands[m]), s.outranking)); len(found) > 0 {
			all = append(all, found)
		}
	}
	return all
}

func (s *search) clashesAmong(ranked []*requirement) (found []clash) {
	left := ranked[0].on.anything
	holders := []*requirement{}
	for _, need := range ranked {
		versions := s.attainable(need)
		if left.meets(versions) {
			// Two versions of one module are never both installed.
			if !slices.ContainsFunc(holders, func(holder *requirement) bool { return holder.by == need.by }) {
				left = left.and(versions)
				holders = append(holders, need)
			}
			continue
		}
		kept := holders[len(holders)-1]
		if i := slices.IndexFunc(holders, func(holder *requirement) bool {
			return holder.by != need.by && !s.attainable(holder).meets(versions)
		}); i >= 0 {
			kept = holders[i]
		}
		if kept.by != need.by && !s.attainable(kept).within(s.overrides.allows(need)) {
			found = append(found, clash{kept, need})
		}
	}
	return found
}

// attainable returns the versions that a requirement would let be chosen.
func (s *search) attainable(need *requirement) set {
	eligible := need.on.free
	for _, demand := range need.on.demands {
		eligible = eligible.or(demand.supports)
	}
	return s.overrides.allows(need).and(eligible)
}

func (r *requirement) priority() int {
	if r.by == nil {
		return math.MaxInt
	}
	return min(r.by.Priority, math.MaxInt-1)
}

// outranking sorts the requirement that the conflict strategy would keep to the front.
func (s *search) outranking(a, b *requirement) int {
	byPriority := cmp.Compare(b.priority(), a.priority())
	if s.ConflictStrategy == KeepHighestPriority && byPriority != 0 {
		return byPriority
	}
	return cmp.Or(cmp.Compare(first(s.attainable(b).falling()), first(s.attainable(a).falling())),
		byPriority, cmp.Compare(a.By, b.By), cmp.Compare(b.at, a.at))
}

// overrule settles one module's clashes by the conflict strategy. If it can't, it may say why.
func (s *search) overrule(facts []*clause) (settled bool, obstacle string) {
	if s.ConflictStrategy == Stop {
		return false, ""
	}
	for _, clashes := range s.clashes(facts) {
		for _, c := range clashes {
			if before := s.overrides[c.lost.key()]; before != nil && c.kept.isAmong(before.notChosen) {
				continue
			}
			if s.ConflictStrategy == KeepHighestPriority && c.kept.priority() == c.lost.priority() {
				obstacle = cmp.Or(obstacle, fmt.Sprintf("conflict_strategy %s can't choose between %s and %s, whose repositories have the same priority",
					KeepHighestPriority, c.kept.Author(), c.lost.Author()))
				continue
			}
			s.overrides.add(c.lost.key(), c.kept.Requirement, s.attainable(c.kept))
			settled = true
		}
		if settled {
			return true, ""
		}
	}
	return false, obstacle
}

// overruled returns the requirements that the chosen versions don't meet. It is false, and
// has withdrawn the override, if the requirement that one gave way to isn't there.
func (s *search) overruled(chosen []*module) (all []Overrule, sound bool) {
	for _, m := range chosen {
		active := m.activeDemands()
		for _, need := range active {
			if need.holds.has(m.chosen) {
				continue
			}
			waived := s.overrides[need.key()]
			winner := slices.IndexFunc(active, func(other *requirement) bool {
				return other.holds.has(m.chosen) && other.isAmong(waived.kept)
			})
			if winner < 0 {
				*waived = override{also: m.only(), notChosen: append(waived.notChosen, waived.kept...)}
				return nil, false
			}
			all = append(all, Overrule{need.Requirement, active[winner].Requirement, m.name})
		}
	}
	slices.SortFunc(all, func(a, b Overrule) int {
		return cmp.Or(cmp.Compare(a.Module, b.Module), cmp.Compare(a.Dropped.By, b.Dropped.By))
	})
	return all, true
}

func (r *requirement) isAmong(others []Requirement) bool {
	return slices.ContainsFunc(others, func(other Requirement) bool {
		return r.By == other.By && r.Constraint.String() == other.Constraint.String()
	})
}
