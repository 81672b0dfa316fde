package mesh

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"net/netip"
	"strings"

	"github.com/outfit/outfit/internal/project/spec"
)

// keepalive, in seconds, holds open the way back through a NAT or a filter.
const keepalive = 25

// Allocate returns an address in network for each node. One in earlier stays, and isn't
// given to another. A new one depends on the node's name, so that two branches seldom choose the same.
func Allocate(network netip.Prefix, nodes []spec.Name, earlier map[spec.Name]netip.Addr) (map[spec.Name]netip.Addr, error) {
	given := map[spec.Name]netip.Addr{}
	taken := map[netip.Addr]bool{}
	for _, address := range earlier {
		taken[address] = true
	}
	usable := uint32(1)<<(32-network.Bits()) - 2
	first := binary.BigEndian.Uint32(network.Addr().AsSlice()) + 1
	for _, node := range nodes {
		if address := earlier[node]; network.Contains(address.Prev()) && network.Contains(address.Next()) {
			given[node] = address
		}
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(node))
		for try := uint32(0); !given[node].IsValid(); try++ {
			if try == usable {
				return nil, fmt.Errorf("the overlay's network %s has no address left for %s; choose a larger one, or `outfit node forget` the nodes that are gone", network, node)
			}
			offset := (hash.Sum32()%usable + try) % usable
			address := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, first+offset)))
			if !taken[address] {
				given[node] = address
				taken[address] = true
			}
		}
	}
	return given, nil
}

// topology is who talks to whom. Between sites a packet goes by way of the sender's home
// hub and then the receiver's, so that both directions take one path, as WireGuard demands.
type topology struct {
	peers, hubs []*Member
	sites       map[spec.Name]*site
}

type site struct {
	peers []*Member
	// direct[i] is how the others at the site reach peers[i].
	direct []string
	// home is the site's first hub, or else the mesh's.
	home      *Member
	addresses Sources
}

func (m *Mesh) findTopology(all []spec.Name) topology {
	t := topology{sites: map[spec.Name]*site{}}
	names := map[spec.Name][]spec.Name{}
	for _, name := range all {
		member := m.members[name]
		if member.Key == "" {
			continue
		}
		s := cmp.Or(t.sites[member.Site], &site{})
		t.peers = append(t.peers, member)
		t.sites[member.Site] = s
		names[member.Site] = append(names[member.Site], name)
		s.peers = append(s.peers, member)
		s.direct = append(s.direct, member.peer(member.route())+member.endpoint())
		if member.Hub {
			t.hubs = append(t.hubs, member)
			s.home = cmp.Or(s.home, member)
		}
	}
	for name, s := range t.sites {
		s.addresses = m.sourcesOf(false, names[name])
		if s.home == nil && len(t.hubs) > 0 {
			s.home = t.hubs[0]
		}
	}
	return t
}

func (p *Member) route() string { return p.Overlay.String() + "/32" }

func (p *Member) peer(routes ...string) string {
	return fmt.Sprintf("\n# %s\n[Peer]\nPublicKey = %s\nAllowedIPs = %s\n", p.Name, p.Key, strings.Join(routes, ", "))
}

func (p *Member) endpoint() string {
	if !p.Address.IsValid() {
		return ""
	}
	return fmt.Sprintf("Endpoint = %s\n", netip.AddrPortFrom(p.Address, p.Port))
}

// Peers returns a node's [Peer] sections.
func (m *Mesh) Peers(node spec.Name) []string {
	own := m.members[node]
	if own.Hub {
		return m.peersOfHub(own)
	}
	s := m.sites[own.Site]
	sections := make([]string, 0, len(s.peers))
	for i, peer := range s.peers {
		if peer != own && peer != s.home {
			sections = append(sections, s.direct[i])
		}
	}
	if s.home == nil {
		return sections
	}
	home := s.home.peer(m.Network.String()) + s.home.endpoint()
	if s.home.Site != own.Site {
		home += fmt.Sprintf("PersistentKeepalive = %d\n", keepalive)
	}
	return append(sections, home)
}

func (m *Mesh) peersOfHub(own *Member) (sections []string) {
	behind := map[*Member][]string{}
	for _, peer := range m.peers {
		switch home := m.sites[peer.Site].home; {
		case peer.Hub:
		case peer.Site == own.Site:
			sections = append(sections, peer.peer(peer.route())+peer.endpoint())
		case home == own: // its port is closed to this site, so it dials
			sections = append(sections, peer.peer(peer.route()))
		default:
			behind[home] = append(behind[home], peer.route())
		}
	}
	for _, hub := range m.hubs {
		if hub != own {
			sections = append(sections, hub.peer(append([]string{hub.route()}, behind[hub]...)...)+hub.endpoint())
		}
	}
	return sections
}

// Dialers returns who may reach a node's overlay port.
func (m *Mesh) Dialers(node spec.Name) Sources {
	if m.members[node].Hub {
		return Anywhere
	}
	return m.sites[m.members[node].Site].addresses
}
