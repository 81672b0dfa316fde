package render

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/project/spec"
)

// checkReach finds bindings whose traffic couldn't arrive, or would travel in the open.
func (f *Fleet) checkReach(b *binding, faults *yamldoc.Faults) {
	near, far := f.machines[b.consumer.Node], b.provider.machine
	if near == far || near.Root != "" && far.Root != "" {
		return
	}
	subject := fmt.Sprintf("node %s: %s gets %s from %s", near.name, b.consumer.Module, b.Provision, b.Provider)
	f.checkDirection(subject, near, far, b.provider.listens, faults)
	f.checkDirection(subject, far, near, b.offered, faults)
	if isInTheOpen(near.overlay != nil && far.overlay != nil, near.Address, far.Address) && !slices.Contains(near.config.AllowUnencrypted, b.Provision) {
		f.refuseInTheOpen(subject, b)
	}
}

func isInTheOpen(onOverlay bool, near, far netip.Addr) bool {
	return !onOverlay && (mesh.IsPublic(near) || mesh.IsPublic(far))
}

// refuseInTheOpen only warns of a binding that already runs so, and in a rollback, so that neither holds up a fix.
func (f *Fleet) refuseInTheOpen(subject string, b *binding) {
	if len(b.provider.listens)+len(b.offered) == 0 && !b.granted() { // it only hands over facts
		return
	}
	message := fmt.Sprintf("%s across public addresses, unencrypted; put the module overlay on both nodes, give both a private address, "+
		"or, if the programs encrypt their traffic or you trust that network, write allow_unencrypted: [%s] for %s", subject, b.Provision, b.consumer.Node)
	if f.Past != nil || f.ranInTheOpen(b) {
		f.warn("%s", message)
		return
	}
	f.Switches = append(f.Switches, wiring.Switch{
		Consumer: b.consumer,
		Binding:  b.Binding,
		Fault:    yamldoc.Fault{Position: f.machines[b.consumer.Node].config.Source.At, Message: message},
	})
}

func (f *Fleet) ranInTheOpen(b *binding) bool {
	earlier := f.State.Binding(b.consumer, b.Provision, b.Provider)
	near, far := f.State.Nodes[b.consumer.Node], f.State.Nodes[b.Provider.Node]
	if earlier == nil || !earlier.InUse() {
		return false
	}
	// A node that was forgotten has lost its address.
	return near.Forgotten || far.Forgotten || isInTheOpen(near.Overlay.IsValid() && far.Overlay.IsValid(), near.Address, far.Address)
}

// checkAllowances refuses an entry of allow_unencrypted that none of the node's modules asks for.
func (f *Fleet) checkAllowances(m *machine, faults *yamldoc.Faults) {
	for _, provision := range m.config.AllowUnencrypted {
		asked := slices.ContainsFunc(m.instances, func(i *instance) bool { return slices.Contains(i.module.Asks(), provision) })
		if !asked && provision != "" && !m.partial && f.Past == nil && len(m.instances) > 0 {
			faults.Addf(m.config.Source.Where("allow_unencrypted"), "this would do nothing: no module on node %s asks for %s", m.name, provision)
		}
	}
}

// checkDirection is for one direction, in which a node dials some of another's listens.
func (f *Fleet) checkDirection(subject string, from, to *machine, listens []*listen, faults *yamldoc.Faults) {
	source := from.Address
	if to.overlay != nil {
		source = f.mesh.Address(from.name)
	}
	switch {
	case len(listens) == 0:
	case to.overlay != nil && from.overlay == nil:
		faults.Addf(from.config.Source.At, "%s, and only %s is on the overlay; add the module %s to %s too", subject, to.name, to.overlay.Use.Module, from.name)
	case to.overlay == nil && to.Address.IsLoopback():
		f.warn("%s, but the address of %s is %s, which no other machine can reach", subject, to.name, to.Address)
	case to.overlay == nil && source.IsValid() && to.Address.IsValid() && source.Is4() != to.Address.Is4():
		f.warn("%s, but one node's address is IPv4 and the other's IPv6, so %s won't know %s", subject, to.name, from.name)
	case !slices.ContainsFunc(listens, func(l *listen) bool { return l.mayAdmit(source) }):
		f.warn("%s, but the port %s of %s is open only to %s; see that node's exposure", subject, listens[0].Listen, to.name, listens[0].from)
	}
}

func (l *listen) mayAdmit(source netip.Addr) bool {
	if l.from.Reach != "" {
		return l.from.Reach != spec.FromMachine
	}
	return !source.IsValid() || slices.ContainsFunc(l.from.Networks, func(network netip.Prefix) bool { return network.Contains(source) })
}
