package mesh

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/outfit/outfit/internal/project/spec"
)

var peerSection = regexp.MustCompile(`PublicKey = (\S+)\nAllowedIPs = (.*)\n`)

// nextHop is WireGuard's choice of peer for an address, which is also the only peer that it takes that address from.
func nextHop(m *Mesh, at spec.Name, address netip.Addr) (hop spec.Name, section string) {
	longest := -1
	for _, peer := range m.Peers(at) {
		match := peerSection.FindStringSubmatch(peer)
		for route := range strings.SplitSeq(match[2], ", ") {
			if prefix := netip.MustParsePrefix(route); prefix.Contains(address) && prefix.Bits() > longest {
				hop, section, longest = spec.Name(match[1]), peer, prefix.Bits()
			}
		}
	}
	return hop, section
}

func randomMesh(t *rapid.T) (*Mesh, []spec.Name) {
	network, count := netip.MustParsePrefix("10.9.0.0/28"), rapid.IntRange(1, 14).Draw(t, "nodes")
	var names []spec.Name
	for i := range count {
		names = append(names, spec.Name(fmt.Sprintf("n%02d", i)))
	}
	addresses, err := Allocate(network, names, nil)
	if err != nil {
		t.Fatal(err)
	}
	var members []Member
	for i, name := range names {
		members = append(members, Member{
			Name: name, Key: string(name), Overlay: addresses[name], Address: netip.MustParseAddr(fmt.Sprintf("192.0.2.%d", 100+i)), Port: 1,
			Site: spec.Name(fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "site"))), Hub: rapid.IntRange(0, 3).Draw(t, "hub") == 0,
		})
	}
	members[rapid.IntRange(0, count-1).Draw(t, "a hub")].Hub = true
	return New(members, network), names
}

// dials reports whether a node has another's endpoint, and is let in there.
func dials(m *Mesh, from, to spec.Name, section string) bool {
	admitted := m.Dialers(to)
	return strings.Contains(section, "Endpoint") && (admitted == Anywhere || strings.Contains(admitted.v4, m.Member(from).Address.String()))
}

func travel(t *rapid.T, m *Mesh, from, to spec.Name) {
	for path := []spec.Name{from}; path[len(path)-1] != to; {
		at := path[len(path)-1]
		hop, out := nextHop(m, at, m.Address(to))
		if hop == "" || slices.Contains(path, hop) || hop != to && (!m.Member(hop).Hub || m.Member(from).Site == m.Member(to).Site) {
			t.Fatalf("from %s to %s: %v, and then %q", from, to, path, hop)
		}
		back, in := nextHop(m, hop, m.Address(from))
		if back != at {
			t.Fatalf("%s takes %s's packets from %q, and gets them from %s", hop, from, back, at)
		}
		if !dials(m, at, hop, out) && (!dials(m, hop, at, in) || !strings.Contains(in, "Keepalive")) {
			t.Fatalf("%s can't start talking to %s", at, hop)
		}
		path = append(path, hop)
	}
}

func TestEveryNodeReachesEveryOtherAndOnlyHubsAreOpenToOtherSites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, names := randomMesh(t)
		for _, from := range names {
			for _, to := range names {
				travel(t, m, from, to)
				if !m.Member(to).Hub && m.Member(from).Site != m.Member(to).Site && dials(m, from, to, "Endpoint") {
					t.Fatalf("%s is open to %s", to, from)
				}
			}
		}
	})
}
