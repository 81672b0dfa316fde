// Package render makes a node's declaration from its modules, settings and facts.
// Equal inputs give equal bytes, and no input is modified.
package render

import (
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/spec"
)

// Module is a module and the files in its folder.
type Module struct {
	*spec.Module
	// Folder is where the module is, as messages show it.
	Folder string
	// Path is the absolute path of its folder.
	Path string
	// Read returns one of the module's files, and never anything outside the module.
	Read func(name string) ([]byte, error)
}

// Facts are what rendering needs to know beyond the files.
type Facts struct {
	// Root is the absolute path of the node's root, if it has one.
	Root string
	// Address is only called if a placeholder asks for it.
	Address func() (string, error)
	// Digests pins images by their name at the gate. One that is missing stays
	// unpinned, and a node refuses such a declaration.
	Digests map[string]digest.Digest
}

// Rendered is a declaration and the content of its files' blobs.
type Rendered struct {
	decl.Declaration
	Blobs map[digest.Digest][]byte
}

// ImageName returns the name at the gate of one of a module's images.
func ImageName(module spec.Name, key spec.ImageName) string {
	return path.Join(string(module), string(key))
}

// Node renders the named node's modules in the given order. Those that are missing from
// modules are left out: reporting them is the loader's job.
func Node(project *spec.Project, modules map[spec.Name]Module, name spec.Name, order []spec.Name, facts Facts, faults *document.Faults) Rendered {
	n := newNode(name, facts, faults)
	n.out.Project = string(project.Name)
	for _, moduleName := range order {
		module, loaded := modules[moduleName]
		if !loaded {
			n.partial = true
			continue
		}
		settings := newSettings(moduleName, module.Settings, faults, project.Settings[moduleName], project.Nodes[name].Settings[moduleName])
		settings.requireAll(project.Nodes[name].Source.At, name)
		n.install(moduleName, module, settings)
	}
	n.link()
	return n.out
}

// Alone checks a module that no node uses, as far as that can be done without one.
func Alone(name spec.Name, module Module, projectSettings *document.Node, faults *document.Faults) {
	n := newNode("node", Facts{Address: func() (string, error) { return "127.0.0.1", nil }}, faults)
	n.partial = true
	n.install(name, module, newSettings(name, module.Settings, faults, projectSettings))
	n.link()
}

// node is a declaration being made.
type node struct {
	facts  Facts
	faults *document.Faults
	out    Rendered
	// sources[i] is where out.Resources[i] was written.
	sources []*document.Node
	// partial means that resources are missing, so absence proves nothing.
	partial bool
}

func newNode(name spec.Name, facts Facts, faults *document.Faults) *node {
	return &node{facts: facts, faults: faults, out: Rendered{
		Declaration: decl.Declaration{
			Version: decl.Version, Node: string(name), Root: facts.Root,
			Modules: map[string]decl.Module{}, Resources: []decl.Resource{},
		},
		Blobs: map[digest.Digest][]byte{},
	}}
}

func (n *node) install(name spec.Name, module Module, settings *settings) {
	n.out.Modules[string(name)] = decl.Module{Version: module.Version.String(), Timeout: module.Timeout, RetryCount: module.RetryCount, Needs: module.Needs}
	m := &installer{node: n, name: name, module: module, settings: settings}
	phases := m.phaseSteps()
	m.addPhases(phases, decl.PreInstall)
	for _, entry := range module.Install {
		resource := spec.DecodeResource(m.fillResource(entry), n.faults)
		if resource == nil {
			// Its id still exists for those that follow it.
			n.add(entry, decl.Resource{ID: m.qualify(textOf(entry.Get("id"))), Body: &decl.Run{}})
			continue
		}
		n.add(resource.Head().Source, m.declare(resource))
	}
	m.addPhases(phases, decl.PhaseNames[1:]...)
	m.addProbes()
	settings.refuseUnread()
}

func (n *node) add(source *document.Node, resource decl.Resource) {
	n.out.Resources = append(n.out.Resources, resource)
	n.sources = append(n.sources, source)
}

func textOf(n *document.Node) string {
	if n == nil {
		return ""
	}
	return n.Text
}

func sortedNames[K ~string, V any](m map[K]V) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		names = append(names, string(name))
	}
	return names
}
