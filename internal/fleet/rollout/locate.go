package rollout

import (
	"context"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const parallelLookups = 32

// locate finds the targets' addresses, and those of the other nodes that the state lacks.
func (r *Rollout) locate(ctx context.Context) {
	targeted := map[spec.Name]bool{}
	for _, n := range r.Nodes {
		targeted[n.Name] = true
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(r.inputs.Facts)), func(name spec.Name) bool {
		facts := r.inputs.Facts[name]
		return facts.Address.IsValid() && (!targeted[name] || facts.Written == facts.Address.String() || facts.Written == "")
	})
	for i, found := range parallel.Map(names, parallelLookups, func(name spec.Name) state.Location {
		return r.fleet.LookUp(ctx, name, r.inputs.Facts[name].Location)
	}) {
		r.amendFacts(names[i], func(facts *render.Facts) { facts.Location = found })
	}
}

func (r *Rollout) amendFacts(name spec.Name, change func(*render.Facts)) {
	facts := r.inputs.Facts[name]
	change(&facts)
	r.inputs.Facts[name] = facts
}

// learn takes in what only the node could tell, and reports whether that may change any declaration.
func (r *Rollout) learn(n *Node, machine plan.Machine) (matters bool) {
	stated := r.fleet.Project.Spec.Nodes[n.Name]
	r.amendFacts(n.Name, func(facts *render.Facts) {
		if !facts.Address.IsValid() && stated.Address == "" && machine.Address.IsValid() {
			facts.Address, matters = machine.Address, true
		}
		if len(machine.SSHPorts) > 0 {
			matters, facts.SSHPorts = matters || !slices.Equal(facts.SSH(), machine.SSHPorts), machine.SSHPorts
		}
		facts.Busy = machine.Busy
	})
	return matters || slices.ContainsFunc(n.rendered.Resources, func(item resource.Resource) bool {
		c, isContainer := item.Body.(*resource.Container)
		return isContainer && slices.ContainsFunc(c.Ports, func(port resource.Port) bool { return slices.Contains(machine.Busy, port.Outside()) })
	})
}
