package render

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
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
	if (near.overlay == nil || far.overlay == nil) && (mesh.IsPublic(near.Address) || mesh.IsPublic(far.Address)) {
		f.warn("%s across public addresses, unencrypted; put the overlay module on both nodes", subject)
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
