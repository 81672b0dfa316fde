package render

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const usualSSHPort = 22

// PortUse is a port of a machine, and why it is open.
type PortUse struct {
	spec.Instance
	Port   resource.Socket `json:"port"`
	Listen resource.Socket `json:"listen"`
	Choice wiring.Choice   `json:"choice"`
	// From is as in `listens`, or one of Site and Unfiltered.
	From string `json:"from"`
	// Sources are the other nodes that `consumers` or `providers` comes to.
	Sources []spec.Name `json:"sources,omitempty"`

	sources mesh.Sources
}

// Who may reach a port that no listen describes.
const (
	Site       = "site"
	Unfiltered = "unfiltered"
)

// Ports returns all that a node's modules open or publish.
func (f *Fleet) Ports(name spec.Name) []PortUse {
	m := f.machines[name]
	uses := f.guarded(m)
	for _, port := range m.explicitPorts {
		use := PortUse{
			Instance: spec.Instance{Node: name, Module: port.by},
			Port:     port.Outside(),
			Listen:   port.Inside(),
			Choice:   wiring.ByHand,
			From:     Unfiltered,
		}
		if m.firewall() != nil || port.Address.IsLoopback() {
			use.From = string(spec.FromMachine)
		}
		uses = append(uses, use)
	}
	for _, number := range m.SSH() {
		socket := resource.Socket{Number: number, Protocol: resource.TCP}
		listed := slices.ContainsFunc(uses, func(use PortUse) bool { return use.Port == socket })
		if firewall := m.firewall(); firewall != nil && !listed {
			uses = append(uses, PortUse{
				Instance: firewall.Instance,
				Port:     socket,
				Listen:   socket,
				Choice:   wiring.Public,
				From:     string(spec.FromAnywhere),
			})
		}
	}
	for place := range uses {
		if m.Root != "" {
			uses[place].From = Unfiltered
			uses[place].Sources = nil
		}
	}
	return uses
}

func (f *Fleet) guarded(m *machine) (uses []PortUse) {
	if o := m.overlay; o != nil && !m.Absent {
		use := PortUse{
			Instance: o.Instance,
			Port:     o.port.Machine(),
			Listen:   o.port.Listen,
			Choice:   o.port.Choice,
			From:     Site,
			sources:  f.mesh.Dialers(m.name),
		}
		if m.config.Hub {
			use.From = string(spec.FromAnywhere)
		}
		uses = append(uses, use)
	}
	for _, i := range m.instances {
		for _, l := range i.listens {
			use := PortUse{Instance: i.Instance, Listen: l.Listen, Choice: l.Choice, From: l.from.String()}
			use.sources, use.Sources = i.admitted(l.from)
			for _, use.Port = range l.sockets() {
				uses = append(uses, use)
			}
		}
	}
	return uses
}

// guards returns the machine's firewall rules. They start with those for ports that a module is giving
// up: the firewall changes before the module does, and until then such a port must stay as it was.
func (f *Fleet) guards(m *machine) (guards []state.Guard) {
	if m.Root != "" {
		return nil
	}
	for _, i := range m.instances {
		for _, l := range i.listens {
			for _, socket := range l.sockets() {
				guards = append(guards, state.Guard{Port: socket, Module: i.Module, From: l.from})
			}
		}
	}
	var closing []state.Guard
	for _, earlier := range f.State.Nodes[m.name].Guards {
		successor := slices.IndexFunc(guards, func(g state.Guard) bool { return g.Port == earlier.Port })
		switch {
		case f.instances[spec.Instance{Node: m.name, Module: earlier.Module}] == nil: // it is removed first
		case successor >= 0 && guards[successor].Module == earlier.Module:
		case earlier.From.Reach == spec.FromAnywhere && (successor >= 0 || m.firewall() == nil):
		default:
			earlier.Closing = true
			closing = append(closing, earlier)
		}
	}
	return append(closing, guards...)
}

// admitted resolves a listen's `from` to source addresses, and to the other nodes that it means.
func (i *instance) admitted(from spec.From) (_ mesh.Sources, nodes []spec.Name) {
	switch from.Reach {
	case spec.FromAnywhere:
		return mesh.Anywhere, nil
	case spec.FromMesh:
		return i.fleet.mesh.Everyone(i.Node), nil
	case spec.FromConsumers:
		for _, consumers := range i.consumersOf {
			for _, b := range consumers {
				nodes = append(nodes, b.consumer.Node)
			}
		}
	case spec.FromProviders:
		for _, b := range i.bindings {
			nodes = append(nodes, b.Provider.Node)
		}
	default:
		return mesh.Within(from.Networks), nil
	}
	slices.Sort(nodes)
	nodes = slices.DeleteFunc(slices.Compact(nodes), func(node spec.Name) bool { return node == i.Node || node == "" })
	return i.fleet.mesh.Among(i.Node, nodes), nodes
}

// SSH returns the node's SSH ports, which a firewall leaves open.
func (f Facts) SSH() []uint16 {
	if len(f.SSHPorts) == 0 {
		return []uint16{usualSSHPort}
	}
	return f.SSHPorts
}

// firewall returns the first module that asks for all else to be closed, or nil.
func (m *machine) firewall() *instance {
	for _, i := range m.instances {
		if i.places.Filtering.Into != "" {
			return i
		}
	}
	return nil
}

func (i *instance) needsFilter() bool {
	closedByFirewall := i.machine.firewall() != nil && slices.ContainsFunc(i.machine.explicitPorts, func(port explicitPort) bool {
		return port.by == i.Module && !port.Address.IsLoopback()
	})
	return closedByFirewall || len(i.listens) > 0 || i.places.Filtering.Into != "" || i.module.Computed != ""
}

// ruleSet returns the machine's one rule set, or "" if it would block nothing.
func (n *node) ruleSet() string {
	filter := mesh.Filter{Node: n.name, DenyOthers: n.firewall() != nil, SSHPorts: n.SSH()}
	restricts := filter.DenyOthers || n.overlay != nil
	open := func(port resource.Socket, from mesh.Sources, comment string) {
		if slices.ContainsFunc(filter.Openings, func(o mesh.Opening) bool { return o.Port == port }) {
			return
		}
		filter.Openings = append(filter.Openings, mesh.Opening{Port: port, From: from, Comment: comment})
		restricts = restricts || from != mesh.Anywhere
		if from != mesh.Anywhere && n.Root == "" && port.Protocol == resource.TCP && slices.Contains(filter.SSHPorts, port.Number) {
			n.out.Warnings = append(n.out.Warnings, fmt.Sprintf("node %s: its SSH port %s is filtered (%s), which may lock you out", n.name, port, comment))
		}
	}
	for _, guard := range n.fleet.guards(n.machine) {
		if guard.Closing {
			from, _ := n.fleet.instances[spec.Instance{Node: n.name, Module: guard.Module}].admitted(guard.From)
			open(guard.Port, from, fmt.Sprintf("%s, from %s, until it has given that up", guard.Module, guard.From))
		}
	}
	for _, use := range n.fleet.guarded(n.machine) {
		open(use.Port, use.sources, fmt.Sprintf("%s, from %s", use.Module, use.From))
	}
	filter.Openings = append(filter.Openings, n.backupOpening()...) // its server needs no filter, since it knows the nodes' keys
	n.noteUnguarded(filter.DenyOthers)
	if !restricts || n.Root != "" && !filter.DenyOthers {
		return ""
	}
	return n.fleet.mesh.Rules(filter)
}

func (n *node) noteUnguarded(closed bool) {
	effect := "it is unfiltered"
	if closed {
		effect = "the firewall keeps it closed"
	}
	for _, port := range n.explicitPorts {
		if n.Root == "" && !port.Address.IsLoopback() {
			n.out.Notes = append(n.out.Notes, fmt.Sprintf("%s publishes %s with no entry in its listens, so %s", port.by, port.Port, effect))
		}
	}
}
