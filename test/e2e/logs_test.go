//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestLogsFollowContainersAndServicesAndHideSecrets(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.only(h, "app")
		p.module("app", boxImages+`own_secrets: {key: {path: /srv/app/key}}
install:
  - {id: script, type: file, path: /srv/app/talk, content: "echo early; echo key $(cat /srv/app/key) >&2; until [ -e /srv/app/go ]; do sleep 0.1; done; echo late; exec sleep 999"}
  - {id: boxed, type: container, image: box, command: [sh, /srv/app/talk], volumes: ["/srv/app:/srv/app"], stop_timeout: 0, restart_on: [own-secret-key]}
  - {id: bare, type: service, name: talk, unit: "[Service]\nExecStart=/bin/sh /srv/app/talk\n", restart_on: [own-secret-key]}`)
		p.apply().Exits(0)
		p.outfit("logs", "one", "app").Exits(0).Says("boxed | early", "bare | early", "boxed | key [secret]", "bare | key [secret]").Lacks("late")

		followed := imagetest.Must(os.Create(filepath.Join(t.TempDir(), "followed")))
		defer followed.Close()
		follower := exec.CommandContext(t.Context(), p.program, "-C", p.folder, "logs", "one", "app", "-f")
		follower.Stdout = followed
		imagetest.Check(follower.Start())
		await := func(lines int, text string) {
			clitest.Await(t, "lines with "+text, func() bool { return strings.Count(string(imagetest.Must(os.ReadFile(followed.Name()))), text) == lines })
		}
		await(2, "| early")
		h.run("touch /srv/app/go")
		await(2, "| late")

		t.Log("following holds no lock, and hides a secret that is new since it began")
		p.outfit("secret", "rotate", "one/app/key").Exits(0)
		p.apply().Exits(0)
		await(4, "| key [secret]")
		imagetest.Check(follower.Process.Signal(os.Interrupt))
		imagetest.Check(follower.Wait())
		h.await("! pgrep journalctl && ! pgrep -f '/var/lib/outfit/[a]gent/'")
	})
}
