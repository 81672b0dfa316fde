package host

import (
	"io"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestOnlyARouteToEverywhereThatLeadsSomewhereIsADefaultRoute(t *testing.T) {
	const (
		zeros  = "00000000000000000000000000000000"
		local4 = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\tWindow\tIRTT\neth0\t0000B10A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0\n"
		reject = zeros + " 00 " + zeros + " 00 " + zeros + " ffffffff 00000001 00000000 00200200       lo\n"
	)
	for name, c := range map[string]struct {
		routes4, routes6 string
		want             bool
	}{
		"only the local network": {local4, reject, false},
		"half of all addresses":  {local4 + "tun0\t00000000\t00000000\t0001\t0\t0\t0\t00000080\t0\t0\t0\n", "", false},
		"a black hole":           {local4 + "*\t00000000\t00000000\t0001\t0\t0\t0\t00000000\t0\t0\t0\n", "", false},
		"IPv4":                   {local4 + "eth0\t00000000\t0100B10A\t0003\t0\t0\t0\t00000000\t0\t0\t0\n", reject, true},
		"IPv6":                   {local4, reject + zeros + " 00 " + zeros + " 00 fe800000000000000000000000000001 00000400 00000001 00000000 00000003     eth0\n", true},
	} {
		proc := t.TempDir()
		imagetest.WriteFile(filepath.Join(proc, "net/route"), []byte(c.routes4))
		imagetest.WriteFile(filepath.Join(proc, "net/ipv6_route"), []byte(c.routes6))
		if got := hasDefaultRoute(proc); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAPortIsBoundOnlyWhileSomethingListens(t *testing.T) {
	tcp := imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	udp := imagetest.Must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0"))
	for protocol, listener := range map[string]struct {
		address net.Addr
		io.Closer
	}{resource.TCP: {tcp.Addr(), tcp}, resource.UDP: {udp.LocalAddr(), udp}} {
		socket := resource.Socket{Number: netip.MustParseAddrPort(listener.address.String()).Port(), Protocol: protocol}
		if !slices.Contains(BoundPorts(), socket) {
			t.Errorf("%s is not listed", socket)
		}
		imagetest.Check(listener.Close())
		if slices.Contains(BoundPorts(), socket) {
			t.Errorf("%s is still listed", socket)
		}
	}
}

func TestAStartIDLastsAsLongAsItsProcess(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	imagetest.Check(child.Start())
	first, second := StartID(child.Process.Pid), StartID(child.Process.Pid)
	if first == "" || first != second || first == StartID(1) {
		t.Errorf("got %q and %q", first, second)
	}
	imagetest.Check(child.Process.Kill())
	_ = child.Wait() // it was killed
	if got := StartID(child.Process.Pid); got != "" {
		t.Errorf("a process that has ended has %q", got)
	}
}

func TestTheMemoryIsInBytes(t *testing.T) {
	if got := Memory(); got < 256<<20 || got%1024 != 0 {
		t.Errorf("got %d", got)
	}
}
