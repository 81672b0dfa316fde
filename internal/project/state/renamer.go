package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/project/spec"
)

// renamer moves modules' records to new names, in its own clone of a state. It indexes that once, so a rename on
// every node costs no more than a look at each.
type renamer struct {
	State
	// until is the number of the next release.
	until int
	// consumers has, for each node, those with a binding to it.
	consumers map[spec.Name][]spec.Name
	// dormant has the logins whose consumer or provider is on each node.
	dormant map[spec.Name][]*DormantLogin
	// copies counts the nodes that have each shared secret.
	copies map[string]int
}

func newRenamer(s State) *renamer {
	r := &renamer{
		State:     s.Clone(),
		until:     s.NextRelease("", time.Time{}).Number,
		consumers: map[spec.Name][]spec.Name{},
		dormant:   map[spec.Name][]*DormantLogin{},
		copies:    map[string]int{},
	}
	for name, node := range r.Nodes {
		for _, b := range node.Bindings {
			r.consumers[b.Provider.Node] = append(r.consumers[b.Provider.Node], name)
		}
		for i, d := range node.Dormant {
			r.dormant[d.Consumer.Node] = append(r.dormant[d.Consumer.Node], &node.Dormant[i])
			r.dormant[d.Provider.Node] = append(r.dormant[d.Provider.Node], &node.Dormant[i])
		}
		for key := range node.Copies {
			r.copies[key]++
		}
	}
	return r
}

func (r *renamer) rename(node, from, to spec.Name) {
	r.Edit(node, func(n *Node) {
		renamed := n.Renamed[from]
		renamed.From = slices.DeleteFunc(slices.Clone(renamed.From), func(f FormerName) bool { return f.Name == to })
		renamed.From = append(renamed.From, FormerName{Name: from, Until: r.until})
		if n.Renamed == nil {
			n.Renamed = map[spec.Name]Renamed{}
		}
		delete(n.Renamed, from)
		n.Renamed[to] = renamed
		delete(n.Departed, from)
		n.renameAssignments(from, to)
	})
	r.renameShared(node, from, to)
	r.renameBindings(spec.Instance{Node: node, Module: from}, spec.Instance{Node: node, Module: to})
}

// renamedKey returns a secret's key under a module's new name, if the secret is that module's.
func renamedKey(key string, from, to spec.Name) (string, bool) {
	name, isOwn := strings.CutPrefix(key, string(from)+"/")
	return string(to) + "/" + name, isOwn
}

func (n *Node) renameAssignments(from, to spec.Name) {
	if ports, has := n.Ports[from]; has {
		n.Ports = maps.Clone(n.Ports)
		delete(n.Ports, from)
		n.Ports[to] = ports
	}
	for i, guard := range n.Guards {
		if guard.Module == from {
			n.Guards[i].Module = to
		}
	}
	for key, held := range maps.Clone(n.Secrets) {
		if renamed, isOwn := renamedKey(key, from, to); isOwn {
			delete(n.Secrets, key)
			n.Secrets[renamed] = held
		}
	}
}

// renameShared keeps a value that the new name has already, since other nodes may use that, unless it is an older value
// of the same secret. The old name's goes with its last user, so that no rollback can bring it back once it has been replaced.
func (r *renamer) renameShared(node, from, to spec.Name) {
	for key, shared := range maps.Clone(r.Shared) {
		renamed, isOwn := renamedKey(key, from, to)
		if !isOwn {
			continue
		}
		if present, exists := r.Shared[renamed]; !exists {
			shared.Origin = cmp.Or(shared.Origin, shared.ID)
			shared.FirstName = cmp.Or(shared.FirstName, key)
			r.Shared[key] = shared
			r.Shared[renamed] = shared
		} else if shared.Origin != "" && shared.Origin == present.Origin && shared.Changed.After(present.Changed) {
			r.Shared[renamed] = shared
		}
		r.renameCopy(node, key, renamed)
		if r.copies[key] == 0 {
			delete(r.Shared, key)
		}
	}
}

// renameCopy drops a node's copy of a shared secret unless it holds the value that the new key has.
func (r *renamer) renameCopy(node spec.Name, from, to string) {
	copies := r.Nodes[node].Copies
	own, has := copies[from]
	if !has {
		return
	}
	delete(copies, from)
	r.copies[from]--
	if own.Of != r.Shared[to].ID {
		return
	}
	if _, had := copies[to]; !had {
		r.copies[to]++
	}
	copies[to] = own
}

func (r *renamer) renameBindings(from, to spec.Instance) {
	for _, d := range r.dormant[from.Node] {
		d.rename(from, to)
	}
	// A second visit would drop the bindings that the first has renamed.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(r.consumers[from.Node], from.Node)))) {
		r.Edit(name, func(node *Node) {
			// What is left of an earlier module by the new name would be taken for this one's.
			node.Bindings = slices.DeleteFunc(node.Bindings, func(b Binding) bool {
				return b.Stage == Left && (b.Provider == to || name == to.Node && b.Module == to.Module)
			})
			for i, b := range node.Bindings {
				if name == from.Node && b.Module == from.Module {
					node.Bindings[i].Module = to.Module
				}
				if b.Provider == from {
					node.Bindings[i].Provider = to
					node.Bindings[i].Implied = false
				}
			}
		})
	}
}
