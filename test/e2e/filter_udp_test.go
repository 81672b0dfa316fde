//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// udpServers run the host's Python, since its BusyBox has no UDP server.
const udpServers = boxImages + `
listens:
  - {port: 5301, protocol: udp, from: machine}
  - {port: 5302, protocol: udp, from: machine}
  - {port: 5303, protocol: udp, from: anywhere}
install:
  - {id: bridged, SERVER "5301"], ports: ["5301/udp"]}
  - {id: direct, SERVER "5302"], network: host}
  - {id: public, SERVER "5303"], network: host}
`

const udpServer = `type: container, image: box, stop_timeout: 0, volumes: ["/usr:/usr:ro", "/lib:/lib:ro", "/lib64:/lib64:ro", "/srv:/srv:ro"], ` +
	`command: [/usr/bin/python3, /srv/udp.py,`

// udpProgram echoes on a port, or with an address too, fails unless that echoes.
const udpProgram = `import socket, sys
s = socket.socket(type=socket.SOCK_DGRAM)
if len(sys.argv) == 3:
    s.settimeout(2)
    s.sendto(b"ping", (sys.argv[2], int(sys.argv[1])))
    sys.exit(s.recv(9) != b"ping")
s.bind(("", int(sys.argv[1])))
while True:
    s.sendto(*s.recvfrom(9))
`

func echoes(address string, port int) string {
	return fmt.Sprintf("/usr/bin/python3 /srv/udp.py %d %s", port, address)
}

func TestAUDPPortForTheMachineAnswersOnlyItAndItsContainers(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		peer, p := boot(t, "none"), newProject(t)
		p.box(v1.ImageConfig{})
		p.module("servers", strings.ReplaceAll(udpServers, "SERVER", udpServer))
		p.module("visitor", boxImages+"install: [{id: idle, "+udpServer+` "5304"]}]`)
		p.only(h, "servers, visitor")
		for _, machine := range []*host{h, peer} {
			machine.run("cat >/srv/udp.py <<'END'\n" + udpProgram + "END")
		}
		p.apply().Exits(0)
		for _, port := range []int{5301, 5302} {
			h.await(echoes("127.0.0.1", port))
			h.run(echoes(h.address, port))
			h.await("$engine exec outfit_visitor_idle " + echoes("one.internal", port))
		}
		closed := func(ports ...int) {
			t.Helper()
			peer.await(echoes(h.address, 5303))
			for _, port := range ports {
				peer.try(echoes(h.address, port)).Exits(1).Says("timed out")
			}
		}
		closed(5301, 5302)
		h.run("nft delete table inet outfit")
		closed(5302)

		t.Log("the published one needs no rule")
		h.run("systemctl stop outfit-filter-held")
		peer.run(echoes(h.address, 5302))
		closed(5301)
	})
}
