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
	// KeptReleases is how many that were applied are kept, and at most as many that weren't.
	KeptReleases = 5
	// knownTurns is how far behind a node may be, as one that is restored from a backup is, and still be known.
	knownTurns = 20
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
	// Setup is left out once no kept release needs it.
	Setup string `json:"setup,omitempty"`
	// Pending means that the node may or may not have it.
	Pending bool `json:"pending,omitempty"`
	// Silent means that only its setup changed, so the node wasn't told of the release.
	Silent bool `json:"silent,omitempty"`
	// Partial means that the node stopped halfway, and may still have some of the turn before.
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
		if next.Number = earlier.Number + 1; earlier.Outcome != Reverted {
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
	return slices.ContainsFunc(n.History, func(turn NodeRelease) bool { return turn.Release == release })
}

// Latest returns the node's last turn, or a zero one.
func (n Node) Latest() NodeRelease {
	if len(n.History) == 0 {
		return NodeRelease{}
	}
	return n.History[len(n.History)-1]
}

// Confirmed returns the node's last turn that isn't pending, or a zero one.
func (n Node) Confirmed() NodeRelease {
	for _, turn := range slices.Backward(n.History) {
		if !turn.Pending {
			return turn
		}
	}
	return NodeRelease{}
}

// Possible returns the turns of which the node may have something now, latest first.
func (n Node) Possible() (turns []NodeRelease) {
	for _, turn := range slices.Backward(n.History) {
		if turns = append(turns, turn); !turn.Pending && !turn.Partial {
			break
		}
	}
	return turns
}

// Later returns the last turn that the node confirmed, if that came after the release that it now says it has.
func (n Node) Later(has string) NodeRelease {
	last := n.lastHeard()
	heard := slices.IndexFunc(n.History, func(turn NodeRelease) bool { return turn.Release == last })
	if heard < 0 || has != "" && !(Node{History: n.History[:heard]}).Knows(has) {
		return NodeRelease{}
	}
	return n.History[heard]
}

// At returns the turn that a node was at after a release, or a zero one. Merged checkouts may have used a number twice.
func (s State) At(name spec.Name, release Release) NodeRelease {
	for _, turn := range slices.Backward(s.Nodes[name].History) {
		if turn.Number < release.Number || turn.Number == release.Number && s.Releases[turn.Release].compare(release) <= 0 {
			return turn
		}
	}
	return NodeRelease{}
}

// Settle takes in which release a node says that it has, in a state that Clone returned. The pending
// turns after that one are dropped.
func (s State) Settle(name spec.Name, has resource.Release) {
	if !slices.ContainsFunc(s.Nodes[name].History, func(turn NodeRelease) bool { return turn.Pending }) {
		return
	}
	s.Edit(name, func(node *Node) {
		var history []NodeRelease
		held := slices.IndexFunc(node.History, func(turn NodeRelease) bool { return turn.Release == has.ID })
		for i, turn := range node.History {
			if release := s.Releases[turn.Release]; turn.Pending && release.Outcome == Unfinished && (i != held || has.Stage == resource.Stopped) {
				release.Outcome = Stopped
				s.Releases[turn.Release] = release
			}
			// One before the release that it has was taken over by that.
			if !turn.Pending || i <= held {
				turn.Partial = turn.Partial || turn.Pending && (i < held || has.Stage == resource.Stopped)
				turn.Pending = turn.Pending && has.Unsettled()
				history = append(history, turn)
			}
		}
		node.History = history
	})
}

// Conclude gives releases the outcome that their nodes' turns show, and then drops what the kept ones
// don't need, in a state that Clone returned.
func (s State) Conclude() {
	taken, pending := map[string]bool{}, map[string]bool{}
	for _, node := range s.Nodes {
		for _, turn := range node.History {
			taken[turn.Release], pending[turn.Release] = true, pending[turn.Release] || turn.Pending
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

// trimReleases returns those that can be rolled back to.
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
	for _, turn := range possible[:min(len(possible), KeptReleases)] {
		needed[turn.Release] = true
	}
	// A pending turn may yet fall back to the one before it.
	needed[n.Confirmed().Release] = true
	var history []NodeRelease
	for i, turn := range n.History {
		if needed[turn.Release] = needed[turn.Release] || turn.Pending; !needed[turn.Release] {
			turn.Setup = ""
		}
		if needed[turn.Release] || !turn.Silent && i >= len(n.History)-knownTurns || turn.Release == n.lastHeard() {
			history = append(history, turn)
		}
	}
	n.History = history
}

// lastHeard returns the last release that the node was told of, and so the one that it names.
func (n Node) lastHeard() string {
	for _, turn := range slices.Backward(n.History) {
		if !turn.Silent && !turn.Pending {
			return turn.Release
		}
	}
	return ""
}
