package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/state"
	"github.com/outfit/outfit/internal/words"
)

func (r *Rollout) targets() (names []spec.Name) {
	for _, n := range r.Nodes {
		names = append(names, n.Name)
	}
	return names
}

// render returns the targets' declarations for a state, in their order.
func (r *Rollout) render(s state.State) (*render.Fleet, []render.Rendered, error) {
	var faults document.Faults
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
	r.Minted, r.Issued = r.work.Minted, r.work.Issued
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
		return fault.WithHint(fault.Invalid.Errorf("other nodes must reach %s, and no IP address can be found for that", words.Some(unknown)),
			"give the node an address")
	}
	return nil
}

// planWithdrawals adds the steps of the last wave, when what is leaving the nodes has stopped.
func (r *Rollout) planWithdrawals() error {
	stopped, differs := r.next.Stopped(r.targets())
	if !differs {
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

// findBehind names the nodes that aren't applied, though they are at the other end of something that changes.
func (r *Rollout) findBehind() {
	ends := map[spec.Name]bool{}
	for _, change := range r.Bindings {
		ends[change.Consumer.Node], ends[change.Provider.Node] = true, true
	}
	for _, n := range r.Nodes {
		changing := n.changingSecrets()
		for _, secret := range n.rendered.Secrets {
			if secret.Kind == state.Credential && changing[r.next.Sealed(secret)] {
				ends[secret.Node], ends[secret.Provider.Node] = true, true
			}
		}
	}
	if slices.ContainsFunc(r.Nodes, func(n *Node) bool { return n.enrolling }) {
		for name, facts := range r.inputs.Facts { // they lack its name, its address or its key
			ends[name] = ends[name] || !facts.Absent && facts.Root == ""
		}
	}
	for _, n := range r.Nodes {
		delete(ends, n.Name)
	}
	maps.DeleteFunc(ends, func(name spec.Name, behind bool) bool {
		return !behind || r.fleet.Project.Spec.Nodes[name].Source == nil
	})
	if r.Behind = slices.AppendSeq([]spec.Name{}, maps.Keys(ends)); len(r.Behind) > 0 {
		slices.Sort(r.Behind)
		r.fleet.Progress.Warn(fmt.Sprintf("this changes what other nodes depend on; apply %s too, unless that has been done", words.Some(r.Behind)))
	}
}

// changingSecrets returns the sealed text of each that the node's steps write.
func (n *Node) changingSecrets() map[string]bool {
	sealed := map[string]bool{}
	for _, resource := range plan.Changing(n.rendered.Resources, slices.DeleteFunc(slices.Clone(n.Steps), func(s plan.Step) bool {
		return s.Action != plan.Create && s.Action != plan.Update
	})) {
		for _, secret := range resource.Secrets() {
			sealed[secret.Sealed] = true
		}
	}
	return sealed
}

// adopt replaces the declaration that was planned with one in which nothing stands in. Each
// resource that differs must have a step, since only what is new had a stand-in.
func (n *Node) adopt(final render.Rendered) error {
	planned, stepped := map[decl.Key]decl.Body{}, map[decl.Key]bool{}
	for _, resource := range n.rendered.Resources {
		planned[resource.Key()] = resource.Body
	}
	for _, resource := range plan.Changing(n.rendered.Resources, n.mainSteps()) {
		stepped[resource.Key()] = true
	}
	for _, resource := range final.Resources {
		if before := planned[resource.Key()]; before == nil || !n.partial && !stepped[resource.Key()] && decl.Fingerprint(before) != decl.Fingerprint(resource.Body) {
			return fmt.Errorf("%s depends on what has just been minted, which the plan didn't show; run the command again", resource.ID)
		}
	}
	if final.Provisional || len(final.Resources) != len(n.rendered.Resources) {
		return errors.New("its declaration isn't what was planned; run the command again")
	}
	n.rendered = final
	return nil
}
