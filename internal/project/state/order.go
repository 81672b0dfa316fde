package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
)

// History returns the releases, oldest first.
func (s State) History() []Release {
	clocks := s.clocks()
	return slices.SortedFunc(maps.Values(s.Releases), func(a, b Release) int {
		return cmp.Or(cmp.Compare(clocks[a.ID], clocks[b.ID]), cmp.Compare(a.Number, b.Number), cmp.Compare(a.ID, b.ID))
	})
}

// clocks returns each release's Clock by its id. One of format 1 goes by its time, but comes after its parent.
func (s State) clocks() map[string]int64 {
	clocks := map[string]int64{}
	parentsFirst := slices.SortedFunc(maps.Values(s.Releases), func(a, b Release) int { return cmp.Compare(a.Number, b.Number) })
	for _, release := range parentsFirst {
		clocks[release.ID] = cmp.Or(release.Clock, max(release.At.UnixMilli(), clocks[release.Parent]+1))
	}
	return clocks
}

// Order has each kept release's place in the History, by its id.
type Order map[string]int

// Order returns that of the state's releases.
func (s State) Order() Order {
	order := Order{}
	for place, release := range s.History() {
		order[release.ID] = place
	}
	return order
}

// Compare puts entries of any nodes in order. Only a release that is no longer kept goes by its number.
func (o Order) Compare(a, b NodeRelease) int {
	placeOfA, keptA := o[a.Release]
	placeOfB, keptB := o[b.Release]
	if keptA && keptB {
		return cmp.Compare(placeOfA, placeOfB)
	}
	return cmp.Compare(a.Number, b.Number)
}

// At returns the entry that a node was at after a release, or a zero one.
func (o Order) At(node Node, release Release) NodeRelease {
	then := NodeRelease{Release: release.ID, Number: release.Number}
	for _, entry := range slices.Backward(node.History) {
		if o.Compare(entry, then) <= 0 {
			return entry
		}
	}
	return NodeRelease{}
}

// lineage is the releases that led to what a node has, without those that rollbacks have undone.
type lineage struct {
	// entries are latest first, and each has its Setup.
	entries []NodeRelease
	// rollbacks are those that lead from one of the entries to the next.
	rollbacks []NodeRelease
	// undone has the ids of the releases that those took back.
	undone []string
}

func (s State) lineageOf(name spec.Name) (l lineage) {
	history := s.Nodes[name].History
	for i := len(history) - 1; i >= 0; i-- {
		entry := history[i]
		if entry.Restores == "" && !s.Releases[entry.Release].IsRollback() {
			if entry.Setup != "" {
				l.entries = append(l.entries, entry)
			}
			continue
		}
		if !entry.whole() { // a rollback that didn't finish has undone nothing
			continue
		}
		restored := s.restoredBy(entry, history[:i])
		for _, passed := range history[restored+1 : i] {
			l.undone = append(l.undone, passed.Release)
		}
		if restored < 0 {
			// What it returned to is gone, so it stands in for that.
			if entry.Setup != "" {
				l.entries = append(l.entries, entry)
			}
			break
		}
		l.rollbacks = append(l.rollbacks, entry)
		i = restored + 1
	}
	return l
}

// restoredBy returns the index of the earlier entry that a rollback returned to, or -1. Format 1 has only that entry's number.
func (s State) restoredBy(rollback NodeRelease, earlier []NodeRelease) int {
	for i, entry := range slices.Backward(earlier) {
		named := entry.Release == rollback.Restores
		numbered := rollback.Restores == "" && entry.Number <= s.Releases[rollback.Release].Restores
		if (named || numbered) && entry.Setup == rollback.Setup {
			return i
		}
	}
	return -1
}

// Current returns the entry that gave a node what it has, or a zero one. After a rollback, that is the entry that it returned to.
func (s State) Current(name spec.Name) NodeRelease {
	if entries := s.lineageOf(name).entries; len(entries) > 0 {
		return entries[0]
	}
	return NodeRelease{}
}

// LastInEffect returns the latest apply that some node still has, or a zero release.
func (s State) LastInEffect() Release {
	had := map[string]bool{}
	for name := range s.Nodes {
		had[s.Current(name).Release] = true
	}
	for _, release := range slices.Backward(s.History()) {
		if had[release.ID] && !release.IsRollback() {
			return release
		}
	}
	return Release{}
}
