//go:build e2e

package e2e

import (
	"strings"
	"sync"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/labtest"
)

const guardedServers = boxImages + `
listens:
  - {port: 80, from: machine}
  - {port: 81, from: mesh}
  - {port: 82, from: machine}
  - {port: 83, from: machine}
install:
  - {id: local, type: container, image: box, stop_timeout: 0, command: [httpd, -f, -p, "80"], ports: ["80"]}
  - {id: meshed, type: container, image: box, stop_timeout: 0, command: [httpd, -f, -p, "81"], ports: ["81"]}
  - {id: direct, type: container, image: box, stop_timeout: 0, command: [httpd, -f, -p, "82"], network: host}
  - {id: unit, type: service, name: guarded, unit: "[Service]\nExecStart=/bin/busybox httpd -f -p 83 -h /srv"}
`

const publicServer = boxImages + `
listens: [{port: 84, from: anywhere}]
install: [{id: idle, type: container, image: box, stop_timeout: 0, command: [httpd, -f, -p, "84"], ports: ["84"]}]
`

func TestTheFilterFailsClosed(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.module("servers", guardedServers)
		p.module("visitor", publicServer)
		p.only(h, "servers, visitor")
		config := h.run("cat /etc/nftables.conf")
		p.apply().Exits(0)
		closed := func(ports ...int) {
			t.Helper()
			var tries sync.WaitGroup // each may wait for its timeout
			for _, port := range ports {
				tries.Go(func() { refused(t, h, port) })
			}
			tries.Wait()
		}
		reachedFromWithin := func() {
			t.Helper()
			for _, address := range []string{"127.0.0.1", "localhost", h.name, "one.internal"} {
				h.run(dial(address + ":80"))
			}
			h.run(inVisitor(dial("one.internal:80")))
			h.run(`$engine exec outfit_servers_meshed sh -c "busybox ` + dial(h.address+":80") + `"`)
		}
		reachedFromWithin()
		if h.engine == "docker" {
			h.run(dial("[" + h.address6() + "]:80"))
		}

		t.Log("a reload of the machine's own rules, by hand too, leaves the table")
		h.run("nft -f /etc/nftables.conf")
		closed(80, 81, 82, 83)

		t.Log("it takes the engine's rules, so no container is replaced until they are back")
		remedy := map[string]string{"docker": "systemctl restart docker", "podman": "podman network reload --all"}[h.engine]
		p.outfit("status", "--check").Exits(4).Says("firewall rules are gone", remedy)
		p.apply().Exits(1).Says("firewall rules are gone", remedy)
		const identify = "$engine inspect --format '{{.Id}} {{.State.StartedAt}} {{.State.Status}}' outfit_visitor_idle"
		before := h.run(identify)
		p.edit("modules/visitor/module.yaml", "httpd, -f,", "httpd, -v, -f,")
		p.apply().Exits(1).Says("firewall rules are gone", remedy)
		h.expect(identify, before)
		h.run(remedy)
		p.apply().Exits(0).Says("updated container visitor.idle")
		if !answers(t, h.address, 84) {
			t.Error("the port 84 doesn't answer")
		}
		p.outfit("status", "--check").Exits(0)
		if h.engine == "docker" {
			t.Log("nor after the release itself has flushed them")
			before = h.run(identify)
			p.module("visitor", strings.Replace(publicServer, "install: [", "install: [{id: flush, type: run, command: nft -f /etc/nftables.conf}, ", 1))
			p.apply().Exits(1).Says("firewall rules are gone").Lacks("not restored")
			h.expect(identify, before)
			p.module("visitor", strings.Replace(publicServer, "httpd, -f,", "httpd, -v, -f,", 1))
		}

		t.Log("a flush opens nothing, and closes nothing that the machine itself uses")
		h.run("nft flush ruleset; ! nft delete table inet outfit_held")
		closed(80, 81, 82, 83)
		h.run(dial("127.0.0.1:82") + " && " + dial("127.0.0.1:83"))

		t.Log("a published port for the machine needs no rule at all")
		h.run("systemctl stop outfit-filter-held")
		p.outfit("status", "--check").Exits(4).Says("outfit-filter-held.service is not running")
		open(t, h, 83)
		closed(80)

		t.Log("after a boot without nft, only what needs no rule starts")
		h.run("mv /usr/sbin/nft /root; sync")
		labtest.RebootWithFailure(t, h.number, "outfit-filter.service")
		h.await(dial("127.0.0.1:84"))
		closed(80, 81, 82, 83)
		h.expect("$engine ps --format '{{.Names}}'; systemctl is-active guarded || true", "outfit_visitor_idle\ninactive")
		p.outfit("status", "--check").Exits(4).Says("is not loaded")

		t.Log("an apply brings them back")
		h.run("mv /root/nft /usr/sbin")
		p.apply().Exits(0)
		reachedFromWithin()
		h.run(dial("127.0.0.1:81") + " && " + dial("127.0.0.1:82") + " && " + dial("127.0.0.1:83"))

		t.Log("a port can be opened, and only a container on the machine's own addresses is replaced for that")
		p.edit("outfit.yaml", "modules:", "exposure: {servers: {80: anywhere, 81: anywhere, 82: anywhere, 83: anywhere}}, modules:")
		opened := p.apply().Exits(0).Says("updated container servers.local")
		for _, untouched := range []string{"container servers.meshed", "container servers.direct", "service servers.unit"} {
			opened.Lacks(untouched)
		}
		h.expect("cat /etc/nftables.conf; ip -o address show dev lo | grep 169.254 || true", config)
		h.run("rm -r /run/outfit-filter; $engine restart outfit_servers_meshed; systemctl restart guarded")
		for _, port := range []int{80, 81} {
			if !answers(t, h.address, port) {
				t.Errorf("the port %d doesn't answer", port)
			}
		}
	})
}

func TestDockerWithoutRulesOfItsOwnIsNotRefused(t *testing.T) {
	t.Parallel()
	h, p := boot(t, "docker"), newProject(t)
	p.box(v1.ImageConfig{})
	p.module("visitor", publicServer)
	p.only(h, "visitor")
	h.run(`mkdir -p /etc/docker; cd /etc/docker; test -s daemon.json || echo '{"debug": false}' >daemon.json`)
	h.run(`sed -i '0,/{/s//{"iptables": false,/' /etc/docker/daemon.json; systemctl restart docker; nft flush ruleset`)
	p.apply().Exits(0)
	open(t, h, 84)
	p.outfit("status", "--check").Exits(0)
}

func TestAContainerThatWasMadeWithNoGuardWaitsForTheFilterToo(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.module("visitor", publicServer)
		p.only(h, "visitor")
		p.apply().Exits(0)
		// As 0.1.0 made it, with its hosts file for its only mount.
		h.run(`name=outfit_visitor_idle
			labels=$($engine inspect --format '{{range $k, $v := .Config.Labels}}{{$k}}={{$v}}{{println}}{{end}}' $name | grep = | grep -v 'ports=')
			image=$($engine inspect --format '{{.Config.Image}}' $name)
			echo "$labels" >/root/labels; $engine rm -f $name; rm /var/lib/outfit/guards/$name
			$engine run -d --name $name --label-file /root/labels --restart unless-stopped --stop-timeout 0 --network outfit_visitor \
				-p 84:84 -v /var/lib/outfit/hosts/$name:/etc/hosts:z $image httpd -f -p 84`)
		const identify = "$engine inspect --format '{{.Id}} {{.State.StartedAt}}' outfit_visitor_idle"
		before := h.run(identify)
		p.edit("modules/visitor/module.yaml", "anywhere", "mesh")
		p.apply().Exits(0).Lacks("container visitor.idle")
		p.settled()
		h.expect(identify, before)
		h.run("$engine restart outfit_visitor_idle; $engine exec outfit_visitor_idle grep one.internal /etc/hosts")

		h.run("mv /usr/sbin/nft /root; sync")
		labtest.RebootWithFailure(t, h.number, "outfit-filter.service")
		h.expect("$engine ps -q", "")
		refused(t, h, 84)

		h.run("mv /root/nft /usr/sbin")
		p.apply().Exits(0)
		h.run(dial("127.0.0.1:84"))
		refused(t, h, 84)
	})
}
