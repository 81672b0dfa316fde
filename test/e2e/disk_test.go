//go:build e2e

package e2e

import (
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestOnAFullDiskStatusSaysSoAndRollbackAndRemovalWork(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		// Outfit, the engine, the units and a module's files share one small disk.
		h.run(`systemctl stop $engine.socket $engine.service; mount -t tmpfs -o size=400m tmpfs /mnt
			for folder in /var/lib/outfit /var/lib/docker /var/lib/containers /var/tmp /etc/systemd/system /srv; do
				mkdir -p $folder /mnt$folder; [ $folder = /var/lib/docker ] || cp -a $folder/. /mnt$folder; mount --bind /mnt$folder $folder
			done
			systemctl start $engine.socket`)
		const fill = "cat /dev/zero >>/mnt/hog 2>/dev/null || true"
		p := newProject(t)
		p.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("version=one")))
		p.module("app", boxImages+`install:
  - {id: conf, type: file, path: /srv/conf, content: one}
  - {id: idle, `+idler+`}`)
		p.only(h, "app")
		p.apply().Exits(0)
		p.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("version=two")))
		p.edit("modules/app/module.yaml", "content: one", "content: two")
		p.outfit("lock", "--update").Exits(0)
		p.apply().Exits(0)

		t.Log("status says so, even if a new agent has to be sent")
		h.run("mv /var/lib/outfit/agent/* /mnt; " + fill)
		p.outfit("status", "--check").Exits(4).Says("one: unhealthy", "is full")

		t.Log("a rollback loads the old image")
		h.run("rm /mnt/hog")
		p.apply().Exits(0)
		h.run(fill)
		p.outfit("rollback", "--yes").Exits(0)
		h.expect("cat /srv/conf; $engine exec outfit_app_idle cat /version", "oneone")

		t.Log("a module can be removed, and what was written into its file is saved")
		h.run("echo rows >/srv/conf; " + fill)
		p.only(h, "")
		p.apply().Exits(0)
		h.expect("$engine ps -aq; ls /srv; cat /var/lib/outfit/saved/1/srv/conf", "rows")
	})
}

func TestARollbackWorksWhenTheEnginesOwnDiskIsFull(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		folder := map[string]string{"docker": "/var/lib/docker", "podman": "/var/lib/containers"}[h.engine]
		h.run("systemctl stop $engine.socket $engine.service; mount -t tmpfs -o size=400m tmpfs " + folder + "; systemctl start $engine.socket")
		fill := "cat /dev/zero >>" + folder + "/hog 2>/dev/null || true"
		p := newProject(t)
		p.module("app", boxImages+"install: [{id: idle, "+idler+"}]")
		p.only(h, "app")
		for _, version := range []string{"one", "two"} {
			p.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("version="+version)))
			p.outfit("lock", "--update").Exits(0)
			p.apply().Exits(0)
		}
		h.run(fill)
		p.outfit("rollback", "--yes").Exits(0)
		h.expect("$engine exec outfit_app_idle cat /version", "one")

		t.Log("the last container takes the reserve with it")
		h.run(fill)
		p.only(h, "")
		p.apply().Exits(0)
		h.expect("$engine ps -aq; find /var/lib -maxdepth 2 -name outfit-reserve", "")
	})
}
