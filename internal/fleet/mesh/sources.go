package mesh

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/project/spec"
)

// Sources are who may reach a port, beside the machine itself. The zero value is nobody.
type Sources struct {
	anywhere bool
	// name is that of sets which several ports may share.
	name string
	// These are the elements of a set each.
	overlay, v4, v6 string
}

// Anywhere is everybody.
var Anywhere = Sources{anywhere: true}

// Everyone returns all nodes, as one of them sees them.
func (m *Mesh) Everyone(from spec.Name) Sources {
	everyone := m.allFromOutside
	if m.OnOverlay(from) {
		everyone = m.allFromOverlay
	}
	everyone.name = "mesh"
	return everyone
}

// Among returns some nodes, as one node sees them.
func (m *Mesh) Among(from spec.Name, nodes []spec.Name) Sources {
	return m.sourcesOf(m.OnOverlay(from), nodes)
}

// sourcesOf returns the nodes' source addresses. It takes an overlay address only where the other end is on the overlay too.
func (m *Mesh) sourcesOf(onOverlay bool, nodes []spec.Name) Sources {
	var overlay, direct []netip.Prefix
	for _, node := range nodes {
		switch member := m.Member(node); {
		case onOverlay && member.Overlay.IsValid():
			overlay = append(overlay, netip.PrefixFrom(member.Overlay, member.Overlay.BitLen()))
		case member.Address.IsValid() && !member.Address.IsLoopback():
			direct = append(direct, netip.PrefixFrom(member.Address, member.Address.BitLen()))
		}
	}
	sources := Within(direct)
	sources.overlay = Within(overlay).v4
	return sources
}

// Within returns the addresses of some networks.
func Within(networks []netip.Prefix) Sources {
	var v4, v6 []string
	var last netip.Prefix
	// nftables refuses elements that overlap. Sorted, a network comes just before those in it.
	for _, network := range slices.SortedFunc(slices.Values(networks), netip.Prefix.Compare) {
		if last.Overlaps(network) {
			continue
		}
		element := network.String()
		last = network
		if network.IsSingleIP() {
			element = network.Addr().String()
		}
		if network.Addr().Is4() {
			v4 = append(v4, element)
		} else {
			v6 = append(v6, element)
		}
	}
	const separator = ",\n\t\t\t" // a line each, for diffs
	return Sources{v4: strings.Join(v4, separator), v6: strings.Join(v6, separator)}
}
