package host

import (
	"encoding/binary"
	"math/bits"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/outfit/outfit/internal/node/resource"
)

// widestRoute is in bits. A wider one is a default route, or a VPN's half of one.
const widestRoute = 8

var nameserver = regexp.MustCompile(`(?m)^nameserver\s+([\d.]+)\s*$`)

// Networks returns the IPv4 networks that the machine is on or has a route to, and its name servers.
// It leaves out what can't be read.
func Networks() []netip.Prefix {
	networks := routedNetworks(procfs.DefaultMountPoint)
	assigned, _ := net.InterfaceAddrs()
	for _, address := range assigned {
		if network, err := netip.ParsePrefix(address.String()); err == nil && network.Addr().Is4() {
			networks = append(networks, network.Masked())
		}
	}
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		text, _ := os.ReadFile(path)
		for _, match := range nameserver.FindAllStringSubmatch(string(text), -1) {
			if server, err := netip.ParsePrefix(match[1] + "/32"); err == nil {
				networks = append(networks, server)
			}
		}
	}
	// The client may be behind the default route, and a subnet around it would cut this very connection.
	if client := sshClient(); client.Is4() {
		networks = append(networks, netip.PrefixFrom(client, client.BitLen()))
	}
	return networks
}

func sshClient() netip.Addr {
	client, _, _ := strings.Cut(os.Getenv("SSH_CONNECTION"), " ")
	return resource.ParseIP(client)
}

func routedNetworks(procFolder string) []netip.Prefix {
	proc, err := procfs.NewFS(procFolder)
	if err != nil {
		return nil
	}
	routes, _ := proc.NetRoute()
	var networks []netip.Prefix
	for _, route := range routes {
		// The kernel prints the address's bytes as one number of the machine's.
		address := netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, route.Destination)))
		if length := bits.OnesCount32(route.Mask); length >= widestRoute {
			networks = append(networks, netip.PrefixFrom(address, length))
		}
	}
	return networks
}
