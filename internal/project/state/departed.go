package state

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// Departed is a module that has left data on a node. The state has it so that the data is
// remembered once no kept release has the module, and when the node can no longer be asked.
type Departed struct {
	// Of is what it was an instance of.
	Of spec.Name `json:"of"`
	// Abandoned means that the user has given the data up.
	Abandoned bool `json:"abandoned,omitempty"`
}

// Runs reports whether a node has a module by its last release, or may have.
func (s State) Runs(node, module spec.Name) bool {
	return slices.ContainsFunc(s.Nodes[node].Possible(), func(entry NodeRelease) bool {
		_, has := s.Setups[entry.Setup].Instances[module]
		return has
	})
}

// ModulesOn returns the modules that a node has or had, under their latest names, with what each is an instance of.
func (s State) ModulesOn(name spec.Name) map[spec.Name]spec.Name {
	node := s.Nodes[name]
	modules := map[spec.Name]spec.Name{}
	for module, departed := range node.Departed {
		modules[module] = departed.Of
	}
	for _, entry := range node.History {
		for module, use := range s.Setups[entry.Setup].uses() {
			modules[module] = use.Module
		}
	}
	for module, of := range maps.Clone(modules) {
		if later := node.successor(module); later != "" {
			delete(modules, module)
			if modules[later] == "" {
				modules[later] = of
			}
		}
	}
	return modules
}

// uses returns how each instance was listed, or would have been.
func (s RenderInputs) uses() map[spec.Name]spec.ModuleUse {
	uses := map[spec.Name]spec.ModuleUse{}
	for name := range s.Instances {
		uses[name] = spec.ModuleUse{Name: name, Module: name}
	}
	if len(uses) == 0 {
		return nil
	}
	choices := spec.ParseChoices("", s.Choices, new(yamldoc.Faults)) // a rollback reports a damaged setup
	for _, use := range choices.EveryNode {
		uses[use.Name] = use
	}
	for _, use := range choices.Node.Modules {
		if use.Source != nil && use.Source.Kind == yamldoc.Map { // a bare name adds nothing to every_node
			uses[use.Name] = use
		}
	}
	return uses
}
