package render

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	overlayUnitText = `# Written by Outfit.
[Unit]
Description=Outfit's overlay network
# Every ordinary service comes after basic.target.
DefaultDependencies=no
After=outfit-filter.service sysinit.target
Before=basic.target shutdown.target
Conflicts=shutdown.target

[Service]
Type=oneshot
TimeoutStartSec=30
RemainAfterExit=yes
ExecStartPre=-ip link delete INTERFACE
ExecStart=sh -c 'ip link add INTERFACE type wireguard || wireguard-go INTERFACE'
ExecStart=wg setconf INTERFACE CONFIG
ExecStart=ip address add ADDRESS dev INTERFACE
ExecStart=ip link set INTERFACE mtu MTU up
TRANSITExecStopPost=-ip link delete INTERFACE

[Install]
WantedBy=multi-user.target
`
	// Docker makes iptables drop all forwarded traffic, which no rule in another table can overrule.
	transitText = `ExecStart=sh -c 'echo 1 >/proc/sys/net/ipv4/conf/INTERFACE/forwarding'
ExecStart=-sh -c 'iptables -w -C FORWARD -i INTERFACE -o INTERFACE -j ACCEPT || iptables -w -I FORWARD -i INTERFACE -o INTERFACE -j ACCEPT'
ExecStopPost=-sh -c 'iptables -w -D FORWARD -i INTERFACE -o INTERFACE -j ACCEPT'
`
)

// overlay is one node's instance of the overlay module.
type overlay struct {
	*instance
	overlaySettings
	port wiring.Claim
}

type overlaySettings struct {
	Network spec.Network    `json:"network"`
	Port    spec.PortNumber `json:"port"`
	MTU     int             `json:"mtu"`
}

// Validate refuses what WireGuard couldn't be set up with.
func (s *overlaySettings) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if !s.Network.Addr().Is4() || s.Network.Bits() < 8 || s.Network.Bits() > 30 || !s.Network.Addr().IsGlobalUnicast() {
		faults.Addf(n.Where("network"), "the overlay's network must be IPv4, from /8 to /30")
		s.Network = defaultOverlay().Network
	}
	if s.MTU < 576 || s.MTU > 65000 {
		faults.Addf(n.Where("mtu"), "the overlay's mtu must be from 576 to 65000")
	}
}

func defaultOverlay() overlaySettings {
	return overlaySettings{spec.Network{Prefix: netip.MustParsePrefix("10.213.0.0/16")}, 51820, 1420}
}

func (i *instance) readOverlay(faults *yamldoc.Faults) *overlay {
	o := &overlay{instance: i, overlaySettings: defaultOverlay()}
	stated := &yamldoc.Node{Kind: yamldoc.Map, At: i.module.Source.At}
	for _, pair := range i.settings.values.Pairs {
		if slices.Contains([]string{"network", "port", "mtu"}, pair.Key) {
			stated.Pairs = append(stated.Pairs, pair)
		}
	}
	yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, i.filler(faults).fillSetting(stated), &o.overlaySettings)
	socket := resource.Socket{Number: uint16(o.Port), Protocol: resource.UDP}
	o.port = wiring.Claim{Module: i.Module, Listen: socket, At: stated.Where("port"), Number: socket.Number, Choice: wiring.ByHand}
	return o
}

// joinMesh gives the nodes their addresses. The overlay doesn't cover a node with a root.
func (f *Fleet) joinMesh(faults *yamldoc.Faults) {
	var joined []*overlay
	for _, name := range f.names {
		m := f.machines[name]
		asking := slices.DeleteFunc(slices.Clone(m.instances), func(i *instance) bool { return i.module.Computed != spec.Overlay })
		switch {
		case len(asking) > 1:
			faults.Addf(m.config.Source.At, "node %s: %s and %s both set up the overlay; keep one", name, asking[0].Module, asking[1].Module)
		case len(asking) == 1 && m.Root == "":
			m.overlay = asking[0].readOverlay(faults)
			joined = append(joined, m.overlay)
		case len(asking) == 0 && !m.partial && (m.config.Hub || m.config.Site != ""):
			f.warn("node %s: site and hub do nothing without the overlay module", name)
		}
	}
	network, addresses := f.allocate(joined, faults)
	members := make([]mesh.Member, len(f.names))
	for place, name := range f.names {
		m := f.machines[name]
		members[place] = mesh.Member{Name: name, Address: m.Address, Site: m.config.Site, Hub: m.config.Hub, Overlay: addresses[name]}
		if m.overlay != nil && !m.Absent {
			members[place].Port = m.overlay.port.Number
			members[place].Key = f.wireGuardKey(name)
		}
		if network.Contains(m.Address) {
			faults.Addf(m.config.Source.Where("address"), "node %s: its address %s lies in the overlay's network %s; choose another with settings: {%s: {network: …}}",
				name, m.Address, network, joined[0].Module)
		}
	}
	f.mesh = mesh.New(members, network)
}

func (f *Fleet) wireGuardKey(node spec.Name) string {
	if enrolled := f.State.Nodes[node]; enrolled.Enrolled() {
		return base64.StdEncoding.EncodeToString(enrolled.Keys.WireGuard)
	}
	return unenrolled(node)
}

const unenrolledSuffix = " is enrolled)"

// unenrolled stands in for a public key.
func unenrolled(node spec.Name) string { return "(made when " + string(node) + unenrolledSuffix }

func (f *Fleet) allocate(joined []*overlay, faults *yamldoc.Faults) (netip.Prefix, map[spec.Name]netip.Addr) {
	if len(joined) == 0 {
		return netip.Prefix{}, nil
	}
	first := joined[0]
	hasHub := slices.ContainsFunc(joined, func(o *overlay) bool { return o.machine.config.Hub })
	var nodes []spec.Name
	for _, o := range joined {
		nodes = append(nodes, o.Node)
		if o.Network != first.Network {
			faults.Addf(o.machine.config.Source.Where("settings"), "the overlay has one network, but it is %s on node %s and %s on node %s; set it for the project",
				first.Network, first.Node, o.Network, o.Node)
		}
		if !hasHub && o.machine.config.Site != first.machine.config.Site {
			faults.Addf(o.machine.config.Source.Where("site"), "the nodes %s and %s are at different sites, and the overlay has no hub; give hub: true to a node that all sites can reach", first.Node, o.Node)
			hasHub = true // once is enough
		}
	}
	refuseUndialable(joined, faults)
	earlier := map[spec.Name]netip.Addr{}
	for name, node := range f.State.Nodes {
		earlier[name] = node.Overlay
	}
	addresses, err := mesh.Allocate(first.Network.Prefix, nodes, earlier)
	if err != nil {
		faults.Addf(first.settings.values.Where("network"), "%v", err)
	}
	return first.Network.Prefix, addresses
}

// refuseUndialable finds a node that its peers would look for on their own loopback.
func refuseUndialable(joined []*overlay, faults *yamldoc.Faults) {
	for _, o := range joined {
		m := o.machine
		dials := func(peer *overlay) bool {
			return peer != o && (m.config.Hub || peer.machine.config.Site == m.config.Site)
		}
		if m.Address.IsLoopback() && slices.ContainsFunc(joined, dials) {
			faults.Addf(m.config.Source.Where("address"), "node %s: its peers on the overlay can't dial %s; give it an address that they can", m.name, m.Address)
		}
	}
}

// addOverlay generates the install list. New peers are synced, so they interrupt no traffic.
func (m *installer) addOverlay() {
	if m.Absent {
		return
	}
	o, net := m.overlay, m.fleet.mesh
	key := m.nodeKey("wireguard", resource.WireGuardKey)
	head := "# Written by Outfit.\n[Interface]\nPrivateKey = "
	key.At = len(head)
	head += fmt.Sprintf("%s\nListenPort = %d\n", key.Placeholder(), o.port.Number)
	config := strings.Join(append([]string{head}, net.Peers(m.name)...), "")
	m.out.Provisional = m.out.Provisional || strings.Contains(config, unenrolledSuffix)

	transit := ""
	if m.config.Hub {
		transit = transitText
	}
	values := strings.NewReplacer(
		"INTERFACE", resource.OverlayInterface,
		"CONFIG", string(resource.OverlayConfig),
		"MTU", fmt.Sprint(o.MTU),
		"ADDRESS", netip.PrefixFrom(net.Address(m.name), net.Network.Bits()).String(),
	)
	unit := values.Replace(strings.Replace(overlayUnitText, "TRANSIT", transit, 1))
	source := m.module.Source.Get("computed")
	file := &resource.File{Path: resource.OverlayConfig, Content: config, Mode: spec.PrivateMode, Secrets: []resource.Secret{key}}
	m.add(source, resource.Resource{ID: m.Qualify("config"), Body: file})
	m.add(source, resource.Resource{
		ID:    m.Qualify("interface"),
		Body:  &resource.Service{Name: resource.OverlayUnit, Unit: unit},
		Ready: &resource.Check{Command: []string{"wg", "show", resource.OverlayInterface, "listen-port"}},
	})
	m.add(source, resource.Resource{
		ID:        m.Qualify("peers"),
		Body:      &resource.Run{Command: []string{"wg", "syncconf", resource.OverlayInterface, string(resource.OverlayConfig)}},
		RestartOn: []string{m.Qualify("config")},
	})
	declared := m.out.Modules[string(m.Module)]
	declared.Programs = []string{"ip", "wg"}
	m.out.Modules[string(m.Module)] = declared
}
