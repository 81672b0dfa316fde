package host

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// The kernel's states of a TCP socket that listens, and of a UDP socket with no peer.
const (
	tcpListen      = 0x0A
	udpUnconnected = 0x07
)

var sshdListens = regexp.MustCompile(`(?m)^listenaddress \S+:(\d+)`)

// BoundPorts returns the ports that some process listens on.
func BoundPorts() []resource.Socket {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	// A table is missing if the kernel lacks its protocol.
	tcp4, _ := proc.NetTCP()  //nolint:staticcheck // netlink is faster, but this is read once for a plan
	tcp6, _ := proc.NetTCP6() //nolint:staticcheck // as above
	udp4, _ := proc.NetUDP()
	udp6, _ := proc.NetUDP6()
	return slices.Concat(
		portsInState(procfs.NetIPSocket(slices.Concat(tcp4, tcp6)), tcpListen, resource.TCP),
		portsInState(procfs.NetIPSocket(slices.Concat(udp4, udp6)), udpUnconnected, resource.UDP),
	)
}

func portsInState(sockets procfs.NetIPSocket, state uint64, protocol string) []resource.Socket {
	var ports []resource.Socket
	for _, socket := range sockets {
		if socket.St == state && socket.LocalPort > 0 {
			number := uint16(socket.LocalPort) //nolint:gosec // it is a port
			ports = append(ports, resource.Socket{Number: number, Protocol: protocol})
		}
	}
	return ports
}

// Interface returns the state of a network interface.
func Interface(name string) (machine.Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return machine.Interface{}, err
	}
	at := slices.IndexFunc(links, func(link net.Interface) bool { return link.Name == name })
	if at < 0 {
		return machine.Interface{}, nil
	}
	addresses, err := links[at].Addrs()
	return machine.Interface{
		Exists:  true,
		Up:      links[at].Flags&net.FlagUp != 0,
		HasIPv4: slices.ContainsFunc(addresses, isIPv4),
	}, err
}

func isIPv4(address net.Addr) bool {
	network, isIP := address.(*net.IPNet)
	return isIP && network.IP.To4() != nil
}

// SSHServer returns this machine's end of the SSH connection that the agent came by, if there is one.
func SSHServer() netip.AddrPort {
	ends := strings.Fields(os.Getenv("SSH_CONNECTION"))
	if len(ends) != 4 {
		return netip.AddrPort{}
	}
	port, _ := strconv.ParseUint(ends[3], 10, 16) // 0 is none
	return netip.AddrPortFrom(resource.ParseIP(ends[2]), uint16(port))
}

// SSHPorts returns that connection's port, and all that sshd is set up to listen on.
func SSHPorts(ctx context.Context) []uint16 {
	var settings bytes.Buffer
	_ = Host{}.Run(ctx, Command{Args: []string{"sshd", "-T"}}, &settings) // the server may be another
	ports := []uint16{SSHServer().Port()}
	for _, match := range sshdListens.FindAllStringSubmatch(settings.String(), -1) {
		port, _ := strconv.ParseUint(match[1], 10, 16) // 0 is none
		ports = append(ports, uint16(port))
	}
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port uint16) bool { return port == 0 })
}

// HasAddress reports whether an interface has an address.
func HasAddress(address netip.Addr) bool {
	assigned, _ := net.InterfaceAddrs() // then it has none
	return slices.ContainsFunc(assigned, func(a net.Addr) bool { return strings.HasPrefix(a.String(), address.String()+"/") })
}

// Reachable returns an address by which a bridged container gets to this machine: the given
// one if an interface has it, and else the one that the default route starts from.
func Reachable(preferred netip.Addr) netip.Addr {
	if preferred.Is4() && !preferred.IsLoopback() && HasAddress(preferred) {
		return preferred
	}
	// Connecting a UDP socket only looks up the route. It sends nothing.
	route, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort("198.51.100.1:9")))
	if err != nil {
		return preferred
	}
	defer route.Close()
	source, err := netip.ParseAddrPort(route.LocalAddr().String())
	if err != nil {
		return preferred
	}
	return source.Addr()
}
