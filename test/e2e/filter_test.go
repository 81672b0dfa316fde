//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

const servers = boxImages + `
listens:
  - {port: 80, from: machine}
  - {port: 81, from: mesh}
  - {port: 82, from: [10.177.0.1, 10.177.0.0/31, "fd77::1"]}
  - {port: 83, from: anywhere}
  - {port: 84, from: machine}
install:
  - {id: bridged, type: container, image: box, init: true, command: "httpd -p 84; httpd -p 85; httpd -f -p 80", ports: ["80", "8084:84"]}
  - {id: direct, type: container, image: box, init: true, network: host, hosts: {extra: 192.0.2.7}, command: "httpd -p 81; httpd -p 82; httpd -p 86; httpd -f -p 83"}
`

const visitor = boxImages + `
own_secrets: {token: {}}
install:
  - {id: idle, type: container, image: box, init: true, command: [sleep, "1000"], hosts: {extra: 192.0.2.8}, env: {TOKEN: "<${secret:token}>"}}
`

func open(t *testing.T, h *host, port int) {
	t.Helper()
	for _, address := range h.addresses() {
		if !answers(t, address, port) {
			t.Errorf("port %d of %s, on %s, doesn't answer", port, address, h.engine)
		}
	}
}

// dial succeeds if a web server answers, even with an error.
func dial(address string) string {
	return fmt.Sprintf("timeout 2 busybox wget -O- http://%s/ 2>&1 | grep -q 'server returned'", address)
}

func inVisitor(script string) string {
	return fmt.Sprintf("$engine exec outfit_visitor_idle sh -c %q", "busybox "+script)
}

func TestAListensFromIsAlwaysEnforced(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		peer, p := boot(t, "none"), newProject(t)
		p.box(v1.ImageConfig{})
		p.module("servers", servers)
		p.module("visitor", visitor)
		nodes := func(modules string) {
			p.nodes(fmt.Sprintf("one: {ssh: %s, modules: [%s]}", h.name, modules), fmt.Sprintf("peer: {ssh: %s}", peer.name))
		}
		nodes("servers, visitor")
		hosts := h.run("cat /etc/hosts")
		p.apply().Exits(0).Says("the secret token is in a container's env")
		p.settled()
		closed := func() {
			t.Helper()
			for _, port := range []int{80, 81, 8084} {
				refused(t, h, port)
			}
		}

		t.Log("with no firewall, each listen lets in just its own, and other ports are left alone")
		closed()
		for _, port := range []int{82, 83, 86} {
			open(t, h, port)
		}
		peer.run(dial(h.address + ":81"))
		peer.try(dial(h.address + ":82")).Exits(1)
		peer.try(dial(h.address + ":80")).Exits(1)
		h.run(dial("127.0.0.1:80") + " && " + dial("one.internal:8084"))

		t.Log("a bridged container reaches its machine's ports by name, but nobody routes straight to a container")
		h.run(inVisitor(dial("one.internal:80")) + " && " + inVisitor(dial("one.internal:81")))
		inner := h.run("$engine inspect --format '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' outfit_servers_bridged")
		h.run(dial(inner + ":85"))
		h.try(inVisitor(dial(inner + ":85"))).Exits(1)
		peer.run("ip route add " + inner + " via " + h.address)
		peer.try(dial(inner + ":80")).Exits(1)

		t.Log("containers keep the names that they had, and a secret reaches an env")
		h.expect(`$engine exec outfit_visitor_idle grep -c -e '192.0.2.8 extra' -e peer.internal /etc/hosts`, "2")
		h.run(`$engine exec outfit_visitor_idle sh -c 'busybox hostname -i && echo "$TOKEN" | grep -E "^<[A-Za-z0-9]{32}>$"'`)
		h.expect(`$engine exec outfit_servers_direct grep -c -e '192.0.2.7 extra' -e peer.internal -e '127.0.1.1 `+h.name+`' /etc/hosts`, "3")

		t.Log("a missing or changed table is drift, and nftables.service doesn't take it away")
		for damage, drift := range map[string]string{"delete table inet outfit": "is not loaded", "flush chain inet outfit inbound": "was changed"} {
			h.run("nft " + damage)
			refused(t, h, 81)
			refused(t, h, 80)
			p.outfit("status", "--check").Exits(4).Says(drift)
			p.apply().Exits(0).Says("repaired filter outfit.filter", "Applied 1 change")
		}
		for _, verb := range []string{"start", "reload", "restart", "stop"} {
			h.run("systemctl " + verb + " nftables; nft list chain inet outfit inbound | grep 'tcp dport 81 drop'")
		}
		h.run("systemctl enable nftables; sync")
		h.reboot()
		h.await(dial("127.0.0.1:80") + " && " + dial("127.0.0.1:81"))
		closed()
		h.expect("nft list table inet outfit_held | grep -c 'flags owner'", "1")
		p.settled()

		t.Log("a port that a module gives up stays filtered until the last wave")
		p.edit("outfit.yaml", "modules: [servers", "ports: {servers: {80: 8080}}, modules: [servers")
		progress := p.apply().Exits(0).Says("until it has given that up").Stderr
		if strings.LastIndex(progress, "updated filter") < strings.Index(progress, "updated container servers.bridged") {
			t.Errorf("the filter let go first:\n%s", progress)
		}
		p.settled()

		t.Log("without its modules the machine is as it was found")
		nodes("")
		p.apply().Exits(0)
		h.expect("cat /etc/hosts; ! nft list tables | grep outfit; find /etc/outfit /etc/systemd /var/lib/outfit/hosts -name '*outfit*' 2>/dev/null || true", hosts)
	})
}

func TestWhatOnlyTheNodeKnowsShapesItsPortsAndNames(t *testing.T) {
	t.Parallel()
	h, p := boot(t, "docker"), newProject(t)
	p.box(v1.ImageConfig{})
	p.module("web", boxImages+`listens: [{port: 80}]
install: [{id: server, type: container, image: box, init: true, command: [httpd, -f, -p, "80"], ports: ["80"]}]`)
	h.run(`printf 'Port 22\nPort 2222\n' >/etc/ssh/sshd_config.d/ports.conf; systemctl restart ssh; systemd-run --quiet busybox httpd -f -p 80`)
	h.await(dial("127.0.0.1:80"))
	// As behind a jump host, the name that ssh is given means nothing here.
	p.write("ssh_config", fmt.Sprintf("Host far\n HostName far.invalid\n HostKeyAlias %s\n UserKnownHostsFile %s/%s/known_hosts\n User admin\n ProxyCommand %s nc %[1]s 22\nHost *\nInclude %[5]s\n",
		h.address, strings.TrimSuffix(sshConfig, "/ssh_config"), h.name, busyboxPath, sshConfig))
	p.write("outfit.yaml", "outfit: 1\nname: lab\nssh_config: ssh_config\ngate: {advisories: [advisories]}\nnodes: {one: {ssh: far, modules: [overlay, firewall, web]}}\n")

	t.Log("a program that the node lacks stops the apply before any change")
	h.run("mv /usr/sbin/nft /usr/bin/wg /root")
	p.apply().Exits(1).Says("the node lacks nft, from the package nftables", "the node lacks wg, from the package wireguard-tools")
	h.run("! grep internal /etc/hosts; mv /root/nft /usr/sbin; mv /root/wg /usr/bin")

	t.Log("a port that something else holds is passed over, and all of sshd's stay open")
	p.apply().Exits(0)
	p.settled()
	p.outfit("why", "80").Exits(0).Says("is web's port 80, which has been moved")
	p.outfit("node", "list").Exits(0).Says(h.address)
	open(t, h, 2222)
	refused(t, h, 80)

	t.Log("an overlay that is taken down is brought up")
	h.run("ip link set outfit0 down")
	p.apply().Exits(0).Says("the interface outfit0 is down")
	p.settled()

	t.Log("the overlay and the firewall go without a trace")
	p.edit("outfit.yaml", "overlay, firewall, web", "")
	p.apply().Exits(0)
	open(t, h, 80)
	h.run("! ip link show outfit0; test ! -e /etc/wireguard/outfit0.conf")
}
