package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// Release is one numbered apply across the fleet.
type Release struct {
	Number int `json:"number"`
	// ID is random, so two checkouts never give out the same one.
	ID     string    `json:"id"`
	Parent string    `json:"parent,omitempty"`
	At     time.Time `json:"at"`
	// Clock orders releases, since two checkouts may use the same numbers. It is the time in milliseconds,
	// but always past that of each release that the checkout knew. Format 1 has none.
	Clock   int64   `json:"clock,omitempty"`
	Outcome Outcome `json:"outcome"`
	Provenance
	// Project is the same for two applies of the same project, whichever nodes they were for. A rollback has none.
	Project string `json:"project,omitempty"`
	// Restores is the number of the release that a rollback returned to.
	Restores int `json:"restores,omitempty"`
	// Nodes and Modules are those that it was to change. A module comes with its versions.
	Nodes   []spec.Name   `json:"nodes,omitempty"`
	Modules []string      `json:"modules,omitempty"`
	Images  []ImageChange `json:"images,omitempty"`
	// Secrets are the modules in which it replaced a secret or a certificate.
	Secrets []string `json:"secrets,omitempty"`
	// Behind are the nodes that it wasn't for, and that it left needing an apply.
	Behind []spec.Name `json:"behind,omitempty"`
	// Migrated are the modules whose `once` steps it was to run, and BackedUp those whose data it backed up before that.
	Migrated []spec.Instance `json:"migrated,omitempty"`
	BackedUp []spec.Instance `json:"backed_up,omitempty"`
}

// ImageChange is a digest that a release brought to a node. From is empty if the node didn't use the image.
type ImageChange struct {
	Name    string        `json:"name"`
	From    digest.Digest `json:"from,omitempty"`
	To      digest.Digest `json:"to"`
	FromTag string        `json:"from_tag,omitempty"`
	ToTag   string        `json:"to_tag,omitempty"`
}

// String returns the image's name and its digests, shortened, with their tags.
func (c ImageChange) String() string {
	to := Tagged(fmt.Sprintf("%.19s", c.To), c.ToTag)
	if c.From == "" {
		return c.Name + " " + to
	}
	return fmt.Sprintf("%s %s -> %s", c.Name, Tagged(fmt.Sprintf("%.19s", c.From), c.FromTag), to)
}

// Changes lists what the release changed, for a reader.
func (r Release) Changes() []string {
	var changes []string
	if len(r.Modules) > 0 {
		changes = append(changes, text.Some(r.Modules))
	}
	for _, image := range r.Images {
		changes = append(changes, "image "+image.String())
	}
	if len(r.Secrets) > 0 {
		changes = append(changes, "replaced a secret in "+text.Some(r.Secrets))
	}
	if len(r.Behind) > 0 {
		changes = append(changes, fmt.Sprintf("left %s behind", text.Some(r.Behind)))
	}
	return changes
}

// IsRollback reports whether the release took nodes back.
func (r Release) IsRollback() bool { return r.Restores > 0 }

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
	// Joined means that the node had nothing of the project before.
	Joined bool `json:"joined,omitempty"`
	// Work is empty unless the node's steps were of one of the kinds below.
	Work Work `json:"work,omitempty"`
	// Restores is the id of the release that a rollback returned the node to.
	Restores string `json:"restores,omitempty"`
	// Ports are those that the node was given, which the Setup alone doesn't decide. They go when that does.
	Ports Ports `json:"ports,omitempty"`
}

// Work is what a node's steps did, where its RenderInputs don't show that.
type Work string

// The kinds of work.
const (
	// Repair only undid drift, or finished an earlier release.
	Repair Work = "repair"
	// Rotation set or replaced a secret or a certificate, whatever else it did.
	Rotation Work = "rotation"
)

// whole reports whether the node is known to have had all of the entry.
func (e NodeRelease) whole() bool { return !e.Pending && !e.Partial }

// NextRelease returns the one that follows all that are known.
func (s State) NextRelease(id string, at time.Time) Release {
	next := Release{Number: 1, ID: id, At: at.UTC().Truncate(time.Second), Clock: at.UnixMilli(), Outcome: Unfinished}
	clocks := s.clocks()
	for _, earlier := range s.History() {
		next.Number = max(next.Number, earlier.Number+1)
		next.Clock = max(next.Clock, clocks[earlier.ID]+1)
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
		if entry.whole() {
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
	s.trim()
	s.Sweep()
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
