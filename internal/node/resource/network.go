package resource

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	portPattern = regexp.MustCompile(`^(?:(?:(\[[^\]]+\]|[0-9.]+):)?(\d+):)?(\d+)(?:/(tcp|udp))?$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]*[A-Za-z0-9])?$`)
)

// Port publishes a container's port: [ADDRESS:]MACHINE:CONTAINER[/udp]. A module may write
// the container's port alone, and rendering then fills in Machine.
type Port struct {
	Address            netip.Addr
	Machine, Container uint16
	Protocol           string
}

func (p Port) String() string {
	if p.Machine == 0 {
		return p.Inside().String()
	}
	text := fmt.Sprintf("%d:%d", p.Machine, p.Container)
	if p.Address.IsValid() {
		text = fmt.Sprintf("%s:%d", netip.AddrPortFrom(p.Address, p.Machine), p.Container)
	}
	if p.Protocol != TCP {
		text += "/" + p.Protocol
	}
	return text
}

// MarshalText writes the form that UnmarshalText reads.
func (p Port) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText validates the mapping.
func (p *Port) UnmarshalText(text []byte) error {
	invalid := fmt.Errorf("%q is not PORT[/udp] or [ADDRESS:]MACHINE:CONTAINER[/udp] with ports from 1 to 65535", text)
	match := portPattern.FindStringSubmatch(strings.ToLower(string(text)))
	if match == nil {
		return invalid
	}
	if match[2] == "" {
		var inside Socket
		err := inside.UnmarshalText(text)
		*p = Port{Container: inside.Number, Protocol: inside.Protocol}
		return err
	}
	machine, machineErr := strconv.ParseUint(match[2], 10, 16)
	container, containerErr := strconv.ParseUint(match[3], 10, 16)
	address, addressErr := netip.ParseAddr(strings.Trim(match[1], "[]"))
	if machineErr != nil || containerErr != nil || machine == 0 || container == 0 || addressErr != nil && match[1] != "" {
		return invalid
	}
	*p = Port{address, uint16(machine), uint16(container), TCP}
	if match[4] != "" {
		p.Protocol = match[4]
	}
	return nil
}

// Clashes reports whether one machine can't publish both ports.
func (p Port) Clashes(other Port) bool {
	everywhere := func(a netip.Addr) bool { return !a.IsValid() || a.IsUnspecified() }
	if p.Address.IsValid() && other.Address.IsValid() && p.Address.Is4() != other.Address.Is4() {
		return false
	}
	return p.Machine == other.Machine && p.Protocol == other.Protocol &&
		(p.Address == other.Address || everywhere(p.Address) || everywhere(other.Address))
}

// Network is "host", "none", or empty for the module's private network.
type Network string

// The networks that a container can have in place of its module's.
const (
	HostNetwork Network = "host"
	NoNetwork   Network = "none"
)

// Words returns the networks that users write.
func (Network) Words() []string { return []string{string(HostNetwork), string(NoNetwork)} }

// UnmarshalText validates the network.
func (n *Network) UnmarshalText(text []byte) error {
	word := strings.ToLower(string(text))
	if !slices.Contains(n.Words(), word) {
		return fmt.Errorf("the network is host or none, not %q; leave it out for the module's private network", text)
	}
	*n = Network(word)
	return nil
}

// Host is NAME:ADDRESS, an entry for a container's /etc/hosts.
type Host string

// UnmarshalText validates the entry.
func (h *Host) UnmarshalText(text []byte) error {
	name, written, _ := strings.Cut(strings.Replace(string(text), "=", ":", 1), ":")
	address, err := netip.ParseAddr(strings.Trim(written, "[]"))
	if err != nil || !hostPattern.MatchString(name) {
		return fmt.Errorf("%q is not NAME:ADDRESS with an IP address", text)
	}
	*h = Host(name + ":" + address.String())
	return nil
}

// IsLoopback reports whether HOST or HOST:PORT is this machine.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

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
