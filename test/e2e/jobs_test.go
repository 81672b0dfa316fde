//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
)

const jobsModule = boxImages + `own_secrets: {token: /etc/token}
install:
  - {id: log, type: directory, path: /srv/log}
  - {id: web, type: container, image: box, volumes: ["/srv/log:/log"], stop_timeout: 0s, command: [sleep, "999"]}
  - {id: tick, type: job, schedule: "* * * * *", once: true, command: [sh, -c, 'echo "100% $USER" > /srv/log/ticks']}
  - {id: yearly, type: job, schedule: "@yearly", timezone: Europe/Berlin, container: web, command: echo ran >> /log/yearly}
  - {id: slow, type: job, schedule: "0 0 29 2 *", timeout: 3s, container: web, command: "test ! -e /log/slow || { setsid sleep 777 & sleep 777; }"}
  - id: digest
    type: job
    schedule: "0 0 29 2 *"
    image: box
    env: {TOKEN: "${secret:token}"}
    volumes: ["/srv/log:/log"]
    command: echo "token $TOKEN"; cat /edition >> /log/runs; while test -e /log/hold; do sleep 0.1; done
`

func TestJobsRunOnTimersAndAreReported(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		j := jobsLab{T: t, h: h, p: newProject(t)}
		j.install()
		j.deployDuringARun()
		j.timeOutAndKill()
		j.missARun()
		j.revertAndRemove()
	})
}

type jobsLab struct {
	*testing.T
	h *host
	p *project
}

func (j jobsLab) edition(text string) {
	j.p.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("edition="+text+"\n", "bin/setsid->busybox")))
}

func (j jobsLab) install() {
	j.edition("first")
	j.p.only(j.h, "app")
	j.p.module("app", jobsModule)
	j.p.apply().Exits(1).Says("the node lacks the time zone Europe/Berlin, from the package tzdata")
	const zone = "/usr/share/zoneinfo/Europe/Berlin"
	imagetest.WriteFile(filepath.Join(labtest.Root(j.T, j.h.number), zone), imagetest.Must(os.ReadFile(zone)))
	j.p.apply().Exits(0)
	j.p.outfit("job", "list").Exits(0).Says("@yearly Europe/Berlin", "-12-31T23:00:00Z", "-02-29T00:00:00Z")
}

func (j jobsLab) deployDuringARun() {
	j.h.run("touch /srv/log/hold; systemctl start --no-block outfit-job-app.digest")
	j.h.await("test -s /srv/log/runs")
	j.p.outfit("job", "run", "one", "app.digest").Exits(1).Says("running already")
	j.edition("second")
	j.p.outfit("lock", "--update").Exits(0)
	j.p.apply().Exits(0).Says("updated job app.digest").Lacks("stays until")
	j.p.outfit("status", "--check", "--json").Exits(0).Says(`"state": "running"`).Lacks("unmanaged")
	j.h.run("rm /srv/log/hold")
	j.h.await("test $(systemctl is-active outfit-job-app.digest) = inactive")
	j.p.outfit("job", "run", "one", "app.digest").Exits(0).Says("passed in")
	j.h.expect("echo $(cat /srv/log/runs)", "first second")
	j.p.outfit("logs", "one", "app.digest").Exits(0).Says("app.digest | token ")
	j.h.run(`journalctl --output=cat > /tmp/all; grep -q '^token .' /tmp/all; test "$(grep -cFf /etc/token /tmp/all)" = 0`)
}

func (j jobsLab) timeOutAndKill() {
	const noneLeft = "! pgrep -fx 'sleep 777'"
	j.h.run("touch /srv/log/slow /srv/log/hold")
	j.p.outfit("job", "run", "one", "app.slow").Exits(1).Says("its timeout of 3s has passed")
	j.h.await(noneLeft)
	j.h.run(`systemctl start --no-block outfit-job-app.slow outfit-job-app.digest
		until pgrep -fx 'sleep 777'; do sleep 0.05; done; systemctl kill --kill-who=main --signal=KILL outfit-job-app.slow
		until [ "$(grep -c . /srv/log/runs)" = 3 ]; do sleep 0.05; done; systemctl kill --kill-who=main --signal=KILL outfit-job-app.digest`)
	j.h.await("systemctl is-failed outfit-job-app.digest; systemctl is-failed outfit-job-app.slow; " + noneLeft)
	j.h.expect(j.h.engine+" ps --all --format '{{.Names}}'", "outfit_app_web")
	j.p.outfit("status", "--check").Exits(4).Says("the job app.slow has failed on one", "the job app.digest has failed on one", "cut off")
	j.h.run("rm /srv/log/slow /srv/log/hold; systemctl start outfit-job-app.slow outfit-job-app.digest")
}

// missARun makes the yearly job's last turn seem to have passed while the node was down.
func (j jobsLab) missARun() {
	j.h.await("grep -qx '100% root' /srv/log/ticks")
	j.h.run(`systemctl stop outfit-job-app.tick.timer; until [ $(systemctl is-active outfit-job-app.tick) = inactive ]; do sleep 0.05; done
		test ! -e /srv/log/yearly
		date -u -d '2 years ago' '+"%FT%TZ"' > /var/lib/outfit/jobs/app.yearly/since
		touch -d '2 years ago' /var/lib/systemd/timers/stamp-outfit-job-app.yearly.timer`)
	j.p.outfit("status", "--check").Exits(4).Says("the job app.yearly is overdue on one", "job app.tick: its timer is not running")
	j.h.reboot()
	j.h.await("test -s /srv/log/yearly; test $(systemctl is-active outfit-job-app.yearly) = inactive")
	j.p.settled()
	j.h.expect("cat /srv/log/yearly", "ran")
}

func (j jobsLab) revertAndRemove() {
	const timers = "cd /etc/systemd/system/timers.target.wants; echo outfit-job-app.[dl]*; systemctl is-active outfit-job-app.[dl]*"
	j.p.edit("modules/app/module.yaml", "id: digest", "id: letter")
	j.p.edit("modules/app/module.yaml", "sleep 0.1; done\n", "sleep 0.1; done\n  - {id: ill, type: run, command: 'false'}\nretry_count: 0\n")
	j.p.apply().Exits(1).Says("created job app.letter")
	j.h.expect(timers, "outfit-job-app.digest.timer\nactive")

	j.p.module("app", boxImages+"install: [{id: log, type: directory, path: /srv/log}]")
	j.p.apply().Exits(0)
	j.h.expect("find /etc/systemd /var/lib/systemd /var/lib/outfit -name '*job*'; systemctl list-units --all --no-legend 'outfit-job*'", "")
	j.p.outfit("rollback", "--yes").Exits(0)
	j.h.expect(timers, "outfit-job-app.digest.timer\nactive")

	j.Log("an image that was pruned from the engine is loaded again")
	j.h.run(j.h.engine + " rm --force outfit_app_web; " + j.h.engine + " image prune --all --force")
	j.p.outfit("job", "run", "one", "app.digest").Exits(0)
}

func TestAOnceJobIsHandedOnWhenItsNodeLeaves(t *testing.T) {
	t.Parallel()
	const timer = "systemctl is-active outfit-job-app.digest.timer || true"
	a := boot(t, "none")
	b := boot(t, "none")
	p := newProject(t)
	p.module("app", `install: [{id: digest, type: job, schedule: "0 0 29 2 *", once: true, command: [touch, /srv/ran]}]`)
	nodeA := "a: {ssh: " + a.name + ", modules: [app]}"
	nodeB := "b: {ssh: " + b.name + ", modules: [app]}"
	p.nodes(nodeB)
	p.apply().Exits(0)
	p.nodes(nodeA, nodeB)
	p.apply().Exits(0).Says("(left to b/app)")
	p.settled()
	a.expect(timer, "inactive")
	p.outfit("job", "run", "a", "app.digest").Exits(2).Says("left to b/app")

	t.Log("a new schedule owes no run")
	b.run("touch -d '1 year ago' /var/lib/systemd/timers/stamp-outfit-job-app.digest.timer; systemctl stop outfit-job-app.digest.timer")
	p.edit("modules/app/module.yaml", "0 0 29 2 *", "@yearly")
	p.apply().Exits(0)
	b.expect("systemctl show --value -p LastTriggerUSecMonotonic outfit-job-app.digest.timer; ls /srv", "0")

	p.nodes(nodeA)
	p.outfit("status", "a", "--check").Exits(4).Says("it leaves the job app.digest to b, which has left the project")
	p.nodes(nodeA, "b: {ssh: "+b.name+"}")
	p.apply().Exits(0)
	p.settled()
	a.expect(timer, "active")
	b.expect(timer, "inactive")

	t.Log("the copy that has the job keeps it through a rollback")
	p.outfit("rollback", "--yes").Exits(0)
	p.outfit("job", "list").Exits(0).Says("left to a/app").Lacks("left to b/app")
	b.expect(timer, "inactive")
}
