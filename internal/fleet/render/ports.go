package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/project/spec"
)

// listen is a module's port, and the machine's for it.
type listen struct {
	wiring.Claim
	from spec.From
	// also are further ports of the machine that lead to it, written by hand.
	also []resource.Socket
	// loopback means that it is published on that address alone.
	loopback bool
}

// explicitPort is a port that is published as MACHINE:CONTAINER.
type explicitPort struct {
	resource.Port
	by spec.Name
}

func (f *Fleet) assignPorts(m *machine, faults *yamldoc.Faults) {
	ports := wiring.Machine{
		Node:     m.name,
		Reserved: map[resource.Socket]spec.Name{},
		Busy:     slices.Clone(m.Busy),
		Earlier:  f.of(m.name).Ports,
	}
	if m.config.Local {
		ports.Neighbours = f.localPorts
	}
	var claims []*wiring.Claim
	if m.overlay != nil {
		claims = append(claims, &m.overlay.port)
	}
	for _, number := range m.SSH() {
		if m.Root == "" {
			ports.Busy = append(ports.Busy, resource.Socket{Number: number, Protocol: resource.TCP})
		}
	}
	for _, i := range m.instances {
		i.readListens(faults)
		for _, port := range i.matchPublished() {
			ports.Reserved[port.Outside()] = i.Module
		}
		for _, l := range i.listens {
			m.override(l, faults)
			claims = append(claims, &l.Claim)
		}
		i.assigned = true
	}
	ports.AssignPorts(claims, faults)
	for _, c := range claims {
		if m.config.Local {
			f.localPorts[c.Machine()] = true
		}
		if had := ports.Earlier[c.Module][c.Listen]; c.Choice == wiring.Moved && had != 0 && had != c.Number {
			f.warn("node %s: %s moves from the port %d to %d, since another module must have that", m.name, c.Module, had, c.Number)
		}
	}
	m.refuseUnusedOverrides("exposure", faults)
	m.refuseUnusedOverrides("ports", faults)
}

// findLocalPorts starts from those that the local nodes were last given. They all share this machine.
func (f *Fleet) findLocalPorts() {
	f.localPorts = map[resource.Socket]bool{}
	for name, m := range f.machines {
		for module, ports := range f.State.Nodes[name].Ports {
			if !m.config.Local || f.instances[spec.Instance{Node: name, Module: module}] == nil {
				continue
			}
			for listen, number := range ports {
				f.localPorts[resource.Socket{Number: number, Protocol: listen.Protocol}] = true
			}
		}
	}
}

func (i *instance) readListens(faults *yamldoc.Faults) {
	inContainer := slices.ContainsFunc(i.module.Install, func(entry *yamldoc.Node) bool {
		return strings.EqualFold(textOf(entry.Get("type")), "container")
	})
	for _, entry := range i.module.Listens {
		stated := spec.DecodeListen(i.filler(faults).fillPlain(entry), faults)
		if stated.Port == 0 {
			i.machine.partial = true
		} else if i.listen(stated.Socket()) != nil {
			faults.Addf(entry.At, "the port %s is listed twice", stated.Socket())
		} else {
			i.listens = append(i.listens, &listen{Claim: wiring.Claim{
				Module:      i.Module,
				Listen:      stated.Socket(),
				At:          entry.At,
				InContainer: inContainer,
			}, from: stated.From})
		}
	}
	if len(i.module.Listens) == 0 {
		i.implyListens()
	}
}

// implyListens gives a module that lists none the default listen for each port that it publishes alone.
func (i *instance) implyListens() {
	for _, port := range i.published() {
		if port.Machine != 0 || port.Container == 0 || i.listen(port.Inside()) != nil {
			continue
		}
		claim := wiring.Claim{Module: i.Module, Listen: port.Inside(), At: i.module.Source.Where("install"), InContainer: true}
		i.listens = append(i.listens, &listen{Claim: claim, from: spec.From{Reach: spec.FromMesh}})
	}
}

// noteImpliedListens tells a user who expects the world to reach a port why it doesn't.
func (m *installer) noteImpliedListens() {
	if len(m.module.Listens) > 0 || m.Root != "" {
		return
	}
	for _, l := range m.listens {
		if _, stated := m.config.Exposure[l.Module][l.Listen]; !stated {
			const note = "%s has no listens, so only the project's nodes reach its port %s; a listen with `from: anywhere` opens it to all"
			m.out.Notes = append(m.out.Notes, fmt.Sprintf(note, l.Module, l.Listen))
		}
	}
}

func (i *instance) listen(socket resource.Socket) *listen {
	for _, l := range i.listens {
		if l.Listen == socket {
			return l
		}
	}
	return nil
}

// published returns what the containers publish, as far as settings tell. Rendering reports the faults.
func (i *instance) published() (ports []resource.Port) {
	quiet := i.filler(new(yamldoc.Faults))
	for _, entry := range i.module.Install {
		if entry.Kind != yamldoc.Map {
			entry = quiet.fillPlain(entry)
		}
		if entry.Has("ports") {
			var written []resource.Port
			yamldoc.Decode(&yamldoc.Decoder{Faults: quiet.faults}, quiet.fillPlain(entry.Get("ports")), &written)
			ports = append(ports, written...)
		}
	}
	return ports
}

// matchPublished ties published ports to listens, and returns those that are written by hand.
// Such a one is guarded by a listen for either of its numbers.
func (i *instance) matchPublished() []resource.Port {
	ports := i.published()
	for _, port := range ports {
		if l := i.listen(port.Inside()); l != nil && port.Machine == 0 {
			l.Published = true
		}
	}
	ports = slices.DeleteFunc(ports, func(port resource.Port) bool { return port.Machine == 0 })
	for _, port := range ports {
		switch l := cmp.Or(i.listen(port.Outside()), i.listen(port.Inside())); {
		case l == nil:
			i.machine.explicitPorts = append(i.machine.explicitPorts, explicitPort{port, i.Module})
		case l.Choice == "" && !l.Published:
			l.Number = port.Machine
			l.Choice = wiring.ByHand
			l.loopback = port.Address.IsLoopback()
		case l.Number == port.Machine:
			l.loopback = l.loopback && port.Address.IsLoopback()
		case !slices.Contains(l.also, port.Outside()):
			l.also = append(l.also, port.Outside())
			l.loopback = l.loopback && port.Address.IsLoopback()
		}
	}
	return ports
}

// override applies the node's exposure and ports.
func (m *machine) override(l *listen, faults *yamldoc.Faults) {
	if from, stated := m.config.Exposure[l.Module][l.Listen]; stated {
		l.from = from
	}
	if l.loopback {
		l.from = spec.From{Reach: spec.FromMachine}
	}
	switch fixed := uint16(m.config.Ports[l.Module][l.Listen]); {
	case l.Choice == wiring.ByHand && fixed != 0 && fixed != l.Number:
		faults.Addf(m.config.Source.Get("ports").Where(string(l.Module)), "%s publishes its port %s by hand as %d, which is left as written", l.Module, l.Listen, l.Number)
	case l.Choice == wiring.ByHand:
	case fixed != 0:
		l.Number = fixed
		l.Choice = wiring.Fixed
		l.At = m.config.Source.Get("ports").Where(string(l.Module))
	case l.from.Reach == spec.FromAnywhere:
		l.Number = l.Listen.Number
		l.Choice = wiring.Public
	}
}

func (m *machine) refuseUnusedOverrides(key string, faults *yamldoc.Faults) {
	for _, module := range m.config.Source.Get(key).Entries() {
		place := slices.IndexFunc(m.instances, func(i *instance) bool { return string(i.Module) == module.Key })
		if m.partial || yamldoc.IsExtension(module.Key) {
			continue
		}
		if place < 0 {
			faults.Addf(module.At, "this would do nothing: the module %s is not on node %s", module.Key, m.name)
			continue
		}
		seen := map[resource.Socket]bool{}
		for _, port := range module.Value.Entries() {
			var socket resource.Socket
			if err := socket.UnmarshalText([]byte(port.Key)); err == nil && m.instances[place].listen(socket) == nil {
				faults.Addf(port.At, "this would do nothing: %v", m.instances[place].noListen(socket))
			} else if err == nil && seen[socket] {
				faults.Addf(port.At, "the port %s is listed twice", socket)
			}
			seen[socket] = true
		}
	}
}

func (i *instance) noListen(socket resource.Socket) error {
	var known []resource.Socket
	for _, l := range i.listens {
		known = append(known, l.Listen)
	}
	return fmt.Errorf("%s has no port %s in its listens, which hold %s", i.Module, socket, cmp.Or(text.Some(known), "none"))
}

// sockets returns the machine's ports that lead to the listen.
func (l *listen) sockets() []resource.Socket {
	others := slices.DeleteFunc(slices.Clone(l.also), func(s resource.Socket) bool { return s == l.Machine() })
	return append([]resource.Socket{l.Machine()}, others...)
}

func (f *filler) port(ref placeholder.Ref, at yamldoc.Position) (*yamldoc.Node, error) {
	var socket resource.Socket
	if err := socket.UnmarshalText([]byte(ref.Name)); err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	l := f.listen(socket)
	if l == nil && !strings.Contains(ref.Name, "/") {
		l = f.listen(resource.Socket{Number: socket.Number, Protocol: resource.UDP})
	}
	if l == nil && len(f.listens) < len(f.module.Listens) {
		return nil, errReported
	}
	if l == nil {
		return nil, fmt.Errorf("%s can't be filled: %w", ref, f.noListen(socket))
	}
	f.portsRead = append(f.portsRead, l)
	return yamldoc.Number(int(l.Number), at), nil
}

// Publish gives each port that is written alone the machine's port for it.
func (m *installer) Publish(source *yamldoc.Node, ports []resource.Port) {
	for place, port := range ports {
		switch l := m.listen(port.Inside()); {
		case port.Machine != 0 || port.Container == 0:
		case l != nil:
			ports[place].Machine = l.Number
			m.portsRead = append(m.portsRead, l)
		case len(m.listens) >= len(m.module.Listens):
			m.node.faults.Addf(source.Where("ports"), `%v; add it there, or write "%d:%s" to publish it as it is, unfiltered`, m.noListen(port.Inside()), port.Container, port.Inside())
		}
	}
}

// usesHostNetwork reports whether the module runs a program that binds the machine's own ports.
func (m *installer) usesHostNetwork() bool {
	return slices.ContainsFunc(m.out.Resources, func(r resource.Resource) bool {
		return r.Module() == string(m.Module) && r.ListensOnMachine()
	})
}

// checkPortsRead finds a program that would stay on its own number, unfiltered, while consumers are told another.
func (m *installer) checkPortsRead() {
	for _, l := range m.listens {
		if l.Number == l.Listen.Number || l.Choice == wiring.ByHand || slices.Contains(m.portsRead, l) {
			continue
		}
		problem := fmt.Sprintf("node %s: the port %s of %s is %d there, but the module neither publishes it nor reads ${port:%[2]s}", m.name, l.Listen, l.Module, l.Number)
		if m.usesHostNetwork() {
			m.node.faults.Addf(l.At, "%s; have it do that, or fix its own number with ports: {%s: {%s: %d}}", problem, l.Module, l.Listen, l.Listen.Number)
		} else {
			m.out.Warnings = append(m.out.Warnings, problem+", so it may listen on the wrong one")
		}
	}
}
