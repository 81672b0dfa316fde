//go:build e2e

package e2e

import (
	"os/exec"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestARestartTakesServicesTooAndOutlastsItsAgent(t *testing.T) {
	t.Parallel()
	h := boot(t, "docker")
	p := newQuickProject(t)
	p.box(v1.ImageConfig{})
	p.only(h, "app")
	p.module("app", boxImages+`install:
  - {id: boxed, type: container, image: box, command: [sh, -c, "trap 'echo stopping; sleep 1; exit' TERM; echo up; sleep 999 & wait"]}
  - {id: bare, type: service, name: talk, unit: "[Service]\nExecStart=/bin/sh -c 'echo up; exec sleep 999'\n"}`)
	p.apply().Exits(0)
	p.outfit("restart", "one", "app").Exits(0).
		Says("restarting app.boxed interrupts it", "restarting app.bare interrupts it", "Restarted container app.boxed", "Restarted service app.bare")
	p.outfit("logs", "app.boxed", "--since", "1h").Exits(0).Says("one/app.boxed | stopping\none/app.boxed | up\n").Lacks("bare")
	h.expect("journalctl --output=cat --unit=talk | grep -cx up", "2")
	h.run("test ! -e /etc/systemd/system/outfit-revert.service")

	t.Log("the agent is killed while the container stops")
	restart := exec.CommandContext(t.Context(), p.program, "-C", p.folder, "restart", "one", "app.boxed")
	imagetest.Check(restart.Start())
	h.run(`until [ "$(docker logs outfit_app_boxed | grep -c stopping)" = 2 ]; do sleep 0.05; done; kill -KILL "$(cut -d' ' -f1 /var/lib/outfit/lock)"`)
	if restart.Wait() == nil {
		t.Error("the restart succeeded")
	}
	h.await("test ! -e /etc/systemd/system/outfit-revert.service")
	h.expect("docker logs outfit_app_boxed | grep -cx up", "3")
	p.settled()
}
