package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func (r *Rollout) targets() (names []spec.Name) {
	for _, n := range r.Nodes {
		names = append(names, n.Name)
	}
	return names
}

// render returns the targets' declarations for a state, in their order.
func (r *Rollout) render(s state.State) (*render.Fleet, []render.Rendered, error) {
	var faults yamldoc.Faults
	in := r.inputs
	in.State = s
	wiring := render.New(in, &faults)
	rendered := make([]render.Rendered, len(r.Nodes))
	for i, n := range r.Nodes {
		rendered[i] = wiring.Node(n.Name, &faults)
	}
	return wiring, rendered, faults.Err()
}

// wire renders the targets, and works out what applying them would add to the state.
func (r *Rollout) wire() (err error) {
	var rendered []render.Rendered
	if r.wiring, rendered, err = r.render(r.inputs.State); err != nil {
		return err
	}
	wants := map[spec.Name]render.Wants{}
	for i, n := range r.Nodes {
		n.rendered, wants[n.Name] = rendered[i], rendered[i].Wants
	}
	r.next, r.Bindings = r.wiring.Record(r.targets())
	r.work, err = r.fleet.Vault.Survey(r.next, wants, func(name spec.Name) bool { return r.inputs.Facts[name].Absent })
	r.Minted, r.Issued, r.Admins = r.work.Minted, r.work.Issued, r.work.Admins
	return err
}

func (r *Rollout) warnOfWiring() {
	warnings := slices.Clone(r.wiring.Warnings)
	for _, n := range r.Nodes {
		warnings = append(warnings, n.rendered.Warnings...)
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(warnings))) {
		r.fleet.Progress.Warn(warning)
	}
}

func (r *Rollout) requireAddresses() error {
	if unknown := r.wiring.Unlocated(); len(unknown) > 0 {
		return fault.WithHint(fault.Invalid.Errorf("other nodes must reach %s, and no IP address can be found for that", text.Some(unknown)),
			"give the node an address")
	}
	return nil
}

// planWithdrawals adds the steps of the last wave, when what is leaving the nodes has stopped.
func (r *Rollout) planWithdrawals() error {
	stopped, matters := r.next.Stopped(r.stopping())
	if !matters {
		return nil
	}
	_, rendered, err := r.render(stopped)
	for i, n := range r.Nodes {
		if err == nil && !n.partial {
			n.Steps = append(n.Steps, plan.Afterwards(n.rendered.Resources, rendered[i].Resources)...)
		}
	}
	return err
}

// stopping returns the targets, and the nodes that have left the project: nothing will stop
// their consumers, so that isn't waited for.
func (r *Rollout) stopping() []spec.Name {
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(r.next.Nodes)), func(name spec.Name) bool { return r.inputs.Project.Nodes[name].Source != nil })
	return append(r.targets(), gone...)
}

// findBehind names the enrolled nodes that aren't applied, and would now be given something other than they last were.
func (r *Rollout) findBehind() {
	targets := r.targets()
	if len(targets) == len(r.inputs.Facts) {
		return
	}
	in, quiet := r.inputs, new(yamldoc.Faults) // loading has reported those
	in.State, _ = r.next.Stopped(r.stopping())
	wiring := render.New(in, quiet)
	for _, name := range slices.Sorted(maps.Keys(in.Facts)) {
		if _, targeted := slices.BinarySearch(targets, name); !targeted && !in.Facts[name].Absent && wiring.Node(name, quiet).Outline() != in.State.Nodes[name].Applied {
			r.Behind = append(r.Behind, name)
		}
	}
	if len(r.Behind) > 0 {
		r.fleet.Progress.Warn(fmt.Sprintf("this leaves other nodes behind the project; apply %s too", text.Some(r.Behind)))
	}
}

// checkSteps refuses what only shows once a node's ports are settled and its steps are known.
func (r *Rollout) checkSteps(n *Node) error {
	for _, step := range n.Steps {
		if other := spec.Name(step.Role.Grantee); step.Action == plan.Remove && r.inputs.Facts[other].Absent && !r.next.Nodes[other].Forgotten {
			return fault.WithHint(fmt.Errorf("it has granted a credential to %s, and %s is missing", other, state.NodeFile(other)),
				fmt.Sprintf("pull or restore that; to withdraw the credential instead, run `outfit node forget %s`", other))
		}
	}
	return plan.Clashes(n.rendered.Resources, r.inputs.Facts[n.Name].Busy, n.Steps)
}

// adopt replaces the declaration that was planned with one in which nothing stands in. Each
// resource that differs must have a step, since only what is new had a stand-in.
func (n *Node) adopt(final render.Rendered) error {
	planned, stepped := map[resource.Key]resource.Body{}, map[resource.Key]bool{}
	for _, resource := range n.rendered.Resources {
		planned[resource.Key()] = resource.Body
	}
	for _, resource := range plan.Changing(n.rendered.Resources, n.mainSteps()) {
		stepped[resource.Key()] = true
	}
	for _, item := range final.Resources {
		if before := planned[item.Key()]; before == nil || !n.partial && !stepped[item.Key()] && resource.Fingerprint(before) != resource.Fingerprint(item.Body) {
			return fmt.Errorf("%s depends on what has just been minted, which the plan didn't show; run the command again", item.ID)
		}
	}
	if final.Provisional || len(final.Resources) != len(n.rendered.Resources) {
		return errors.New("its declaration isn't what was planned; run the command again")
	}
	n.rendered = final
	return nil
}
