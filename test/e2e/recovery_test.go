//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestPortsAndMountsCanChangeHands(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("tree/index.html=extracted")))
		p.only(h, "app")
		h.run("mkdir /srv/disk")
		declare := func(a, b int) {
			p.module("app", boxImages+fmt.Sprintf(`install:
  - {id: tree, type: extract, image: box, src: /tree, path: /opt/tree}
  - {id: page, type: file, path: /srv/www/index.html, content: written}
  - {id: needy, type: container, image: box, command: sleep 999, stop_timeout: 0, volumes: ["/srv/disk:/disk"]}
  - {id: a, type: container, image: box, command: httpd -f -h /www, stop_timeout: 0, ports: ["%d:80"], volumes: ["/opt/tree/index.html:/www/index.html"]}
  - {id: b, type: container, image: box, command: httpd -f -h /www, stop_timeout: 0, ports: ["%d:80"], volumes: ["/srv/www:/www"]}`, a, b))
		}
		const pages = "curl -s 127.0.0.1:8080; echo; curl -s 127.0.0.1:8081"
		declare(8080, 8081)
		p.apply().Exits(0)
		h.expect(pages, "extracted\nwritten")

		t.Log("if the first container to swap its port crashes, the revert brings both back")
		declare(8081, 8080)
		p.edit("modules/app/module.yaml", `id: a, type: container, image: box, command: httpd -f -h /www`, `id: a, type: container, image: box, command: "false"`)
		p.apply().Exits(1).Says("stopping app.b, whose port goes to app.a", "every node is back at its last release")
		h.expect(pages, "extracted\nwritten")

		declare(8081, 8080)
		p.apply().Exits(0)
		h.expect(pages, "written\nextracted")

		t.Log("a container isn't left with a file or folder that the node no longer has")
		h.run("echo edited > /opt/tree/index.html; rm -r /srv/www")
		p.outfit("status").Exits(0).Says("its mount /srv/www was deleted")
		p.apply().Exits(0)
		h.expect(pages, "written\nextracted")
		p.settled()

		t.Log("at boot, a missing disk stops its own container and no other")
		h.run("rmdir /srv/disk")
		h.reboot()
		h.await("curl -fs 127.0.0.1:8080 && curl -fs 127.0.0.1:8081")
		h.expect("test ! -e /srv/disk; $engine ps -q | wc -l", "2")
		p.outfit("status", "--check").Exits(4).Says("app.needy")
		h.run("mkdir /srv/disk")
		p.apply().Exits(0)
		p.settled()
	})
}

func TestAChangeThatBreaksTheEngineCanBeTakenBack(t *testing.T) {
	t.Parallel()
	h := boot(t, "docker")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.only(h, "app")
	p.module("app", boxImages+`install:
  - {id: config, type: file, path: /etc/docker/daemon.json, content: '{"debug": false}'}
  - {id: engine, type: service, name: docker, restart_on: [config]}
  - {id: main, type: container, image: box, command: sleep 999, stop_timeout: 0}`)
	p.apply().Exits(0)
	p.edit("modules/app/module.yaml", "false", "flase")
	p.apply().Exits(1).Says("service app.engine", "Release 2 is reverted")
	p.outfit("status", "--check").Exits(0)

	t.Log("and by hand, if it was left so")
	p.outfit("apply", "--yes", "--on-failure", "stop").Exits(1).Says("service app.engine")
	h.await("systemctl is-failed docker")
	p.edit("modules/app/module.yaml", "flase", "false")
	p.apply().Exits(1).Says("its engine is down", "the engine's service runs again")
	p.apply().Exits(0)
	p.settled()
}

func TestServicesThatWereThereBefore(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newProject(t)
	p.only(h, "app")

	t.Log("a restart that fell due before the service was first applied isn't lost")
	const invocation = "systemctl show -p InvocationID ssh"
	before := h.run(invocation)
	p.module("app", `retry_count: 0
install:
  - {id: config, type: file, path: /etc/ssh/sshd_config.d/x.conf, content: "# new"}
  - {id: validate, type: run, command: "false"}
  - {id: ssh, type: service, name: ssh, restart_on: [config]}`)
	p.outfit("apply", "--yes", "--on-failure", "stop").Exits(1)
	p.edit("modules/app/module.yaml", "false", "true")
	p.apply().Exits(0)
	if h.run(invocation) == before {
		t.Error("sshd never saw its new configuration")
	}

	t.Log("a unit starts at boot whoever wrote it, and after its [Install] changes")
	const sleeper = `[Service]\nExecStart=/bin/sleep 999\n`
	h.run(`printf '` + sleeper + `' > /run/systemd/system/own.service; systemctl daemon-reload; systemctl start own; rm /run/systemd/system/own.service`)
	p.module("app", `install:
  - {id: text, type: file, path: /etc/systemd/system/filed.service, content: "`+sleeper+`"}
  - {id: filed, type: service, name: filed}
  - {id: own, type: service, name: own, unit: "`+sleeper+`[Install]\nWantedBy=rescue.target\n"}`)
	p.apply().Exits(0)
	p.edit("modules/app/module.yaml", "rescue", "multi-user")
	p.apply().Exits(0)
	h.reboot()
	h.expect("systemctl is-active filed own", "active\nactive")

	t.Log("one whose original unit is gone is stopped when it goes")
	p.only(h, "")
	p.apply().Exits(0)
	h.expect("pgrep -c sleep || true; find /etc/systemd -name 'own.*' -o -name 'filed.*'", "0")
}
