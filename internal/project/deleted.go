package project

import (
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// DeletedNode has left outfit.yaml, and still has the modules that it was last given.
type DeletedNode struct {
	Name    spec.Name   `json:"name"`
	Modules []spec.Name `json:"modules"`
}

// String says what the node has, and what to do about that.
func (d DeletedNode) String() string {
	return fmt.Sprintf("it is no longer in the project, but still runs %s; run `outfit node empty %s`, or if the machine is gone, `outfit node forget %[2]s`",
		text.Some(d.Modules), d.Name)
}

// DeletedNodes goes by the state. A machine that the project has under another name isn't among them.
func (p *Project) DeletedNodes() (deleted []DeletedNode) {
	present := map[string]bool{}
	for name := range p.Spec.Nodes {
		present[p.State.Nodes[name].Keys.Age] = true
	}
	for _, name := range slices.Sorted(maps.Keys(p.State.Nodes)) {
		node := p.State.Nodes[name]
		if !node.Enrolled() || present[node.Keys.Age] {
			continue
		}
		if modules := p.State.PresentModules(name); len(modules) > 0 {
			deleted = append(deleted, DeletedNode{name, modules})
		}
	}
	return deleted
}

// Readmit puts deleted nodes back into a project that has been loaded, where they last were and with no modules.
func (p *Project) Readmit(names []string) error {
	readmitted := *p.Spec
	readmitted.Nodes = map[spec.Name]spec.Node{}
	maps.Copy(readmitted.Nodes, p.Spec.Nodes)
	for _, name := range names {
		if err := p.checkEmptiable(spec.Name(name)); err != nil {
			return err
		}
		reach := p.State.Nodes[spec.Name(name)].Reach
		readmitted.Nodes[spec.Name(name)] = spec.Node{SSH: reach.SSH, Local: reach.Local, Root: spec.LocalPath(reach.Root)}
	}
	p.Spec = &readmitted
	return nil
}

func (p *Project) checkEmptiable(name spec.Name) error {
	node := p.State.Nodes[name]
	if _, inProject := p.Spec.Nodes[name]; inProject {
		return fault.WithHint(fault.Invalid.Errorf("node %s is still in the project", name),
			"delete it from "+File+" first, or take its modules away there and apply")
	}
	if !node.Enrolled() {
		var known []string
		for _, deleted := range p.DeletedNodes() {
			known = append(known, string(deleted.Name))
		}
		return fault.Invalid.Errorf("%s has no deleted node %q%s", state.Folder, name, text.Suggest(string(name), known))
	}
	if node.Reach == (state.Reach{}) {
		return fault.WithHint(fault.Refused.Errorf("%s doesn't say how to reach %s, since an older Outfit last applied it", state.Folder, name),
			fmt.Sprintf("put the node back into %s, run `outfit apply %s`, and delete it again", File, name))
	}
	for _, other := range p.NodeNames() {
		for _, b := range p.State.Nodes[other].Bindings {
			if b.Provider.Node == name && b.InUse() {
				return fault.WithHint(fault.Refused.Errorf("%s/%s still gets %s from %s", other, b.Module, b.Provision, b.Provider),
					"run `outfit apply` first, so that it moves to its new provider")
			}
		}
	}
	return nil
}
