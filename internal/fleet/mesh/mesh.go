// Package mesh works out the nodes' private network: their addresses and names, the
// overlay's peers, and each machine's rule set. What nodes share is worked out once.
package mesh

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/project/spec"
)

// Domain ends each node's name.
const Domain = "internal"

// NameOf returns what a node is called in the mesh.
func NameOf(node spec.Name) string { return string(node) + "." + Domain }

// Member is a node.
type Member struct {
	Name spec.Name
	// Address is invalid if it isn't known.
	Address netip.Addr
	Site    spec.Name
	Hub     bool
	// Overlay and Port are set if the node is on the overlay, and Key once it can be a peer.
	Overlay netip.Addr
	Port    uint16
	Key     string
}

// Mesh is never changed once it is made, so nodes can be rendered at once.
type Mesh struct {
	// Network is the overlay's.
	Network netip.Prefix
	// Hosts has a line for each node whose address is known.
	Hosts string
	// Reserved has the overlay's network, and the /24 around each node's private IPv4 address.
	Reserved []netip.Prefix

	members map[spec.Name]*Member
	// These are all nodes' addresses, as a node on the overlay sees them and as any other does.
	allFromOverlay, allFromOutside Sources
	topology
}

// New takes members in the order of their names.
func New(members []Member, network netip.Prefix) *Mesh {
	m := &Mesh{Network: network, members: map[spec.Name]*Member{}}
	var hosts strings.Builder
	var all []spec.Name
	for _, member := range members {
		m.members[member.Name] = &member
		all = append(all, member.Name)
		if address := m.Address(member.Name); address.IsValid() {
			fmt.Fprintf(&hosts, "%s %s\n", address, NameOf(member.Name))
		}
	}
	m.Hosts = hosts.String()
	m.Reserved = reserved(members, network)
	m.allFromOverlay = m.sourcesOf(true, all)
	m.allFromOutside = m.sourcesOf(false, all)
	m.topology = m.findTopology(all)
	return m
}

func reserved(members []Member, overlay netip.Prefix) []netip.Prefix {
	var networks []netip.Prefix
	if overlay.IsValid() {
		networks = append(networks, overlay)
	}
	for _, member := range members {
		if member.Address.Is4() && member.Address.IsPrivate() {
			networks = append(networks, netip.PrefixFrom(member.Address, 24).Masked())
		}
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	return slices.Compact(networks)
}

// Member returns one of the nodes.
func (m *Mesh) Member(node spec.Name) Member { return *cmp.Or(m.members[node], &Member{}) }

// Address returns a node's mesh address, which is invalid if it isn't known.
func (m *Mesh) Address(node spec.Name) netip.Addr {
	return cmp.Or(m.Member(node).Overlay, m.Member(node).Address)
}

// OnOverlay reports whether a node has an overlay address.
func (m *Mesh) OnOverlay(node spec.Name) bool { return m.Member(node).Overlay.IsValid() }

// IsPublic reports whether an address is one that the internet routes.
func IsPublic(address netip.Addr) bool {
	return address.IsGlobalUnicast() && !address.IsPrivate() && !netip.MustParsePrefix("100.64.0.0/10").Contains(address)
}
