package spec

import (
	"bytes"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// Listen is an entry of a module's listens, with its placeholders filled.
type Listen struct {
	Source   *yamldoc.Node `doc:"source"`
	Port     PortNumber    `json:"port" doc:"required"`
	Protocol protocol      `json:"protocol"`
	From     From          `json:"from"`
}

// DecodeListen reads one entry.
func DecodeListen(n *yamldoc.Node, faults *yamldoc.Faults) *Listen {
	return decoded(&yamldoc.Decoder{Faults: faults}, n, &Listen{Source: n, Protocol: resource.TCP, From: From{Reach: FromMesh}})
}

// portAlone matches a published port that is written without the machine's, even if placeholders stand in it.
var portAlone = regexp.MustCompile(`^(\$\{[^}]*\}|[^:])+$`)

// MayListen reports whether the module has listens, or publishes a port that implies one.
func (m *Module) MayListen() bool {
	isAlone := func(port *yamldoc.Node) bool { return portAlone.MatchString(port.Text) }
	return len(m.Listens) > 0 || slices.ContainsFunc(m.Install, func(entry *yamldoc.Node) bool {
		ports := entry.Get("ports")
		return ports != nil && (isAlone(ports) || slices.ContainsFunc(ports.Items, isAlone))
	})
}

// Socket returns the port as the module knows it.
func (l *Listen) Socket() resource.Socket {
	return resource.Socket{Number: uint16(l.Port), Protocol: string(l.Protocol)}
}

// PortNumber is from 1 to 65535.
type PortNumber uint16

// UnmarshalText validates the number.
func (p *PortNumber) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 10, 16)
	if err != nil || number == 0 {
		return fmt.Errorf("%q is not a port's number, from 1 to 65535", text)
	}
	*p = PortNumber(number)
	return nil
}

type protocol string

func (p *protocol) UnmarshalText(text []byte) error {
	return setOneOf(p, text, "protocol")
}

// Words returns the choices.
func (protocol) Words() []string { return []string{resource.TCP, resource.UDP} }

// Reach is a word for who may reach a port.
type Reach string

// The words. Each includes the machine itself.
const (
	FromMachine   Reach = "machine"
	FromConsumers Reach = "consumers"
	FromProviders Reach = "providers"
	FromMesh      Reach = "mesh"
	FromAnywhere  Reach = "anywhere"
)

// UnmarshalText validates the word.
func (r *Reach) UnmarshalText(text []byte) error {
	if _, err := netip.ParsePrefix(string(text)); err == nil {
		return fmt.Errorf("networks go in a list: [%s]", text)
	}
	return setOneOf(r, text, "source")
}

// Words returns the choices.
func (Reach) Words() []string {
	return []string{string(FromMachine), string(FromConsumers), string(FromProviders), string(FromMesh), string(FromAnywhere)}
}

// From is a Reach, or else a list of networks.
type From struct {
	Reach    Reach
	Networks []netip.Prefix
}

func (f From) String() string {
	networks := make([]string, len(f.Networks))
	for i, network := range f.Networks {
		networks[i] = network.String()
	}
	return string(f.Reach) + strings.Join(networks, ", ")
}

// MarshalText writes the form that UnmarshalText reads.
func (f From) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads a word, or networks with commas between them.
func (f *From) UnmarshalText(text []byte) error {
	*f = (From{})
	if !bytes.ContainsRune(text, '/') {
		return f.Reach.UnmarshalText(text)
	}
	for written := range bytes.SplitSeq(text, []byte(", ")) {
		var network Network
		if err := network.UnmarshalText(written); err != nil {
			return err
		}
		f.Networks = append(f.Networks, network.Prefix)
	}
	return nil
}

// Decode reads either form.
func (f *From) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	*f = (From{})
	if n.Kind != yamldoc.List {
		yamldoc.Decode(d, n, &f.Reach)
		return
	}
	var networks []Network
	yamldoc.Decode(d, n, &networks)
	if len(networks) == 0 {
		d.Faults.Addf(n.At, "the list is empty; to let nothing in from outside, write machine")
	}
	for _, network := range networks {
		if network.IsValid() {
			f.Networks = append(f.Networks, network.Prefix)
		}
	}
}

// Network is a CIDR, or one address.
type Network struct{ netip.Prefix }

// UnmarshalText refuses an address with a shorter mask, which may not mean the whole network.
func (n *Network) UnmarshalText(text []byte) error {
	written := string(text)
	if address, err := netip.ParseAddr(written); err == nil {
		written = fmt.Sprintf("%s/%d", written, address.BitLen())
	}
	prefix, err := netip.ParsePrefix(written)
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return fmt.Errorf("%q is not a network such as 10.0.0.0/8 or 2001:db8::/32", text)
	case prefix != prefix.Masked():
		return fmt.Errorf("%s has bits past its mask; write %s for the network, or %s for that one address", prefix, prefix.Masked(), prefix.Addr())
	}
	n.Prefix = prefix
	return nil
}
