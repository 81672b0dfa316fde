//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// swapped answers with its version and its container on each kind of port. Of the version "two", only the first container ever listens.
const swapped = boxImages + `
listens:
  - {port: 80, from: machine}
  - {port: 81, from: anywhere}
install:
  - id: web
    type: container
    image: box
    update: start-first
    replicas: 1
    init: true
    env: {VERSION: one}
    command: >-
      test $VERSION = two -a ! -e /tmp/index.html && ! busybox mkdir /hold/first && sleep 999;
      echo $VERSION $HOSTNAME >/tmp/index.html; httpd -h /tmp -p 80; httpd -h /tmp -p 82; exec httpd -f -h /tmp -p 81
    volumes: ["/srv/hold:/hold"]
    ports: ["80", "81", "127.0.0.2:8082:82"]
    ready: {http: "http://127.0.0.1:${port:81}/"}
`

const swappedFile = "modules/app/module.yaml"

func newSwappedProject(p *project, h *host, replicas int) *project {
	p.box(v1.ImageConfig{})
	p.module("app", strings.Replace(swapped, "replicas: 1", fmt.Sprint("replicas: ", replicas), 1))
	p.module("visitor", boxImages+`install: [{id: idle, type: container, image: box, stop_timeout: 0, command: [sleep, "1000"]}]`)
	p.only(h, "app, visitor")
	h.run("mkdir /srv/hold")
	p.apply().Exits(0)
	return p
}

// answerers asks on each way to the app for some times, and checks that each way leads to a count of containers of one version.
func answerers(h, outsider *host, version string, count int) {
	h.t.Helper()
	ask := func(from *host, prefix string, addresses ...string) {
		h.t.Helper()
		for _, address := range addresses {
			script := fmt.Sprintf("for i in 1 2 3 4 5 6; do busybox timeout 9 busybox wget -qO- http://%s/ || echo lost; done", address)
			script = fmt.Sprintf("%s sh -c '%s' | sort -u | cut -d' ' -f1 | xargs", prefix, script)
			if got, want := from.run(script), strings.TrimSpace(strings.Repeat(version+" ", count)); got != want {
				h.t.Errorf("%s from %s %s: got %q, want %q", address, from.name, prefix, got, want)
			}
		}
	}
	ask(h, "", "127.0.0.1:80", h.address+":80", "127.0.0.1:81", h.address+":81", "127.0.0.2:8082")
	ask(h, "$engine exec outfit_visitor_idle", "one.internal:80", "one.internal:81")
	ask(outsider, "", h.address+":81")
	if h.engine == "docker" { // Podman passes no IPv6 on to a network without it
		ask(h, "", "[::1]:80", "["+h.address6()+"]:80")
		ask(outsider, "", "["+h.address6()+"]:81")
	}
}

// reached is a command that prints the answers from some addresses.
func reached(addresses ...string) string {
	return fmt.Sprintf("for a in %s; do curl -gsm 1 http://$a/ & done; wait", strings.Join(addresses, " "))
}

// sparesAreClosed tries the first container's spare ports, and the ports that aren't for outsiders.
func sparesAreClosed(h, outsider *host) {
	h.t.Helper()
	h.expect(reached("127.0.0.1:61000", "127.0.0.1:61001", h.address+":61001", "127.0.0.2:61002", "127.0.0.1:8082"), "")
	sparesAreClosedTo(outsider, h)
}

func sparesAreClosedTo(outsider, h *host) {
	h.t.Helper()
	outsider.expect(reached(h.address+":80", h.address+":61000", h.address+":61001", "["+h.address6()+"]:61001", h.address+":8082"), "")
}

const redirectLeftovers = "(nft list tables; find /etc) | grep -E '(outfit|filter|held).(redirect|spares)' || true"

func TestAPowerCutInASwapLeavesTheStandInServingUntilTheRevert(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		outsider := boot(t, "none")
		p := newSwappedProject(newQuickProject(t), h, 1)

		t.Log("the swap is held where only the stand-in listens")
		p.edit(swappedFile, "VERSION: one", "VERSION: two")
		ctx, kill := context.WithCancel(t.Context())
		defer kill()
		wait := p.applyInBackground(ctx)
		h.await("$engine exec outfit_app_web sh -c 'test $VERSION = two'")
		answerers(h, outsider, "two", 1)
		sparesAreClosed(h, outsider)
		h.expect("sort -u /sys/class/net/ofb-*/addr_assign_type", "3") // no bridge borrows a container's MAC address

		t.Log("the spare ports stay closed without the table")
		h.run("nft delete table inet outfit_redirect")
		sparesAreClosedTo(outsider, h)

		t.Log("a power cut leaves the stand-in serving; the timer is held back until that has been seen")
		h.run("rm /etc/systemd/system/multi-user.target.wants/outfit-revert.service; sync")
		h.reboot()
		outsider.run("ip neighbour flush all") // a host has a new MAC address after a boot
		kill()
		wait()
		h.await("curl -sm 1 127.0.0.1:81 | grep two && $engine exec outfit_visitor_idle true")
		answerers(h, outsider, "two", 1)

		t.Log("the timer swaps back, and leaves nothing behind")
		h.run("systemctl start outfit-revert")
		h.await(noTimerLeft)
		answerers(h, outsider, "one", 1)
		h.expect("$engine ps -a --format '{{.Names}}' | sort | xargs", "outfit_app_web outfit_visitor_idle")
		h.expect(redirectLeftovers, "")
	})
}

func TestReplicasShareConnectionsAndCoverForOneThatIsDown(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		outsider := boot(t, "none")
		p := newSwappedProject(newProject(t), h, 3)
		answerers(h, outsider, "one", 3)
		sparesAreClosed(h, outsider)
		p.outfit("status", "--check").Exits(0).Lacks("outfit_app_web.2")

		t.Log("they are back after a power cut")
		h.run("sync")
		h.reboot()
		outsider.run("ip neighbour flush all") // a host has a new MAC address after a boot
		h.await("for i in 1 2 3; do curl -sm 1 127.0.0.1:81; done | sort -u | wc -l | grep 3 && $engine exec outfit_visitor_idle true")
		answerers(h, outsider, "one", 3)

		t.Log("a reload of the machine's own rules leaves the table")
		h.run("nft -f /etc/nftables.conf; nft list table inet outfit_redirect")
		sparesAreClosedTo(outsider, h)

		t.Log("after a flush the first replica serves, no spare port opens, and an apply puts the table back")
		h.run("nft flush ruleset")
		h.run(map[string]string{"docker": "systemctl restart docker", "podman": "podman network reload --all"}[h.engine])
		h.await("curl -sm 1 127.0.0.1:81 && curl -sm 1 " + h.address + ":61001") // so the spare is there to be reached
		outsider.run("curl -s " + h.address + ":81 | grep one")
		sparesAreClosedTo(outsider, h)
		p.apply().Exits(0).Says("its connections aren't spread")

		t.Log("the others take the share of the first and of the last")
		h.run("$engine stop -t 0 outfit_app_web outfit_app_web.3")
		answerers(h, outsider, "one", 1)
		p.outfit("status", "--check").Exits(4).Says("replica 1: it is stopped")

		t.Log("fewer replicas, and a repair, restart no other")
		const identify = "$engine inspect --format '{{.State.StartedAt}}' outfit_app_web.2"
		before := h.run(identify)
		p.edit(swappedFile, "replicas: 3", "replicas: 2")
		p.apply().Exits(0)
		h.expect(identify, before)
		answerers(h, outsider, "one", 2)

		p.only(h, "visitor")
		p.apply().Exits(0)
		h.expect("$engine ps -a --format '{{.Names}}'", "outfit_visitor_idle")
		h.expect(redirectLeftovers, "")
	})
}
