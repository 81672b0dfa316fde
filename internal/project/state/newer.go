package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// Succeeding returns the time of a value that replaces one from an earlier time. It is later than that even if this
// machine's clock is behind, so that the order of a secret's values never rests on two clocks.
func Succeeding(earlier, now time.Time) time.Time {
	now = now.UTC().Truncate(time.Millisecond)
	if now.After(earlier) {
		return now
	}
	return earlier.Add(time.Millisecond)
}

// withNewestSecrets returns the state with each secret's newest value among some others.
func (s State) withNewestSecrets(others []State) State {
	next := s.Clone()
	// Both count, since a rename on one node leaves the old name to the other nodes, and to their bindings.
	for _, other := range slices.Clone(others) {
		others = append(slices.Clip(others), other.underNamesOf(s))
	}
	for _, other := range others {
		next.takeNewerSecrets(other)
	}
	for _, other := range others {
		next.takeCurrentCopies(other)
	}
	return next
}

// takeNewerSecrets gives each secret the value that another state has for it, if that is the newer one. A value from
// 0.1.0 has no time, and is older than any that has. The state must come from Clone.
func (s State) takeNewerSecrets(other State) {
	for key, shared := range s.Shared {
		if theirs := other.Shared[key]; theirs.Changed.After(shared.Changed) && shared.isSameSecret(theirs, key) {
			theirs.Origin = cmp.Or(shared.Origin, theirs.Origin)
			theirs.FirstName = cmp.Or(shared.FirstName, theirs.FirstName)
			s.Shared[key] = theirs
		}
	}
	for name, theirs := range other.Nodes {
		if _, exists := s.Nodes[name]; !exists {
			continue
		}
		s.Edit(name, func(node *Node) { node.takeNewerOwnSecrets(theirs, other.namesIn(s, name)) })
		for _, b := range theirs.Bindings {
			ours := s.Binding(spec.Instance{Node: name, Module: b.Module}, b.Provision, b.Provider)
			if ours == nil || !b.Changed.After(ours.Changed) {
				continue
			}
			ours.Changed = b.Changed
			ours.Credential = b.Credential
			ours.CopyOf = b.CopyOf
			if s.hasOtherKeys(other, name) || s.hasOtherKeys(other, b.Provider.Node) {
				ours.Credential = "" // one end couldn't open it, so the next apply mints a third
			}
		}
	}
}

// isSameSecret is false if a rename has brought two secrets under one key.
func (s Shared) isSameSecret(other Shared, key string) bool {
	return cmp.Or(s.FirstName, key) == cmp.Or(other.FirstName, key)
}

func (s State) hasOtherKeys(other State, name spec.Name) bool {
	theirs, known := other.Nodes[name]
	return known && !theirs.Keys.Equal(s.Nodes[name].Keys)
}

// takeNewerOwnSecrets leaves out those of the modules that go by other names here.
func (n *Node) takeNewerOwnSecrets(theirs Node, otherNames map[spec.Name]spec.Name) {
	for key, held := range theirs.Secrets {
		if module, _, _ := strings.Cut(key, "/"); otherNames[spec.Name(module)] != "" {
			continue
		}
		if !theirs.Keys.Equal(n.Keys) {
			held.Sealed = ""
		}
		if held.Changed.After(n.Secrets[key].Changed) && held.Sealed+held.Escrow.Sealed != "" {
			n.Secrets[key] = held
		}
	}
}

// takeCurrentCopies replaces the nodes' outdated copies of shared secrets with those of another state that are
// current, so that no admin's key is needed to make them again.
func (s State) takeCurrentCopies(other State) {
	for name, theirs := range other.Nodes {
		for key, sealed := range theirs.Copies {
			ours, has := s.Nodes[name].Copies[key]
			if has && ours.Of != sealed.Of && sealed.Of == s.Shared[key].ID && !s.hasOtherKeys(other, name) {
				s.Nodes[name].Copies[key] = sealed
			}
		}
	}
}

// SealedTo returns each secret's present value as a node would be given it.
func (s State) SealedTo(name spec.Name) map[string]bool {
	sealed := map[string]bool{}
	for _, held := range s.Nodes[name].Secrets {
		sealed[held.Sealed] = true
	}
	for key, own := range s.Nodes[name].Copies {
		sealed[own.Sealed] = own.Of == s.Shared[key].ID
	}
	for consumer, node := range s.Nodes {
		for _, b := range node.Bindings {
			if consumer == name || b.Provider.Node == name {
				sealed[b.Credential] = true
			}
		}
	}
	return sealed
}

// HasHad reports whether a release is in the node's history, or lies so far back that it has been dropped from there.
// A node's releases only ever count up, so such a one is from a backup. One whose number the history has is from a fork.
func (n Node) HasHad(release resource.Release) bool {
	sameNumber := func(entry NodeRelease) bool { return entry.Number == release.Number && !entry.Silent }
	later := func(entry NodeRelease) bool { return entry.Number > release.Number && !entry.Silent && !entry.Pending }
	return n.Knows(release.ID) || !slices.ContainsFunc(n.History, sameNumber) && slices.ContainsFunc(n.History, later)
}
