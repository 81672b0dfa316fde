//go:build e2e

package e2e

import (
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

const ownWriters = boxImages + `install:
  - {id: folder, type: directory, path: /srv/own}
  - {id: unit, type: service, name: own, unit: "[Service]\nExecStart=/bin/sh -c 'exec sleep 999 3<>/srv/own/service'"}
  - {id: server, type: container, image: box, network: none, stop_timeout: 0, volumes: ["data:/data", "/srv/own:/own"],
     command: "exec sleep 999 3<>/data/rows 4<>/own/rows"}
`

func TestAWriterOutsideTheNodesEngineIsSeen(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.module("db", ownWriters)
		p.only(h, "db")
		p.apply().Exits(0)
		t.Log("the node's own containers and services are no strangers")
		p.settled()

		h.run(`mkdir -p "/srv/p g" /srv/idle /srv/read /srv/mounted; touch /srv/read/rows; chown guest /srv/idle
			systemd-run --quiet --unit=theirs -p Type=exec -p "BindPaths='/srv/p g':/mnt" sh -c 'exec sleep 999 3<>/mnt/rows'
			systemd-run --quiet --unit=idle -p Type=exec -p User=guest -p WorkingDirectory=/srv/idle sleep 999
			systemd-run --quiet --unit=backup -p Type=exec -p WorkingDirectory=/srv/read sh -c 'exec sleep 999 3<rows'`)
		h.await(`test -e "/srv/p g/rows"`)
		if h.engine == "docker" {
			h.run(`mkdir -p /root/fs/bin; cp /bin/busybox /root/fs/bin
				run() { podman run -d --network none "$@" --rootfs /root/fs /bin/busybox sleep 999; }
				run -v /srv/mounted:/data; run -v /srv/read:/data:ro -v /:/host`)
		}
		p.edit("modules/db/module.yaml", `"data:/data"`, `"data:/data", "/srv/p g:/pg", "/srv/idle:/idle", "/srv/read:/read", "/srv/mounted:/mounted"`)
		refusal := p.apply().Exits(3).Says("in theirs.service", "/srv/p g/rows", "in idle.service")
		refusal.Lacks("/srv/read")
		refusal.Lacks("/srv/own")
		if h.engine == "docker" {
			refusal.Says("would write to /srv/mounted, while another engine's container")
			h.run("podman kill --all")
		}
		h.run("systemctl stop theirs idle")
		p.apply().Exits(0)
		p.outfit("status", "--check").Exits(0)

		h.run(`volume=$($engine volume inspect -f '{{.Mountpoint}}' outfit_db_data)
			systemd-run --quiet --unit=late sh -c "exec sleep 999 3<>$volume/rows 4>/root/started"`)
		h.await("test -e /root/started")
		p.outfit("status", "--check").Exits(4).Says("in late.service")
	})
}
