//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

func TestAMigrationRunsOnOneNodeAndIsNeverRepeatedUnasked(t *testing.T) {
	t.Parallel()
	one := boot(t, "docker")
	two := boot(t, "podman")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.nodes(fmt.Sprintf("one: {ssh: %s, modules: [app]}", one.name), fmt.Sprintf("two: {ssh: %s, modules: [app]}", two.name))
	p.module("app", boxImages+`settings: {edition: first}
install:
  - {id: log, type: directory, path: /srv/log}
  - id: web
    type: container
    image: box
    volumes: ["/srv/log:/log"]
    stop_timeout: 0s
    command: echo ${setting:edition} >> /log/starts; sleep 999
  - id: migrate
    type: run
    image: box
    once: true
    volumes: ["/srv/log:/log"]
    command: echo ${setting:edition} >> /log/runs; while test -e /log/slow; do sleep 1; done; test ! -e /log/ill
`)
	p.apply().Exits(0).Says("app.migrate: on one, for one/app and two/app")

	one.run("touch /srv/log/ill")
	p.edit("modules/app/module.yaml", "first", "second")
	p.apply().Exits(1).Says("exit status 1", "app.migrate failed on one", "two: not started")

	t.Log("the agent is killed while the migration runs")
	one.run("mv /srv/log/ill /srv/log/slow")
	result := p.applyInBackground(t.Context())
	one.await("test $(grep -c second /srv/log/runs) = 2")
	one.run("read -r holder _ < /var/lib/outfit/lock; kill -KILL $holder")
	result().Exits(1).Says("its outcome is unknown")
	one.await(noTimerLeft)
	p.apply().Exits(3).Says("the outcome of app.migrate is unknown")
	one.expect("cat /srv/log/starts", "first")
	two.expect("cat /srv/log/starts", "first")

	one.run("rm /srv/log/slow")
	p.outfit("apply", "--yes", "--unknown-once", "done").Exits(0)
	one.expect("echo $(cat /srv/log/runs /srv/log/starts)", "first second second first second")
	two.expect("echo $(ls /srv/log) $(cat /srv/log/starts)", "starts first second")
	p.settled()
}
