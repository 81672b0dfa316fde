package resource

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
)

// RedirectTable is the nftables table that leads published ports to replicas and stand-ins.
const RedirectTable = "inet outfit_redirect"

// SparesTable closes the spare ports a second time, in a table that can't be flushed.
const SparesTable = "inet outfit_spares"

// Redirect says which of a resource's containers get its new connections. A resource has one only
// while it has more than its one container.
type Redirect struct {
	// Serving are the names of the containers that share new connections.
	Serving []string `json:"serving,omitempty"`
	// Standby is the old container whose place a stand-in has taken on trial.
	Standby string `json:"standby,omitempty"`
	// Spares are the ports that the further containers publish. Nobody may dial those directly.
	Spares   []uint16  `json:"spares,omitempty"`
	Forwards []Forward `json:"forwards,omitempty"`
}

// IsZero reports whether the resource's one container gets all connections.
func (r Redirect) IsZero() bool {
	return len(r.Serving) == 0 && r.Standby == "" && len(r.Spares) == 0 && len(r.Forwards) == 0
}

// Forward leads the new connections to a published TCP port to other ports of the machine.
type Forward struct {
	Port Port `json:"port"`
	// To take turns. One of them may be the published port itself.
	To []uint16 `json:"to"`
	// Fallback gets the connections that all of To refuse.
	Fallback uint16 `json:"fallback,omitempty"`
	// ForMachine means that the port is one of Container.MachinePorts.
	ForMachine bool `json:"for_machine,omitempty"`
	// IPv6 means that the engine answers over IPv6, so a refusal there shows that a container is down.
	IPv6 bool `json:"ipv6,omitempty"`
}

// redirectRules are those of each chain that has any of its own.
type redirectRules struct {
	closed                                                                string
	choose, translate, translateOwn, refusedByMachine, refusedByContainer []string
}

// RedirectScript returns a script for `nft -f` that replaces the rules of RedirectTable in one step, and a
// mark by which a listing shows that they are loaded. Both are empty if the redirects need no rule.
//
// Only the port of a connection's first packet is rewritten, just before the engine's own NAT, which then does
// the rest. So clients keep their addresses, the filter sees the published port, and open connections are left alone.
func RedirectScript(redirects []Redirect) (script, mark string) {
	rules := redirectRules{closed: closeSpares(redirects)}
	for _, redirect := range redirects {
		for _, forward := range redirect.Forwards {
			rules.add(forward)
		}
	}
	if rules.closed == "" && len(rules.choose) == 0 {
		return "", ""
	}
	lines := func(rules []string) string { return strings.Join(rules, "\n\t\t") }
	script = strings.NewReplacer(
		"TABLE", RedirectTable,
		"BRIDGE", BridgePrefix+"*",
		"CLOSED", rules.closed,
		"CHOOSE", lines(rules.choose),
		"TRANSLATE_OWN", lines(rules.translateOwn),
		"TRANSLATE", lines(rules.translate),
		"BY_MACHINE", lines(rules.refusedByMachine),
		"BY_CONTAINER", lines(rules.refusedByContainer),
	).Replace(redirectText)
	return marked(script)
}

// SparesScript is like RedirectScript, for SparesTable. That table lasts as long as the process that loads it.
func SparesScript(redirects []Redirect) (script, mark string) {
	closed := closeSpares(redirects)
	if closed == "" {
		return "", ""
	}
	return marked(strings.NewReplacer("TABLE", SparesTable, "CLOSED", closed).Replace(sparesText))
}

func marked(text string) (script, mark string) {
	mark = digest.FromString(text).Encoded()[:16]
	return strings.Replace(text, "MARK", mark, 1), mark
}

// closeSpares returns the rule that drops whatever dials a spare port directly, or "" if there is no such port.
func closeSpares(redirects []Redirect) string {
	var spares []uint16
	for _, redirect := range redirects {
		spares = append(spares, redirect.Spares...)
	}
	if len(spares) == 0 {
		return ""
	}
	return fmt.Sprintf("meta l4proto tcp ct direction original ct original proto-dst { %s } fib daddr type local drop", numbers(spares))
}

func (r *redirectRules) add(f Forward) {
	dialled := fmt.Sprintf("%smeta l4proto tcp ct original proto-dst %d", addressMatch(f.Port.Address), f.Port.Machine)
	inTurn := "tcp dport set " + inTurn(f.To)
	r.choose = append(r.choose, dialled+" "+inTurn)
	all := f.To
	if f.Fallback != 0 {
		all = append(slices.Clip(all), f.Fallback)
	}
	for _, target := range all {
		if target != f.Port.Machine {
			r.addTranslation(fmt.Sprintf("%s tcp dport %d", dialled, target), target, f.ForMachine)
		}
	}
	if len(all) == 1 {
		return
	}
	// The second turn spreads the share of one that is down. The rules after it find one that is up, if any is.
	r.choose = append(r.choose, dialled+" tcp dport @down "+inTurn)
	for _, target := range all {
		r.choose = append(r.choose, fmt.Sprintf("%s tcp dport @down tcp dport set %d", dialled, target))
	}
	if !f.IPv6 && f.Port.Address.Is6() {
		return
	} else if !f.IPv6 {
		dialled = "meta nfproto ipv4 " + dialled
	}
	r.refusedByMachine = append(r.refusedByMachine, dialled+" update @down { tcp sport } drop")
	r.refusedByContainer = append(r.refusedByContainer, dialled+" drop")
}

// addTranslation makes a rewritten port last where the engine has no NAT for the connection, and leaves it to its proxy.
func (r *redirectRules) addTranslation(match string, target uint16, forMachine bool) {
	if !forMachine {
		r.translate = append(r.translate, fmt.Sprintf("%s dnat to :%d", match, target))
		return
	}
	// The filter has rewritten the address too.
	for _, address := range []string{"127.0.0.1", MachineAddress.String()} {
		r.translate = append(r.translate, fmt.Sprintf("%s ip daddr %[2]s dnat ip to %[2]s:%d", match, address, target))
	}
	r.translateOwn = append(r.translateOwn, fmt.Sprintf("%s meta nfproto ipv6 dnat ip6 to [::1]:%d", match, target))
}

// addressMatch matches the connections to a port that is published on an address, which may be the zero one.
func addressMatch(address netip.Addr) string {
	switch {
	case !address.IsValid():
		return ""
	case address.IsUnspecified() && address.Is4():
		return "meta nfproto ipv4 "
	case address.IsUnspecified():
		return "meta nfproto ipv6 "
	case address.Is4():
		return fmt.Sprintf("ct original ip daddr %s ", address)
	default:
		return fmt.Sprintf("ct original ip6 daddr %s ", address.WithZone(""))
	}
}

// inTurn is an expression that gives the next of some ports each time.
func inTurn(ports []uint16) string {
	if len(ports) == 1 {
		return numbers(ports)
	}
	var turns []string
	for turn, port := range ports {
		turns = append(turns, fmt.Sprintf("%d : %d", turn, port))
	}
	return fmt.Sprintf("numgen inc mod %d map { %s }", len(ports), strings.Join(turns, ", "))
}

func numbers(ports []uint16) string {
	var texts []string
	for _, port := range ports {
		texts = append(texts, strconv.Itoa(int(port)))
	}
	return strings.Join(texts, ", ")
}

// redirectText flushes the table rather than deleting it, so that no packet passes between the old hooks and the new.
const redirectText = `# Written by Outfit. Don't edit it: the next apply undoes that.
table TABLE
flush table TABLE
table TABLE {
	# The ports that have just refused a connection.
	set down {
		type inet_service
		flags dynamic, timeout
		timeout 5s
	}
	chain closed {
		CLOSED
		return comment "MARK"
	}
	chain choose {
		CHOOSE
	}
	chain translate {
		TRANSLATE
	}
	chain translate_own {
		TRANSLATE_OWN
	}
	# A refusal is dropped, so the client sends its first packet again, and that goes to another container.
	chain refused_by_machine {
		BY_MACHINE
	}
	chain refused_by_container {
		BY_CONTAINER
	}
	chain inbound {
		type filter hook prerouting priority -110;
		jump closed
		iifname "BRIDGE" ct status dnat ct direction reply tcp flags & rst == rst tcp sequence 0 jump refused_by_container
	}
	chain outbound {
		type filter hook output priority -110;
		jump closed
		ct direction reply tcp flags & rst == rst tcp sequence 0 jump refused_by_machine
	}
	chain inbound_early {
		type nat hook prerouting priority -104;
		tcp flags & (syn | ack) == syn fib daddr type local jump choose
	}
	chain inbound_late {
		type nat hook prerouting priority -94;
		jump translate
	}
	chain outbound_early {
		type nat hook output priority -104;
		tcp flags & (syn | ack) == syn fib daddr type local jump choose
	}
	chain outbound_late {
		type nat hook output priority -94;
		jump translate
		jump translate_own
	}
}
# A container that has just joined may have been down a moment ago.
flush set TABLE down
`

const sparesText = `# Written by Outfit. Don't edit it: the next apply undoes that.
table TABLE { flags owner; }
flush table TABLE
table TABLE {
	flags owner
	chain inbound {
		type filter hook prerouting priority -110;
		CLOSED comment "MARK"
	}
}
`
