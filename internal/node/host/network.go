package host

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
)

var (
	// The states are TCP's LISTEN, and that of a UDP socket with no peer.
	boundSocket = map[string]*regexp.Regexp{
		resource.TCP: regexp.MustCompile(`(?m)^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) \S+ 0A `),
		resource.UDP: regexp.MustCompile(`(?m)^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) \S+ 07 `),
	}
	sshdListens = regexp.MustCompile(`(?m)^listenaddress \S+:(\d+)`)
)

// HasProgram reports whether Run would find it.
func HasProgram(name string) bool {
	return slices.ContainsFunc(filepath.SplitList(searchPath()), func(folder string) bool {
		_, err := exec.LookPath(filepath.Join(folder, name))
		return err == nil
	})
}

// BoundPorts returns those that some process listens on.
func BoundPorts() (ports []resource.Socket) {
	for protocol, pattern := range boundSocket {
		for _, table := range []string{protocol, protocol + "6"} {
			sockets, _ := os.ReadFile("/proc/net/" + table) // only Linux has it
			for _, match := range pattern.FindAllSubmatch(sockets, -1) {
				if number, _ := strconv.ParseUint(string(match[1]), 16, 16); number > 0 {
					ports = append(ports, resource.Socket{Number: uint16(number), Protocol: protocol})
				}
			}
		}
	}
	return ports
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

// Reachable returns an address by which a bridged container gets to this machine: the given
// one if an interface has it, and else the one that the default route starts from.
func Reachable(preferred netip.Addr) netip.Addr {
	assigned, _ := net.InterfaceAddrs() // then the route decides
	if preferred.Is4() && !preferred.IsLoopback() && slices.ContainsFunc(assigned, func(a net.Addr) bool { return strings.HasPrefix(a.String(), preferred.String()+"/") }) {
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
