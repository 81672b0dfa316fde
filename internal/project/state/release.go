package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	// KeptReleases is how many applied releases are kept. At most as many failed ones are kept too.
	KeptReleases = 5
	// maxHistory is how many of a node's releases are known by their ids. Older ones are known by their numbers.
	maxHistory = 20
)

// Release is one numbered apply across the fleet.
type Release struct {
	Number int `json:"number"`
	// ID is random, so two checkouts never give out the same one.
	ID      string    `json:"id"`
	Parent  string    `json:"parent,omitempty"`
	At      time.Time `json:"at"`
	Outcome Outcome   `json:"outcome"`
	// Restores is the number of the release that a rollback returned to.
	Restores int `json:"restores,omitempty"`
	// Nodes and Modules are those that it was to change. A module comes with its versions.
	Nodes   []spec.Name `json:"nodes,omitempty"`
	Modules []string    `json:"modules,omitempty"`
}

// Outcome is what became of a release.
type Outcome string

// The outcomes.
const (
	// Unfinished is under way, or was interrupted.
	Unfinished Outcome = "unfinished"
	Applied    Outcome = "applied"
	// Reverted failed, and every node went back. Stopped failed, and some didn't.
	Reverted Outcome = "reverted"
	Stopped  Outcome = "stopped"
)

// NodeRelease is a node's part in a release.
type NodeRelease struct {
	Release string `json:"release"`
	Number  int    `json:"number"`
	// Setup is the hash of its RenderInputs. It is left out once no kept release needs them.
	Setup string `json:"setup,omitempty"`
	// Pending means that the node may or may not have it.
	Pending bool `json:"pending,omitempty"`
	// Silent means that only its RenderInputs changed, so the node wasn't told of the release.
	Silent bool `json:"silent,omitempty"`
	// Partial means that the node stopped halfway, and may still have some of the entry before.
	Partial bool `json:"partial,omitempty"`
}

// History returns the releases, oldest first.
func (s State) History() []Release {
	return slices.SortedFunc(maps.Values(s.Releases), Release.compare)
}

func (r Release) compare(other Release) int {
	return cmp.Or(cmp.Compare(r.Number, other.Number), r.At.Compare(other.At), cmp.Compare(r.ID, other.ID))
}

// NextRelease returns the one that follows all that are known.
func (s State) NextRelease(id string, at time.Time) Release {
	next := Release{Number: 1, ID: id, At: at.UTC().Truncate(time.Second), Outcome: Unfinished}
	for _, earlier := range s.History() {
		next.Number = earlier.Number + 1
		if earlier.Outcome != Reverted {
			next.Parent = earlier.ID
		}
	}
	for _, node := range s.Nodes {
		next.Number = max(next.Number, node.Latest().Number+1)
	}
	return next
}

// Knows reports whether a release is in the node's history.
func (n Node) Knows(release string) bool {
	return slices.ContainsFunc(n.History, func(entry NodeRelease) bool { return entry.Release == release })
}

// Latest returns the node's last entry, or a zero one.
func (n Node) Latest() NodeRelease {
	if len(n.History) == 0 {
		return NodeRelease{}
	}
	return n.History[len(n.History)-1]
}

// Confirmed returns the node's last entry that isn't pending, or a zero one.
func (n Node) Confirmed() NodeRelease {
	for _, entry := range slices.Backward(n.History) {
		if !entry.Pending {
			return entry
		}
	}
	return NodeRelease{}
}

// Possible returns the entries of which the node may have something now, latest first.
func (n Node) Possible() (entries []NodeRelease) {
	for _, entry := range slices.Backward(n.History) {
		entries = append(entries, entry)
		if !entry.Pending && !entry.Partial {
			break
		}
	}
	return entries
}

// Later returns the last entry that the node confirmed, if the node now reports an older release. That
// happens when it is restored from a backup.
func (n Node) Later(has resource.Release) NodeRelease {
	last := n.lastNotified()
	notified := slices.IndexFunc(n.History, func(entry NodeRelease) bool { return entry.Release == last })
	if notified < 0 {
		return NodeRelease{}
	}
	dropped := !n.Knows(has.ID) && n.HasHad(has)
	if has.ID != "" && !dropped && !(Node{History: n.History[:notified]}).Knows(has.ID) {
		return NodeRelease{}
	}
	return n.History[notified]
}

// At returns the entry that a node was at after a release, or a zero one. Merged checkouts may have used a number twice.
func (s State) At(name spec.Name, release Release) NodeRelease {
	for _, entry := range slices.Backward(s.Nodes[name].History) {
		if entry.Number < release.Number || entry.Number == release.Number && s.Releases[entry.Release].compare(release) <= 0 {
			return entry
		}
	}
	return NodeRelease{}
}

// Settle records the release that a node reports, and drops its pending entries after that one. The state
// must come from Clone.
func (s State) Settle(name spec.Name, has resource.Release) {
	if !slices.ContainsFunc(s.Nodes[name].History, func(entry NodeRelease) bool { return entry.Pending }) {
		return
	}
	s.Edit(name, func(node *Node) {
		var history []NodeRelease
		held := slices.IndexFunc(node.History, func(entry NodeRelease) bool { return entry.Release == has.ID })
		for i, entry := range node.History {
			release := s.Releases[entry.Release]
			finished := i == held && has.Stage != resource.Stopped
			if entry.Pending && release.Outcome == Unfinished && !finished {
				release.Outcome = Stopped
				s.Releases[entry.Release] = release
			}
			// A pending entry before the reported one was interrupted, and then superseded.
			if !entry.Pending || i <= held {
				entry.Partial = entry.Partial || entry.Pending && (i < held || has.Stage == resource.Stopped)
				entry.Pending = entry.Pending && has.Unsettled()
				history = append(history, entry)
			}
		}
		node.History = history
	})
}

// Conclude gives releases the outcome that their nodes' entries show, and then drops what the kept ones
// don't need, in a state that Clone returned.
func (s State) Conclude() {
	taken := map[string]bool{}
	pending := map[string]bool{}
	for _, node := range s.Nodes {
		for _, entry := range node.History {
			taken[entry.Release] = true
			pending[entry.Release] = pending[entry.Release] || entry.Pending
		}
	}
	for id, release := range s.Releases {
		if release.Outcome == Unfinished && taken[id] && !pending[id] {
			release.Outcome = Applied
		} else if release.Outcome != Applied && !taken[id] {
			release.Outcome = Reverted
		}
		s.Releases[id] = release
	}
	kept := s.trimReleases()
	for name, node := range s.Nodes {
		needed := map[string]bool{}
		for _, release := range kept {
			needed[s.At(name, release).Release] = true
		}
		node.trimHistory(needed)
		s.Nodes[name] = node
	}
	s.Sweep()
}

// trimReleases drops the oldest releases, and returns those that can still be rolled back to.
func (s State) trimReleases() (applied []Release) {
	others := 0
	for _, release := range slices.Backward(s.History()) {
		switch {
		case len(applied) == KeptReleases, release.Outcome != Applied && others == KeptReleases:
			delete(s.Releases, release.ID)
		case release.Outcome == Applied:
			applied = append(applied, release)
		default:
			others++
		}
	}
	return applied
}

func (n *Node) trimHistory(needed map[string]bool) {
	possible := n.Possible()
	for _, entry := range possible[:min(len(possible), KeptReleases)] {
		needed[entry.Release] = true
	}
	// A pending entry may yet fall back to the one before it.
	needed[n.Confirmed().Release] = true
	var history []NodeRelease
	for i, entry := range n.History {
		needed[entry.Release] = needed[entry.Release] || entry.Pending
		if !needed[entry.Release] {
			entry.Setup = ""
		}
		recent := !entry.Silent && i >= len(n.History)-maxHistory
		if needed[entry.Release] || recent || entry.Release == n.lastNotified() {
			history = append(history, entry)
		}
	}
	n.History = history
}

// lastNotified returns the last release that the node was told of, which is the one that it reports.
func (n Node) lastNotified() string {
	for _, entry := range slices.Backward(n.History) {
		if !entry.Silent && !entry.Pending {
			return entry.Release
		}
	}
	return ""
}
