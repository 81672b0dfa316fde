// Package wire decides which modules each node gets, who answers their requirements, and
// in which order they are installed.
package wire

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/spec"
)

// Cause is what put a module on a node.
type Cause string

// The causes.
const (
	Listed      Cause = "listed"
	EveryNode   Cause = "every_node"
	Dependency  Cause = "dependency"
	Requirement Cause = "requirement"
)

// Instance is a module on a node.
type Instance struct {
	Node   spec.Name `json:"node"`
	Module spec.Name `json:"module"`
}

func (i Instance) String() string { return string(i.Node) + "/" + string(i.Module) }

// Placed is a module on a node, and the first reason for it.
type Placed struct {
	Instance
	Cause Cause
	// By depends on it or requires it.
	By       *Placed
	Bindings []Binding

	module *spec.Module
	// after is what must be installed first, on any node.
	after []*Placed
	// implied means that it is only there because of a requirement.
	implied bool
}

// Binding is a requirement and its answer.
type Binding struct {
	Provision spec.Name
	Provider  Instance
}

// Fleet has each node's modules, in the order in which they are installed.
type Fleet struct {
	Nodes map[spec.Name][]*Placed
	// Unanswered are the requirements that nothing answers, though a module of that name might, in the order in which they were met.
	Unanswered []spec.Name
	// Partial means that some modules are unknown, so absence proves nothing.
	Partial bool
}

// Order returns the names of a node's modules.
func (f Fleet) Order(node spec.Name) []spec.Name {
	var names []spec.Name
	for _, placed := range f.Nodes[node] {
		names = append(names, placed.Module)
	}
	return names
}

// placing is a Fleet being made.
type placing struct {
	Fleet
	project *spec.Project
	modules map[spec.Name]*spec.Module
	faults  *document.Faults
	placed  map[Instance]*Placed
	// shared has the providers that answer other nodes. An implied one doesn't, so that no
	// node's answers depend on what another happens to lack.
	shared map[spec.Name][]*Placed
}

// Place puts modules on the project's nodes. One that is nil or missing in modules keeps
// its place, but asks for nothing. Equal inputs give an equal result.
func Place(project *spec.Project, modules map[spec.Name]*spec.Module, faults *document.Faults) Fleet {
	p := &placing{
		Fleet: Fleet{Nodes: map[spec.Name][]*Placed{}}, project: project, modules: modules, faults: faults,
		placed: map[Instance]*Placed{}, shared: map[spec.Name][]*Placed{},
	}
	nodes := slices.Sorted(maps.Keys(project.Nodes))
	for _, node := range nodes {
		p.addListed(node)
	}
	for _, node := range nodes {
		p.addImplied(node)
	}
	var optional []edge
	for _, node := range nodes {
		optional = append(optional, p.bind(node)...)
		p.checkConflicts(node)
	}
	p.order(nodes, optional)
	return p.Fleet
}

func (p *placing) addListed(node spec.Name) {
	for _, use := range p.project.EveryNode {
		p.add(Instance{node, use.Name}, EveryNode, nil)
	}
	for _, use := range p.project.Nodes[node].Modules {
		p.add(Instance{node, use.Name}, Listed, nil)
	}
	p.addDependencies(node, 0)
	for _, placed := range p.Nodes[node] {
		for _, provision := range placed.offers() {
			p.shared[provision] = append(p.shared[provision], placed)
		}
	}
}

func (p *placing) add(instance Instance, cause Cause, by *Placed) *Placed {
	if p.placed[instance] == nil && instance.Module != "" { // an invalid name is reported where it is read
		placed := &Placed{Instance: instance, Cause: cause, By: by, module: p.modules[instance.Module]}
		placed.implied = cause == Requirement || by != nil && by.implied
		p.placed[instance], p.Nodes[instance.Node] = placed, append(p.Nodes[instance.Node], placed)
		if placed.module == nil {
			placed.module, p.Partial = &spec.Module{Summary: spec.Summary{Name: instance.Module}}, true
		}
	}
	return p.placed[instance]
}

// addDependencies goes breadth first from one of a node's modules on, so that each gets
// the shortest reason.
func (p *placing) addDependencies(node spec.Name, first int) {
	for i := first; i < len(p.Nodes[node]); i++ {
		placed := p.Nodes[node][i]
		for _, name := range placed.module.DependencyNames() {
			if dependency := p.add(Instance{node, name}, Dependency, placed); dependency != placed {
				placed.after = append(placed.after, dependency)
			}
		}
	}
}

// addImplied installs the module of its name for each requirement that nothing answers.
func (p *placing) addImplied(node spec.Name) {
	for i := 0; i < len(p.Nodes[node]); i++ {
		consumer := p.Nodes[node][i]
		for _, required := range consumer.module.Requires {
			_, chosen := p.project.Nodes[node].Providers[required.Name]
			if _, exists := p.modules[required.Name]; exists && !chosen && len(p.candidates(consumer, required.Name)) == 0 {
				first := len(p.Nodes[node])
				p.add(Instance{node, required.Name}, Requirement, consumer)
				p.addDependencies(node, first)
			}
		}
	}
}

func (p *Placed) offers() []spec.Name { return p.module.Offers() }
