package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// nodeRename gives a node another name.
type nodeRename struct{ from, to spec.Name }

// WithNodeRenamed returns the state as if a node had always had its new name, so that a rollback can go back past the rename.
func (s State) WithNodeRenamed(from, to spec.Name) State {
	rename := nodeRename{from, to}
	next := s.Clone()
	if node, exists := next.Nodes[from]; exists {
		delete(next.Nodes, from)
		node.RenamedFrom = from
		next.Nodes[to] = node
	}
	for name := range next.Nodes {
		next.Edit(name, func(node *Node) {
			rename.inNode(node)
			for i, entry := range node.History {
				node.History[i].Setup = next.renamedSetup(entry.Setup, rename, name)
			}
		})
	}
	for id, release := range next.Releases {
		release.Nodes = rename.inNames(release.Nodes)
		release.Behind = rename.inNames(release.Behind)
		next.Releases[id] = release
	}
	next.Sweep()
	return next
}

// IsProvider reports whether any consumer is bound to a node, which the state may lack.
func (s State) IsProvider(node spec.Name) (found bool) {
	s.eachBinding(func(_ spec.Instance, b Binding) { found = found || b.Provider.Node == node })
	return found
}

// renamedSetup stores one of a node's setups with the new name in it, and returns its hash.
func (s State) renamedSetup(hash string, r nodeRename, node spec.Name) string {
	if s.CheckSetup(hash) != nil { // it is gone or damaged, which a new hash would hide
		return hash
	}
	setup := r.inSetup(s.Setups[hash])
	if node == r.to {
		s.keepLogins(setup, r)
	}
	s.Setups[Hash(setup)] = setup
	return Hash(setup)
}

// keepLogins writes out those that were derived from the node's old name.
func (s State) keepLogins(setup RenderInputs, r nodeRename) {
	uses := setup.uses()
	for i, b := range setup.Bindings {
		use := uses[b.Module]
		if b.Login != "" || use.Login != "" {
			continue
		}
		var slug spec.Slug
		manifest := yamldoc.Parse(Folder, []byte(s.Modules[setup.Modules[use.Module]].Manifest), new(yamldoc.Faults))
		if stated := manifest.Get("slug"); stated != nil {
			slug = spec.Slug(stated.Text)
		}
		setup.Bindings[i].Login = use.DerivedLogin(r.from, slug)
	}
}

func (r nodeRename) of(name spec.Name) spec.Name {
	if name == r.from {
		return r.to
	}
	return name
}

func (r nodeRename) inNames(names []spec.Name) []spec.Name {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = r.of(name)
	}
	return names
}

func (r nodeRename) inBindings(bindings []Binding) []Binding {
	bindings = slices.Clone(bindings)
	for i, b := range bindings {
		bindings[i].Provider.Node = r.of(b.Provider.Node)
	}
	return bindings
}

func (r nodeRename) inNode(node *Node) {
	node.Bindings = r.inBindings(node.Bindings)
	for i, d := range node.Dormant {
		node.Dormant[i].Consumer.Node = r.of(d.Consumer.Node)
		node.Dormant[i].Provider.Node = r.of(d.Provider.Node)
	}
	node.Once = maps.Clone(node.Once)
	for id, record := range node.Once {
		record.Node = string(r.of(spec.Name(record.Node)))
		node.Once[id] = record
	}
}

func (r nodeRename) inSetup(setup RenderInputs) RenderInputs {
	setup.Bindings = r.inBindings(setup.Bindings)
	choices := yamldoc.Parse(Folder, []byte(setup.Choices), new(yamldoc.Faults)) // a rollback reports the faults
	uses := []*yamldoc.Node{choices.Get("node")}
	for _, list := range []*yamldoc.Node{choices.Get("every_node"), choices.Get("node").Get("modules")} {
		if list != nil {
			uses = append(uses, list.Items...)
		}
	}
	for _, use := range uses {
		for _, provider := range use.Get("providers").Entries() {
			node, _, _ := strings.Cut(provider.Value.Text, "/")
			if node == string(r.from) {
				provider.Value.Text = string(r.to) + strings.TrimPrefix(provider.Value.Text, node)
				provider.Value.Bare = false
				setup.Choices = choices.Flow()
			}
		}
	}
	return setup
}
