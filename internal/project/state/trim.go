package state

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
)

const (
	// KeptReleases is how many setups each node keeps, counting the one that it has. The fleet's last releases
	// are kept too: as many applied ones, and at most as many failed ones.
	KeptReleases = 5
	// maxHistory is how many of a node's releases are known by their ids. Older ones are known by their numbers.
	maxHistory = 20
)

// trim drops the releases and the entries that no rollback can need.
func (s State) trim() {
	order := s.Order()
	applied, failed := s.lastReleases()
	kept := map[string]bool{}
	for _, release := range slices.Concat(applied, failed) {
		kept[release.ID] = true
	}
	for name, node := range s.Nodes {
		needed, sameSetup := s.neededBy(name)
		for _, release := range applied {
			needed[order.At(node, release).Release] = true
		}
		node.trimHistory(needed, sameSetup)
		s.Nodes[name] = node
		for _, entry := range node.History {
			kept[entry.Release] = kept[entry.Release] || needed[entry.Release] && entry.Setup != ""
		}
	}
	maps.DeleteFunc(s.Releases, func(id string, _ Release) bool { return !kept[id] })
}

// lastReleases returns the fleet's last applied releases, and those that failed in between.
func (s State) lastReleases() (applied, failed []Release) {
	for _, release := range slices.Backward(s.History()) {
		switch {
		case len(applied) == KeptReleases:
		case release.Outcome == Applied:
			applied = append(applied, release)
		case len(failed) < KeptReleases:
			failed = append(failed, release)
		}
	}
	return applied, failed
}

// neededBy returns the releases that a node may have or return to, and those that only repeated their setups.
// Neither a release that changed no setup nor one that failed pushes a good one out.
func (s State) neededBy(name spec.Name) (needed, sameSetup map[string]bool) {
	node := s.Nodes[name]
	// A pending entry may yet fall back to the one before it.
	needed = map[string]bool{node.Confirmed().Release: true}
	sameSetup = map[string]bool{}
	possible := node.Possible()
	for _, entry := range possible[:min(len(possible), KeptReleases)] {
		needed[entry.Release] = true
	}
	l := s.lineageOf(name)
	good, failed, oldest := 0, 0, 0
	for _, run := range runsOf(l.entries) {
		switch {
		case good == KeptReleases:
			continue
		case slices.ContainsFunc(run, s.wasApplied):
			good++
		case failed == KeptReleases:
			continue
		default:
			failed++
		}
		first := run[len(run)-1]
		oldest = first.Number
		needed[first.Release] = true
		needed[run[0].Release] = true
		if i := slices.IndexFunc(run, func(entry NodeRelease) bool { return entry.Work == Rotation }); i >= 0 {
			needed[run[i].Release] = true
		}
		for _, entry := range run {
			sameSetup[entry.Release] = true
		}
	}
	for _, rollback := range l.rollbacks {
		if rollback.Number > oldest {
			needed[rollback.Release] = true
			needed[rollback.Restores] = true
		}
	}
	return needed, sameSetup
}

func (s State) wasApplied(entry NodeRelease) bool {
	release, kept := s.Releases[entry.Release]
	return entry.whole() && (!kept || release.Outcome == Applied)
}

// runsOf groups the neighbouring entries that have the same setup.
func runsOf(entries []NodeRelease) (runs [][]NodeRelease) {
	for i, entry := range entries {
		if i == 0 || entry.Setup != entries[i-1].Setup {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], entry)
	}
	return runs
}

// trimHistory keeps the first entry too, since it tells a node that joined later from one whose releases have gone.
func (n *Node) trimHistory(needed, sameSetup map[string]bool) {
	var history []NodeRelease
	notified := n.lastNotified()
	for i, entry := range n.History {
		needed[entry.Release] = needed[entry.Release] || entry.Pending
		if !needed[entry.Release] && !sameSetup[entry.Release] {
			entry.Setup = ""
			entry.Ports = nil
		}
		recent := !entry.Silent && i >= len(n.History)-maxHistory
		if i == 0 || needed[entry.Release] || recent || entry.Release == notified {
			history = append(history, entry)
		}
	}
	n.History = history
}
