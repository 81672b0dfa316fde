package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/project/spec"
)

// Renamed is what a module on a node has from its earlier names.
type Renamed struct {
	// From is oldest first.
	From []FormerName `json:"from"`
}

// FormerName is one that a module had.
type FormerName struct {
	Name spec.Name `json:"name"`
	// Until is the number of the first release that could have the next name.
	Until int `json:"until"`
	// Reused means that another module on the node has had the name since.
	Reused bool `json:"reused,omitempty"`
}

// FormerNames returns a module's earlier names on the node that no other has taken.
func (n Node) FormerNames(module spec.Name) []spec.Name {
	var names []spec.Name
	for _, former := range n.Renamed[module].From {
		if !former.Reused {
			names = append(names, former.Name)
		}
	}
	return names
}

// successor returns the name that a module has been given since, or "".
func (n Node) successor(name spec.Name) spec.Name {
	for _, later := range slices.Sorted(maps.Keys(n.Renamed)) {
		if slices.Contains(n.FormerNames(later), name) {
			return later
		}
	}
	return ""
}

// Naming is a module's name on a node, and its renamed_from.
type Naming struct {
	Name spec.Name
	From spec.Name
}

// BlockedRename is one whose old name the node still has, or has given to another module too.
type BlockedRename struct {
	Node spec.Name
	Naming
}

// FollowRenames returns the state with each renamed module's secrets, ports and bindings under its new
// name. A module that gets an earlier name back, as in a rollback, is followed too. It may return s itself.
func (s State) FollowRenames(modules map[spec.Name][]Naming) (State, []BlockedRename) {
	next := s
	edit := sync.OnceValue(func() *renamer {
		r := newRenamer(s)
		next = r.State
		return r
	})
	applied := sync.OnceValue(s.appliedRenames)
	var blocked []BlockedRename
	for _, node := range slices.Sorted(maps.Keys(modules)) {
		stays := func(name spec.Name) bool {
			return slices.ContainsFunc(modules[node], func(n Naming) bool { return n.Name == name })
		}
		for _, naming := range modules[node] {
			own := next.Nodes[node]
			switch later := own.successor(naming.Name); {
			case later != "" && stays(later):
				edit().markReused(node, later, naming.Name)
			case later != "":
				edit().rename(node, later, naming.Name)
			case naming.From == "" || next.isOn(node, naming.Name) || !next.wasOn(node, naming.From):
			case !stays(naming.From) && !stays(own.successor(naming.From)):
				edit().rename(node, cmp.Or(own.successor(naming.From), naming.From), naming.Name)
			case !applied()[naming]:
				blocked = append(blocked, BlockedRename{node, naming})
			}
		}
	}
	return next, blocked
}

// isOn reports whether a node has, or may have, a module of its own by a name.
func (s State) isOn(node spec.Name, module spec.Name) bool {
	_, renamed := s.Nodes[node].Renamed[module]
	return renamed || s.Runs(node, module)
}

func (s State) wasOn(node spec.Name, module spec.Name) bool {
	_, had := s.ModulesOn(node)[module]
	for key := range s.Nodes[node].Secrets {
		had = had || strings.HasPrefix(key, string(module)+"/")
	}
	return had || s.Nodes[node].successor(module) != ""
}

// appliedRenames returns those that some node has been through, so that their renamed_from is only left over.
func (s State) appliedRenames() map[Naming]bool {
	applied := map[Naming]bool{}
	for _, node := range s.Nodes {
		for name, renamed := range node.Renamed {
			for _, former := range renamed.From {
				applied[Naming{Name: name, From: former.Name}] = true
			}
		}
	}
	return applied
}

func (s State) markReused(node, module, name spec.Name) {
	s.Edit(node, func(n *Node) {
		renamed := n.Renamed[module]
		renamed.From = slices.Clone(renamed.From)
		for i, former := range renamed.From {
			renamed.From[i].Reused = former.Reused || former.Name == name
		}
		n.Renamed[module] = renamed
	})
}

// namesIn returns what another state calls those of a node's modules that only one of the two has renamed.
func (s State) namesIn(other State, node spec.Name) map[spec.Name]spec.Name {
	names := s.renamesAheadOf(other, node)
	for later, former := range other.renamesAheadOf(s, node) {
		names[former] = later
	}
	return names
}

// renamesAheadOf returns, for each module on a node that another state still has under a former name, that name.
func (s State) renamesAheadOf(other State, node spec.Name) map[spec.Name]spec.Name {
	names := map[spec.Name]spec.Name{}
	for module := range s.Nodes[node].Renamed {
		for _, former := range s.Nodes[node].FormerNames(module) {
			later := other.Nodes[node].successor(former)
			if later == "" && other.wasOn(node, former) && (!other.isOn(node, module) || other.Nodes[node].successor(module) == former) {
				names[module] = former
			}
		}
	}
	return names
}

// underNamesOf returns the state with its modules called as in another, so that their secrets can be compared.
func (s State) underNamesOf(other State) State {
	renamed := newRenamer(s)
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		for from, to := range s.namesIn(other, node) {
			renamed.rename(node, from, to)
		}
	}
	return renamed.State
}
