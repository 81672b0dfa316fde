package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Change is a binding that an apply makes or withdraws.
type Change struct {
	// Action is Bind or Withdraw.
	Action    string
	Consumer  spec.Instance
	Provision spec.Name
	Provider  spec.Instance
	Login     spec.Login
}

// The actions.
const (
	Bind     = "bind"
	Withdraw = "withdraw"
)

// recording is a state being made.
type recording struct {
	*Fleet
	next     state.State
	targeted map[spec.Name]bool
	changes  []Change
}

// Record returns the state that applying some nodes commits to, with nothing minted, and how
// its bindings differ. Rendering from it gives what rendering from this Fleet does.
func (f *Fleet) Record(targets []spec.Name) (state.State, []Change) {
	r := &recording{Fleet: f, next: f.State.Clone(), targeted: map[spec.Name]bool{}, changes: []Change{}}
	for _, name := range targets {
		r.targeted[name] = true
	}
	for _, name := range targets {
		r.recordMachine(f.machines[name])
	}
	for _, name := range slices.Sorted(maps.Keys(r.next.Nodes)) {
		if f.machines[name] == nil {
			r.recordBindings(name, nil)
		}
	}
	for _, name := range f.names {
		r.recordBindings(name, f.machines[name].instances)
	}
	return r.next, r.changes
}

func (r *recording) recordMachine(m *machine) {
	r.next.Edit(m.name, func(node *state.Node) {
		node.Overlay = r.mesh.Member(m.name).Overlay
		node.Ports = nil
		node.Guards = r.guards(m)
		node.Location = m.Location
		node.Reach = state.Reach{SSH: m.config.SSH, Local: m.config.Local, Root: string(m.config.Root)}
		for _, i := range m.instances {
			for _, l := range i.listens {
				if node.Ports == nil {
					node.Ports = map[spec.Name]map[resource.Socket]uint16{}
				}
				if node.Ports[i.Module] == nil {
					node.Ports[i.Module] = map[resource.Socket]uint16{}
				}
				node.Ports[i.Module][l.Listen] = l.Number
			}
		}
	})
}

// recordBindings leaves alone a node that has nothing to do with the targets.
func (r *recording) recordBindings(name spec.Name, instances []*instance) {
	var bindings []state.Binding
	for _, i := range instances {
		for _, b := range i.bindings {
			bindings = append(bindings, r.live(b))
		}
	}
	for _, earlier := range r.State.Nodes[name].Bindings {
		if !r.isLive(name, earlier) {
			earlier.Stage = r.stageOnceGone(name, earlier)
			bindings = append(bindings, earlier)
		}
	}
	providerTargeted := slices.ContainsFunc(bindings, func(b state.Binding) bool { return r.targeted[b.Provider.Node] })
	if r.Facts[name].Absent || !r.targeted[name] && !providerTargeted {
		return
	}
	slices.SortFunc(bindings, func(a, b state.Binding) int {
		return cmp.Or(cmp.Compare(a.Module, b.Module), cmp.Compare(a.Provision, b.Provision), cmp.Compare(a.Provider.String(), b.Provider.String()))
	})
	r.next.Edit(name, func(node *state.Node) { node.Bindings = bindings })
	for _, b := range bindings {
		r.noteChange(name, b)
	}
}

func (r *recording) live(b *binding) state.Binding {
	live := state.Binding{
		Module:    b.consumer.Module,
		Provision: b.Provision,
		Provider:  b.Provider,
		Implied:   b.Implied,
		Login:     b.login,
		Values:    b.values.JSON(),
		Stage:     state.Joining,
	}
	if b.granted() {
		live.CopyOf = r.passwords[b.account()]
	}
	if earlier := r.State.Binding(b.consumer, b.Provision, b.Provider); earlier != nil && b.granted() {
		live.Changed = earlier.Changed
		if r.sealed(b.credential()) != "" {
			live.Credential = earlier.Credential
			live.CopyOf = earlier.CopyOf
		}
	}
	if earlier := r.State.Binding(b.consumer, b.Provision, b.Provider); earlier != nil && earlier.InUse() {
		live.Stage = ""
		if b.granted() && cmp.Or(earlier.Former, earlier.Login) != b.login {
			live.Former = cmp.Or(earlier.Former, earlier.Login)
		}
	}
	return live
}

func (r *recording) noteChange(node spec.Name, b state.Binding) {
	consumer := spec.Instance{Node: node, Module: b.Module}
	note := func(action string, login spec.Login) {
		r.changes = append(r.changes, Change{action, consumer, b.Provision, b.Provider, login})
	}
	earlier := r.State.Binding(consumer, b.Provision, b.Provider)
	stops := r.targeted[node] || r.machines[node] == nil
	switch {
	case b.Stage == state.Leaving && stops, b.Stage == state.Left && r.targeted[b.Provider.Node]:
		note(Withdraw, b.Login)
	case b.Stage == state.Leaving || b.Stage == state.Left:
	case earlier == nil || earlier.Login != b.Login || stops && (earlier.Stage != "" || b.Former != ""):
		note(Bind, b.Login)
		if b.Former != "" && stops {
			note(Withdraw, b.Former)
		}
	}
}

// Unlocated returns the nodes whose address isn't known, though others must dial them or let them in.
func (f *Fleet) Unlocated() []spec.Name {
	needed := map[spec.Name]bool{}
	f.each(func(i *instance) {
		needed[i.Node] = needed[i.Node] || i.machine.overlay != nil && !i.machine.Absent
		for _, b := range i.bindings {
			if b.provider == nil || i.machine.Absent {
				continue
			}
			mayDialBack := b.Provider.Node != i.Node && len(i.listens) > 0
			if len(b.provider.listens) > 0 || mayDialBack {
				needed[i.Node] = true
				needed[b.Provider.Node] = true
			}
		}
	})
	maps.Copy(needed, f.backupHosts)
	return slices.DeleteFunc(slices.Clone(f.names), func(name spec.Name) bool { return !needed[name] || f.machines[name].Address.IsValid() })
}
