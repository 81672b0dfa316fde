//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
)

const (
	resticCache = "/var/lib/outfit/restic/cache/"
	backupUnit  = "outfit-job-outfit.backup-app"
	appIsUp     = "test $($engine inspect --format '{{.State.Status}}' outfit_app_loop) = running"
)

// holdCall has restic wait before a call, counted from now.
func (h *host) holdCall(number int) {
	h.run(fmt.Sprintf("cd %s; rm -f calls hold-*; touch hold-%d", resticCache, number))
}

func (h *host) awaitCall(number int) {
	h.t.Helper()
	h.await(fmt.Sprintf("test $(grep -c . %scalls) = %d", resticCache, number))
}

func TestAKilledBackupOrRestoreHarmsNeitherTheDataNorAnEarlierBackup(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newPairProject(newQuickProject(t), h, "to: /srv/backups")
		p.edit("outfit.yaml", ":plain", ":held")
		p.apply().Exits(0)
		h.run(inApp + "sh -c 'echo kept >/data/order'")
		p.outfit("backup", "run").Exits(0)
		good := p.backups()[0].Snapshot

		// The calls list the snapshots, copy twice, tag, and forget the first copy.
		for call := 1; call <= 4; call++ {
			t.Log("a kill at the call", call)
			h.holdCall(call)
			h.run("systemctl start --no-block " + backupUnit)
			h.awaitCall(call)
			h.expect(appIsUp+" && echo up || echo paused", map[bool]string{true: "paused", false: "up"}[call == 3])
			h.run("systemctl kill --signal=KILL " + backupUnit)
			h.await(appIsUp + "; systemctl is-failed " + backupUnit + "; test $($engine ps -aq | wc -l) = 1")
		}
		h.holdCall(0)
		p.outfit("status", "--check").Exits(4).Says("the backup of app has failed on one", "cut off", "its last backup has failed")
		if listed := p.backups(); len(listed) != 1 || listed[0].Snapshot != good {
			t.Errorf("the backups are %+v, and were %s", listed, good)
		}

		t.Log("the pause has its limit, also if the backup hangs")
		p.edit("modules/app/module.yaml", "install:", "backup: {max_pause: 2s}\ninstall:")
		p.apply().Exits(0)
		h.holdCall(3)
		p.outfit("backup", "run").Exits(1).Says("takes longer than max_pause, 2s")
		h.holdCall(3)
		h.run("systemctl start --no-block " + backupUnit + "; until ! " + appIsUp + "; do sleep 0.02; done; systemctl kill --kill-who=main --signal=STOP " + backupUnit)
		h.await(appIsUp)
		h.run("systemctl kill --kill-who=main --signal=CONT " + backupUnit)
		h.await("systemctl is-failed " + backupUnit)
		p.edit("modules/app/module.yaml", "max_pause: 2s", "max_pause: 1m")
		p.apply().Exits(0)

		t.Log("the lock of a killed restic is cleared")
		h.holdCall(0)
		h.run(inApp + "sh -c 'busybox head -c 200000000 /dev/urandom >/data/large'")
		h.run("systemctl start --no-block " + backupUnit + "; until ls /srv/backups/one/locks | grep -x '[0-9a-f]*'; do sleep 0.02; done; pkill -KILL -x restic.real")
		h.await("systemctl is-failed " + backupUnit)
		h.run(inApp + "sh -c 'busybox rm /data/large; touch /data/slow'")
		p.outfit("backup", "run").Exits(0)
		h.expect("ls /srv/backups/one/locks; ls /srv/backups/one/snapshots | wc -l", "2")

		h.run(inApp + "sh -c 'busybox rm /data/slow; echo today >/data/order'")
		killRestore(p, h)
	})
}

// killRestore restores a backup on which the module never becomes ready.
func killRestore(p *project, h *host) {
	killWhen := func(moment func()) {
		ended := make(chan clitest.Result)
		go func() {
			ended <- clitest.Run(p.t, exec.CommandContext(p.t.Context(), p.program, "-C", p.folder, "restore", "one/app", "--yes"))
		}()
		moment()
		h.run("read -r holder _ < /var/lib/outfit/lock; kill -KILL $holder")
		(<-ended).Exits(1)
	}
	p.t.Log("a kill while the backup is read stops nothing")
	started := h.run(containersScript)
	h.holdCall(3)
	killWhen(func() { h.awaitCall(3) })
	h.holdCall(0)
	h.expect(inApp+"cat /data/order", "today")

	p.t.Log("a kill after the exchange is taken back by the node")
	killWhen(func() { h.await(inApp + "test -e /data/slow") })
	h.await(noTimerLeft)
	h.expect(inApp+"cat /data/order", "today")
	if h.run(containersScript) == started {
		p.t.Error("the module was never stopped")
	}
	h.expect("$engine volume ls -q; ls -A /srv | grep -E 'scratch|before' | wc -l", "outfit_app_data\n0")
	p.outfit("backup", "run").Exits(0)
	p.settled()
}

const dumpedApp = boxImages + `
install:
  - {id: loop, type: container, image: box, stop_timeout: 0s, command: [sleep, "999"], volumes: ["data:/data"], ready: {command: "true"}}
backup:
  dump: {container: loop, command: "cat /data/rows; test ! -e /data/ill || { echo no luck >&2; exit 7; }; while test -e /data/slow; do sleep 0.1; done"}
  restore: {container: loop, command: "cat >/data/rows"}
`

func TestEachFaultOfADumpOrARepositoryHasAClearError(t *testing.T) {
	t.Parallel()
	h := boot(t, "docker")
	h.run("mkdir /srv/backups; mount -t tmpfs -o size=200m tmpfs /srv/backups")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.module("app", dumpedApp)
	p.only(h, "app")
	p.backUpTo("to: /srv/backups")
	p.apply().Exits(0)
	inside := func(script string) { h.run(inApp + "sh -c '" + script + "'") }
	fails := func(says ...string) { p.outfit("backup", "run").Exits(1).Says(says...) }
	p.outfit("backup", "verify").Exits(1).Says("there is no repository")
	inside("touch /data/rows")
	fails("the dump is empty")
	inside("echo kept >/data/rows")
	p.outfit("backup", "run").Exits(0)
	inside("echo half >/data/rows; touch /data/ill")
	fails("the dump failed: exit status 7", "no luck")

	t.Log("half a dump is no backup, though restic takes a killed agent for the end of its input")
	inside("busybox mv /data/ill /data/slow")
	h.run("systemctl start --no-block " + backupUnit + "; until pgrep -f 'sleep 0.1$' && pgrep -f 'restic backup'; do sleep 0.05; done; systemctl kill --signal=KILL " + backupUnit)
	h.await("systemctl is-failed " + backupUnit)

	t.Log("a full disk is given its room back")
	inside("busybox rm /data/slow; busybox head -c 250000000 /dev/urandom >/data/rows")
	fails("there is no room left")
	h.run("test $(du -sm /srv/backups | cut -f1) -lt 5")
	p.outfit("restore", "one/app", "--yes").Exits(0)
	h.expect(inApp+"cat /data/rows", "kept")

	t.Log("a repository that has gone isn't made anew")
	h.run("mv /srv/backups/one /srv/backups/away")
	fails("has gone, with its backups")
	h.run("$engine run --rm --network none -v /srv/backups/one:/r -e RESTIC_PASSWORD=other $($engine images --format '{{.Repository}}:{{.Tag}}' | grep restic) restic -r /r init")
	fails("has another password")
	h.run("rm -r /srv/backups/one; mv /srv/backups/away /srv/backups/one")

	t.Log("a damaged one replaces no data")
	inside("echo today >/data/rows")
	h.run("for pack in /srv/backups/one/data/*/*; do printf damage | dd of=$pack bs=1 seek=20 conv=notrunc status=none; done")
	p.outfit("backup", "verify").Exits(1).Says("is damaged")
	p.outfit("restore", "one/app", "--yes").Exits(1).Says("is damaged", "wasn't stopped")
	h.expect(inApp+"cat /data/rows", "today")
}
