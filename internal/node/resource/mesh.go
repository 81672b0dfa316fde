package resource

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Outfit's own resources, which belong to no module.
const (
	// OwnModule stands for a module's name in their ids, so no module may have it.
	OwnModule = "outfit"
	NamesID   = OwnModule + ".names"
	FilterID  = OwnModule + ".filter"
)

// FilterPath is where a node keeps its rule set, which it must be able to read early in a boot.
const FilterPath Path = "/etc/outfit/filter.nft"

// What a rule set and a node agree on.
const (
	FilterTable = "inet outfit"
	// BridgePrefix starts the interface of each module's private network.
	BridgePrefix = "ofb-"
)

// What the overlay is made of, on every node.
const (
	OverlayInterface          = "outfit0"
	OverlayConfig    Path     = "/etc/wireguard/" + OverlayInterface + ".conf"
	OverlayUnit      UnitName = "outfit-overlay.service"
)

// Names are the mesh's, which the machine and its containers resolve.
type Names struct {
	// Hosts are lines of a hosts file.
	Hosts string `json:"hosts"`
	// Direct is the node's own name, if it isn't on the overlay. Its address may then be one
	// that a container can't dial, and the node gives them another.
	Direct string `json:"direct,omitempty"`
}

// Filter is Outfit's nftables table, loaded now and at boot.
type Filter struct {
	Rules string `json:"rules"`
}

// Access is a path that a module uses and that Outfit never manages.
type Access struct {
	Path Location   `json:"path" doc:"required"`
	Mode AccessMode `json:"mode"`
}

// AccessMode is what a module does at a path.
type AccessMode string

// The modes.
const (
	Read  AccessMode = "read"
	Write AccessMode = "write"
)

// Words returns the modes.
func (AccessMode) Words() []string { return []string{string(Read), string(Write)} }

// UnmarshalText validates the mode.
func (m *AccessMode) UnmarshalText(text []byte) error {
	if *m = AccessMode(strings.ToLower(string(text))); *m != Read && *m != Write {
		return fmt.Errorf("an access's mode is read or write, not %q", text)
	}
	return nil
}

// Type returns "names".
func (*Names) Type() string { return "names" }

// Type returns "filter".
func (*Filter) Type() string { return "filter" }

// Type returns "access".
func (*Access) Type() string { return "access" }

// The protocols of a port.
const (
	TCP = "tcp"
	UDP = "udp"
)

// Socket is a port's number and protocol: 5432 or 53/udp.
type Socket struct {
	Number   uint16
	Protocol string
}

func (s Socket) String() string {
	if s.Protocol == TCP {
		return strconv.Itoa(int(s.Number))
	}
	return fmt.Sprintf("%d/%s", s.Number, s.Protocol)
}

// MarshalText writes the form that UnmarshalText reads.
func (s Socket) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText validates the port.
func (s *Socket) UnmarshalText(text []byte) error {
	written, protocol, stated := strings.Cut(strings.ToLower(string(text)), "/")
	if !stated {
		protocol = TCP
	}
	number, err := strconv.ParseUint(written, 10, 16)
	if err != nil || number == 0 || protocol != TCP && protocol != UDP {
		return fmt.Errorf("%q is not a port such as 5432 or 53/udp, from 1 to 65535", text)
	}
	*s = Socket{uint16(number), protocol}
	return nil
}

// Outside returns the machine's side of a published port.
func (p Port) Outside() Socket { return Socket{p.Machine, p.Protocol} }

// Inside returns the container's side.
func (p Port) Inside() Socket { return Socket{p.Container, p.Protocol} }

// ParseIP reads an address with nothing but the address in it, so that it is safe in any file.
func ParseIP(text string) netip.Addr {
	address, _ := netip.ParseAddr(text) // which leaves it invalid
	return address.WithZone("").Unmap()
}
