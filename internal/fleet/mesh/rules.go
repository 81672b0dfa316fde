package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// Opening is a port of the machine, and who may reach it.
type Opening struct {
	Port resource.Socket
	From Sources
	// Comment says whose it is, in names that have been validated.
	Comment string
}

// Filter is what one machine lets in.
type Filter struct {
	Node     spec.Name
	Openings []Opening
	// DenyOthers closes all else but SSHPorts and what a machine can't do without.
	DenyOthers bool
	SSHPorts   []uint16
}

// ruleSet is a Filter being written.
type ruleSet struct {
	Filter
	mesh        *Mesh
	sets, rules strings.Builder
	declared    map[string]bool
}

// Rules returns a script for `nft -f` that replaces Outfit's table in one step.
func (m *Mesh) Rules(filter Filter) string {
	r := &ruleSet{Filter: filter, mesh: m, declared: map[string]bool{}}
	r.chain("containers", "", func() {
		for _, bridges := range resource.ContainerBridges {
			r.add("iifname %q accept", bridges)
		}
	})
	// An engine redirects a published port at dstnat, after which an input chain never sees it.
	r.chain("inbound", "prerouting priority dstnat - 10", r.inbound)
	r.chain("transit", "forward priority filter - 10", r.transit)
	return fmt.Sprintf("# Written by Outfit. Don't edit it: the next apply undoes that.\ntable %[1]s\ndelete table %[1]s\ntable %[1]s {\n%s%s}\n",
		resource.FilterTable, r.sets.String(), r.rules.String())
}

func (r *ruleSet) add(format string, args ...any) { fmt.Fprintf(&r.rules, "\t\t"+format+"\n", args...) }

func (r *ruleSet) chain(name, hook string, fill func()) {
	fmt.Fprintf(&r.rules, "\tchain %s {\n", name)
	if hook != "" {
		policy := "accept"
		if r.DenyOthers {
			policy = "drop"
		}
		r.add("type filter hook %s; policy %s;", hook, policy)
	}
	fill()
	r.rules.WriteString("\t}\n")
}

func (r *ruleSet) inbound() {
	r.add(`iifname "lo" accept`)
	if r.mesh.OnOverlay(r.Node) {
		r.add("ip saddr %s iifname != %q drop", r.mesh.Network, resource.OverlayInterface)
	}
	// Not `established`, so that a source which loses a port loses its open connections too.
	r.add("ct direction reply accept")
	// Podman lets one module's containers route to another's.
	r.add("iifname %[1]q fib daddr oifname %[1]q fib daddr . iif oif missing drop", resource.BridgePrefix+"*")
	r.add("fib daddr type != { local, broadcast, anycast, multicast } accept")
	for _, opening := range slices.SortedFunc(slices.Values(r.Openings), func(a, b Opening) int {
		return cmp.Or(cmp.Compare(a.Port.Protocol, b.Port.Protocol), cmp.Compare(a.Port.Number, b.Port.Number))
	}) {
		r.open(opening)
	}
	if !r.DenyOthers {
		return
	}
	r.add("# What the machine can't do without")
	for _, port := range r.SSHPorts {
		r.add("tcp dport %d accept", port)
	}
	r.add("meta l4proto { icmp, ipv6-icmp } accept")
	r.add("meta nfproto ipv4 udp sport 67 udp dport 68 accept")
	r.add("ip6 saddr fe80::/10 udp dport 546 accept")
	r.add("meta l4proto { tcp, udp } th dport 53 jump containers")
	r.add("meta pkttype { broadcast, multicast } jump containers")
}

func (r *ruleSet) open(o Opening) {
	port := fmt.Sprintf("%s dport %d", o.Port.Protocol, o.Port.Number)
	r.add("# %s", o.Comment)
	if o.From.anywhere {
		r.add("%s accept", port)
		return
	}
	r.add("%s jump containers", port)
	for _, set := range []struct{ suffix, family, match, elements string }{
		{"overlay", "ipv4_addr", fmt.Sprintf("iifname %q ip", resource.OverlayInterface), o.From.overlay},
		{"v4", "ipv4_addr", "ip", o.From.v4},
		{"v6", "ipv6_addr", "ip6", o.From.v6},
	} {
		if set.elements == "" {
			continue
		}
		name := cmp.Or(o.From.name, fmt.Sprintf("%s_%d", o.Port.Protocol, o.Port.Number)) + "_" + set.suffix
		r.add("%s %s saddr @%s accept", port, set.match, name)
		if !r.declared[name] {
			fmt.Fprintf(&r.sets, "\tset %s {\n\t\ttype %s\n\t\tflags interval\n\t\telements = {\n\t\t\t%s\n\t\t}\n\t}\n", name, set.family, set.elements)
		}
		r.declared[name] = true
	}
	r.add("%s drop", port)
}

func (r *ruleSet) transit() {
	onOverlay := r.mesh.OnOverlay(r.Node)
	if onOverlay { // a container's packets are sized for a wider link
		r.add("oifname %q tcp flags syn / syn,rst tcp option maxseg size set rt mtu", resource.OverlayInterface)
	}
	r.add("ct direction reply accept")
	r.add("ct state related accept")
	r.add("ct status dnat accept")
	r.add("jump containers")
	if onOverlay && r.mesh.members[r.Node].Hub {
		r.add("iifname %[1]q oifname %[1]q accept", resource.OverlayInterface)
	}
	if onOverlay {
		r.add("iifname %q drop", resource.OverlayInterface)
	}
	// Or a neighbour could route straight to a container, past the port that guards it.
	r.add("oifname %q drop", resource.BridgePrefix+"*")
	if r.DenyOthers { // the way out of Docker's other networks
		r.add(`iifname "br-*" accept`)
	}
}
