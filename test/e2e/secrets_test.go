//go:build e2e

package e2e

import (
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

func TestASecretUnderRunSurvivesARebootAndItsReadersFollowARotation(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		h.run("mkdir -p /mnt/ram && echo 'tmpfs /mnt/ram tmpfs defaults 0 0' >> /etc/fstab && mount /mnt/ram")
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.only(h, "app")
		p.module("app", boxImages+`own_secrets: {password: {path: /run/app/password}}
install:
  - {id: conf, type: file, path: /mnt/ram/app/conf, content: settings}
  - id: web
    type: container
    image: box
    stop_timeout: 0s
    command: [sh, -c, "cat /in/password /conf > /tmp/read && echo using $(cat /in/password) && exec sleep 999"]
    volumes: ["/run/app:/in:ro", "/mnt/ram/app/conf:/conf:ro"]
  - id: worker
    type: service
    name: worker.service
    unit: |
      [Service]
      ExecStart=/bin/sh -c 'cp /run/app/password /run/worker.read && exec sleep 999'
`)
		const bothHaveIt = `test "$($engine exec $($engine ps -q) cat /tmp/read)" = "$(cat /run/app/password)settings" && cmp /run/app/password /run/worker.read`
		p.apply().Exits(0)
		h.await(bothHaveIt)
		old := h.run("cat /run/app/password")

		p.outfit("secret", "rotate", "app/password").Exits(0)
		p.outfit("status", "--check").Exits(4).Says("outfit apply")
		p.apply().Exits(0).Says("restart container app.web", "restart service app.worker")
		h.await(bothHaveIt)
		password := h.run("cat /run/app/password")
		if password == old {
			t.Fatal("the secret is the old one")
		}
		logs := p.outfit("logs", "one", "app").Exits(0).Says("using [secret]")
		logs.Lacks(old)
		logs.Lacks(password)

		// A node that 0.1.0 applied has no such unit. It gets one with nothing restarted.
		h.run("rm /etc/systemd/system/sysinit.target.wants/outfit-restore.service")
		p.outfit("status", "--check").Exits(4).Says("a reboot would lose it")
		p.apply().Exits(0).Says("Nothing to do.")

		h.run("sync")
		h.reboot()
		h.await(bothHaveIt)
		h.expect("cat /run/app/password", password)
		h.expect("grep -rl "+password+" /var/lib/outfit /etc || true", "")
		p.settled()

		p.only(h, "")
		p.apply().Exits(0)
		h.expect("find /etc/systemd/system /var/lib/outfit /run/app -name '*restore*' -o -name password 2>/dev/null || true", "")
	})
}
