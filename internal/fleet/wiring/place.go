// Package wiring decides which modules each node gets, who answers their requirements, in
// which order they are installed, and on which ports they listen.
package wiring

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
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

// Placed is a module on a node, and the first reason for it.
type Placed struct {
	spec.Instance
	// Use is how the project lists it, or would. Use.Module is what it is an instance of.
	Use   spec.ModuleUse
	Cause Cause
	// By depends on it or requires it.
	By       *Placed
	Bindings []Binding
	// KeptLogin is the one that it had, if it states none. If there is no telling which that is, it has a Doubt.
	KeptLogin spec.Login
	Doubt     Doubt
	// Wave is higher than that of all that it needs on other nodes, and never falls along a node's order.
	Wave int

	module *spec.Module
	// after is what must be installed first, on any node.
	after []*Placed
	// implied means that it is only there because of a requirement.
	implied bool
}

// Binding is a requirement and its answer.
type Binding struct {
	Provision spec.Name
	Provider  spec.Instance
	// Implied means that the provider is there for this very provision.
	Implied bool
}

// Fleet has each node's modules, in the order in which they are installed.
type Fleet struct {
	Nodes map[spec.Name][]*Placed
	// Unanswered are the requirements with no provider, in the order in which they were met.
	// A module with the same name might answer each.
	Unanswered []spec.Name
	Switches   []Switch
	// Partial means that some modules are unknown, so absence proves nothing.
	Partial bool
}

// placing is a Fleet being made.
type placing struct {
	Fleet
	project *spec.Project
	modules func(node spec.Name) map[spec.Name]*spec.Module
	earlier state.State
	faults  *yamldoc.Faults
	placed  map[spec.Instance]*Placed
	// shared has the providers that answer other nodes. An implied one doesn't, so that no
	// node's answers depend on what another happens to lack.
	shared map[spec.Name][]*Placed
	history
}

// Place puts modules on the project's nodes, and keeps to the earlier bindings. One that is nil
// or missing in modules keeps its place, but asks for nothing. Equal inputs give an equal result.
func Place(project *spec.Project, modules map[spec.Name]*spec.Module, earlier state.State, faults *yamldoc.Faults) Fleet {
	return PlaceEach(project, func(spec.Name) map[spec.Name]*spec.Module { return modules }, earlier, faults)
}

// PlaceEach is Place for nodes that may have different versions of a module.
func PlaceEach(project *spec.Project, modules func(node spec.Name) map[spec.Name]*spec.Module, earlier state.State, faults *yamldoc.Faults) Fleet {
	p := &placing{
		Fleet:   Fleet{Nodes: map[spec.Name][]*Placed{}},
		project: project,
		modules: modules,
		earlier: earlier,
		faults:  faults,
		placed:  map[spec.Instance]*Placed{},
		shared:  map[spec.Name][]*Placed{},
	}
	nodes := slices.Sorted(maps.Keys(project.Nodes))
	for _, node := range nodes {
		p.addListed(node)
	}
	p.addRecords()
	for _, node := range nodes {
		p.addImplied(node)
	}
	p.readHistory()
	var optional []edge
	for _, node := range nodes {
		optional = append(optional, p.bind(node)...)
		p.checkConflicts(node)
	}
	p.checkManagers()
	p.order(nodes, append(p.afterOverlay(nodes), optional...))
	return p.Fleet
}

func (p *placing) addListed(node spec.Name) {
	for _, use := range p.project.EveryNode {
		p.add(node, use, EveryNode, nil)
	}
	for _, use := range p.project.Nodes[node].Modules {
		placed := p.add(node, use, Listed, nil)
		if placed != nil && use.Source.Kind == yamldoc.Map && placed.Use.Module == use.Module {
			placed.Use = use // what the node says of it goes before every_node
		}
	}
	p.addDependencies(node, 0)
	for _, placed := range p.Nodes[node] {
		for _, provision := range placed.offers() {
			p.shared[provision] = append(p.shared[provision], placed)
		}
	}
}

func (p *placing) addRecords() {
	for _, name := range slices.Sorted(maps.Keys(p.project.Records)) {
		provision := p.project.Records[name].Provides
		record := &Placed{Instance: spec.Instance{Module: name}, module: &spec.Module{Summary: spec.Summary{Name: provision}}}
		p.placed[record.Instance] = record
		p.shared[provision] = append(p.shared[provision], record)
	}
}

func defaultUse(module spec.Name) spec.ModuleUse { return spec.ModuleUse{Name: module, Module: module} }

func (p *placing) add(node spec.Name, use spec.ModuleUse, cause Cause, by *Placed) *Placed {
	instance := spec.Instance{Node: node, Module: use.Name}
	switch placed := p.placed[instance]; {
	case use.Name == "" || use.Module == "": // an invalid name is reported where it is read
		return nil
	case placed == nil:
		placed = &Placed{Instance: instance, Use: use, Cause: cause, By: by, module: p.modules(node)[use.Module]}
		placed.implied = cause == Requirement || by != nil && by.implied
		p.placed[instance] = placed
		p.Nodes[node] = append(p.Nodes[node], placed)
		if placed.module == nil {
			placed.module = &spec.Module{Summary: spec.Summary{Name: use.Module}}
			p.Partial = true
		}
	case placed.Use.Module != use.Module:
		p.faults.Addf(placed.Use.Source.At, "node %s: %s is the name of an instance of %s, and of one of %s; rename one",
			node, use.Name, placed.Use.Module, use.Module)
	}
	return p.placed[instance]
}

// addDependencies goes breadth first from one of a node's modules on, so that each gets
// the shortest reason.
func (p *placing) addDependencies(node spec.Name, first int) {
	for i := first; i < len(p.Nodes[node]); i++ {
		placed := p.Nodes[node][i]
		for _, name := range placed.module.DependencyNames() {
			instances := slices.DeleteFunc(slices.Clone(p.Nodes[node]), func(other *Placed) bool { return other.Use.Module != name })
			if len(instances) == 0 {
				instances = append(instances, p.add(node, defaultUse(name), Dependency, placed))
			}
			instances = slices.DeleteFunc(instances, func(other *Placed) bool { return other == placed || other == nil })
			placed.after = append(placed.after, instances...)
		}
	}
}

// addImplied installs, for a requirement, the module with the same name. It does so if no other
// module provides that, if this one has been the provider so far, or if `providers` names it.
func (p *placing) addImplied(node spec.Name) {
	for i := 0; i < len(p.Nodes[node]); i++ {
		consumer := p.Nodes[node][i]
		for _, required := range consumer.module.Requires {
			choice, chosen := p.choice(consumer, required.Name)
			itself := choice.Node == node && choice.Module == required.Name && p.placed[spec.Instance{Node: node, Module: required.Name}] == nil
			if chosen && !itself {
				continue
			}
			wanted := itself || p.earlier.Bound(consumer.Instance, required.Name).Implied
			_, exists := p.modules(node)[required.Name]
			if exists && (wanted || len(p.candidates(consumer, required.Name)) == 0) {
				first := len(p.Nodes[node])
				p.add(node, defaultUse(required.Name), Requirement, consumer)
				p.addDependencies(node, first)
			} else if wanted {
				p.leaveUnanswered(required.Name)
			}
		}
	}
}

func (p *placing) leaveUnanswered(provision spec.Name) {
	if !slices.Contains(p.Unanswered, provision) {
		p.Unanswered = append(p.Unanswered, provision)
	}
}

func (p *Placed) offers() []spec.Name { return p.module.Offers() }
