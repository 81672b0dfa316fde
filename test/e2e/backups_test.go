//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// heldRestic counts its calls, and waits before the one whose number a test has put in restic's cache.
const heldRestic = `#!/bin/sh
echo "$1" >>/cache/calls
while test -e "/cache/hold-$(grep -c . /cache/calls)"; do sleep 0.05; done
exec /usr/bin/restic.real "$@"
`

// resticImages has the tags plain, which is restic and ssh alone, and held.
var resticImages = sync.OnceValue(func() imagetest.Layout {
	layout := imagetest.Layout(imagetest.Must(os.MkdirTemp(os.Getenv("LAB_RUN"), "restic-")))
	program := imagetest.Must(exec.LookPath("restic"))
	layerOf := func(entries ...string) imagetest.Layer { return imagetest.Plain(imagetest.Tar(entries...)) }
	ssh := layerOf(append(imagetest.Program("usr/bin/ssh", "/usr/bin/ssh"), "etc/passwd=root:x:0:0::/root:/bin/false\n")...)
	config := v1.ImageConfig{Env: []string{"PATH=/bin:/usr/bin"}}
	layout.Tag("plain", layout.Image(runtime.GOARCH, config, ssh, layerOf(imagetest.Program("usr/bin/restic", program)...)))
	layout.Tag("held", layout.Image(runtime.GOARCH, config, busybox(), layerOf(append(imagetest.Program("usr/bin/restic.real", program), "usr/bin/restic="+heldRestic)...)))
	return layout
})

// backUpTo adds `backups` to outfit.yaml, with a schedule that never comes.
func (p *project) backUpTo(keys string) {
	p.edit("outfit.yaml", "nodes:", fmt.Sprintf("backups: {image: \"oci:%s:plain\", schedule: \"0 0 29 2 *\", %s}\nnodes:", resticImages(), keys))
}

type listedBackup struct {
	Snapshot, Module string
	Release          int
}

// backups returns the newest first.
func (p *project) backups(args ...string) []listedBackup {
	p.t.Helper()
	return clitest.Decode[struct{ Backups []listedBackup }](p.outfit(append([]string{"backup", "list", "--json"}, args...)...).Exits(0)).Backups
}

// startS3 returns the URL of a SeaweedFS that takes one key.
func startS3(t *testing.T) string {
	const port = "18333"
	folder := t.TempDir()
	config := filepath.Join(folder, "s3.json")
	imagetest.WriteFile(config, []byte(`{"identities": [{"name": "lab", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "lab-id", "secretKey": "lab-secret"}]}]}`))
	server := exec.CommandContext(t.Context(), "weed", "server", "-dir="+folder, "-ip="+controllerAddress, "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3", "-s3.port="+port, "-s3.config="+config)
	imagetest.Check(server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it has been killed
	address := net.JoinHostPort(controllerAddress, port)
	clitest.Await(t, "the S3 server", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}

func TestADestroyedNodesDatabaseComesBackFromS3(t *testing.T) {
	t.Parallel()
	bucket := "s3:" + startS3(t) + "/shop"
	db, app := boot(t, "docker"), boot(t, "podman")
	p := newProject(t)
	p.module("writer", ledgerWriter+"backup: false\n")
	p.write("advisories/bitnami.json", string(imagetest.Advisory("SAMPLE-0003", "Bitnami", "postgresql", "1.0.0", "high")))
	p.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\n%ssettings: {postgres: {shared_buffers: 16MB}}\nnodes:\n  db: {ssh: %s, modules: [postgres]}\n  app: {ssh: %s, modules: [writer]}\n",
		p.inLab("oci:"+string(catalogueImages().layout), "postgres/server=postgres", "writer/client=postgres"), db.name, app.name))
	p.write("advisories/restic.json", string(imagetest.Advisory("SAMPLE-0005", "Go", "github.com/restic/chunker", "99.0.0", "critical")))
	p.backUpTo(fmt.Sprintf("to: %q", bucket))
	p.apply().Exits(2).Says("outfit secret set outfit/backup-key-id")
	p.setSecret("outfit/backup-key-id", "lab-id")
	p.setSecret("outfit/backup-secret-key", "mistyped")
	p.apply().Exits(0).Says("only malware blocks it", "SAMPLE-0005")
	p.outfit("backup", "run").Exits(1).Says("signature")
	p.setSecret("outfit/backup-secret-key", "lab-secret")
	p.apply().Exits(0)
	const committed = "$engine exec outfit_writer_loop cat /log/committed"
	app.await("test $(" + committed + " | wc -l) -ge 10")
	p.outfit("status", "--check").Exits(4).Says("the backup of postgres has failed on db", "it has no backup")

	before := strings.Fields(app.run(committed))
	p.outfit("backup", "run").Exits(0).Says("db/postgres: backed up")
	p.outfit("backup", "verify", "db/postgres").Exits(0).Says("restores, and passes its checks")
	p.outfit("report", "-o", "-").Exits(0).Says("backed up at", "it has no backup")
	db.expect("$engine ps -a --format '{{.Names}}'; $engine volume ls -q; ls /run/outfit-restic", "outfit_postgres_db\noutfit_postgres_data")
	p.outfit("secret", "rotate", "outfit/backup-password.db").Exits(3)

	t.Log("restic alone reads it")
	alone := exec.CommandContext(t.Context(), "restic", "--no-cache", "--repo", bucket+"/db", "dump", "--tag", "module=postgres", "--path", "/dump", "latest", "/dump")
	alone.Env = append(os.Environ(), "AWS_ACCESS_KEY_ID=lab-id", "AWS_SECRET_ACCESS_KEY=lab-secret",
		"RESTIC_PASSWORD="+strings.TrimSpace(p.outfit("secret", "get", "outfit/backup-password.db").Exits(0).Stdout))
	clitest.Run(t, alone).Exits(0).Says(before[len(before)-1])

	t.Log("the node is destroyed and replaced")
	good := p.backups()[0].Snapshot
	db.run("$engine rm -f outfit_postgres_db; $engine volume rm outfit_postgres_data")
	fresh := boot(t, "podman")
	p.edit("outfit.yaml", "ssh: "+db.name+",", "ssh: "+fresh.name+",")
	p.outfit("node", "forget", "db", "--yes").Exits(0)
	p.apply().Exits(0)

	t.Log("a backup of the empty database doesn't pass for the one to restore")
	p.outfit("backup", "run", "db").Exits(0)
	p.outfit("restore", "db/postgres", "--yes").Exits(3).Says("began afresh", good)
	p.outfit("restore", "db/postgres", "--from", good).Exits(2).Says("replace volume postgres/data", "pass --yes")
	p.outfit("restore", "db/postgres", "--from", good, "--yes").Exits(0).Says("ran postgres.logins", "stays in the volume outfit_postgres_data.before-")
	const rows = `$engine exec outfit_postgres_db psql -U postgres -d app_writer -Atc 'select id from rows'`
	restored := fresh.run(rows)
	for _, id := range before {
		if !strings.Contains(restored, id) {
			t.Errorf("the row %s was committed before the backup, and is lost", id)
		}
	}
	fresh.await(fmt.Sprintf("test $(%s | wc -l) -gt %d", rows, len(strings.Fields(restored))))
	p.settled()
	p.outfit("backup", "run").Exits(0)
	p.outfit("restore", "db/postgres").Exits(2).Says("restore the backup " + p.backups()[0].Snapshot)
}

// pairWriter keeps two files in step, in a volume and in a folder. Its check fails for data that holds the file ill.
const pairWriter = boxImages + `
settings: {motto: first}
listens: [{port: 8080, from: anywhere}]
install:
  - {id: folder, type: directory, path: "/srv/${module:name} [1]", owner: "1234", mode: "2750"}
  - {id: motto, type: file, path: "/srv/${module:name} [1]/conf/motto", content: "${setting:motto}"}
  - {id: notes, type: file, path: "/srv/${module:name}.notes", content: "", seed: true}
  - id: loop
    type: container
    image: box
    init: true
    stop_timeout: 0s
    ports: ["8080"]
    volumes: ["data:/data", "/srv/${module:name} [1]:/folder", "/srv/${module:name}.notes:/notes"]
    command: >-
      test ! -e /data/ill || exit 1; while test -e /data/slow; do sleep 0.1; done; echo up >/data/index.html; httpd -h /data -p 8080;
      while :; do echo x >>/data/left; echo x >>/folder/right; sleep 0.01; done
    ready: {http: "http://127.0.0.1:${port:8080}/"}
`

const inApp = "$engine exec outfit_app_loop "

func newPairProject(p *project, h *host, backups string) *project {
	p.box(v1.ImageConfig{})
	p.module("app", pairWriter)
	p.only(h, "app")
	p.backUpTo(backups)
	return p
}

func TestFilesAreCopiedAtOneMomentAndComeBackWhole(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		h.run("mkdir '/srv/app [1]'; mount -t tmpfs tmpfs '/srv/app [1]'") // a disk of its own
		p := newPairProject(newProject(t), h, "to: /srv/backups, keep: {last: 2}, verify: \"0 0 29 2 *\"")
		p.apply().Exits(0)
		p.outfit("status", "--check").Exits(0).Says("its first backup is still to come")
		h.run(inApp + `sh -c 'echo kept >/data/order; echo noted >/notes; busybox chown 77:88 /data/order; busybox ln -s /etc /folder/link'`)
		p.outfit("backup", "run", "one/app").Exits(0)
		p.outfit("logs", "one", "outfit.backup-app").Exits(0).Says("app was paused for")
		first := p.backups()[0].Snapshot
		p.outfit("backup", "verify").Exits(0).Says(first)

		t.Log("both files are of one moment")
		alone := fmt.Sprintf("$engine run --rm --network none -v /srv/backups/one:/r -e RESTIC_PASSWORD=%s $($engine images --format '{{.Repository}}:{{.Tag}}' | grep restic) restic --no-cache -r /r ",
			strings.TrimSpace(p.outfit("secret", "get", "outfit/backup-password.one").Exits(0).Stdout))
		h.run(`l=$(` + alone + `dump latest /data/volumes/data/left | wc -l); r=$(` + alone + `dump latest '/data/folders/srv/app [1]/right' | wc -l)
			test $l -gt 0 -a $((l - r)) -ge 0 -a $((l - r)) -le 1`)
		h.expect(alone+"ls latest | grep motto | wc -l; "+alone+"list snapshots -q | wc -l", "0\n1")

		t.Log("a restore brings the data back, and leaves today's managed files")
		p.edit("modules/app/module.yaml", "motto: first", "motto: second")
		p.apply().Exits(0)
		h.run(inApp + `sh -c 'echo changed >/data/order; touch /data/later /folder/later; echo changed >/notes'`)
		p.outfit("restore", "one/app", "--yes").Exits(0).Says("replace file /srv/app.notes", "/srv/app [1]/.outfit-before-")
		const state = inApp + `sh -c 'cat /data/order /notes /folder/conf/motto; echo; busybox stat -c "%u:%g %a" /data/order /folder; busybox readlink /folder/link; echo /*/later'`
		const restored = "kept\nnoted\nsecond\n77:88 644\n1234:0 2750\n/etc\n/*/later"
		h.expect(state, restored)
		h.expect("cat /srv/app.notes.before-*/app.notes; ls '/srv/app [1]'/.outfit-before-*/later | wc -l", "changed\n1")
		p.settled()

		t.Log("data that fails the module's check is neither verified nor kept")
		h.run(inApp + "touch /data/ill")
		p.outfit("backup", "run").Exits(0)
		h.run(inApp + "busybox rm /data/ill")
		p.outfit("backup", "verify").Exits(1).Says("doesn't become ready on that data")
		p.outfit("status", "--check").Exits(4).Says("the verification of the backup of app has failed on one")
		p.outfit("restore", "one/app", "--yes").Exits(1).Says("app has its earlier data again")
		h.expect(state, restored)
		h.expect("$engine volume ls -q | wc -l; "+noTimerLeft, "2")

		t.Log("old backups expire, and what was kept aside can be removed")
		p.outfit("backup", "run").Exits(0)
		if kept := p.backups(); len(kept) != 3 {
			t.Errorf("one that a restore has just chosen has expired: %+v", kept)
		}
		h.run("touch -d '2 days ago' /var/lib/outfit/restic/chosen-*")
		p.outfit("backup", "run").Exits(0)
		if kept := p.backups(); len(kept) != 2 || kept[1].Snapshot == first {
			t.Errorf("after %s there are %+v", first, kept)
		}
		p.outfit("backup", "verify").Exits(0)
		p.outfit("volume", "remove", "one", h.run("$engine volume ls -q | grep before"), "--yes").Exits(0)
		p.settled()
	})
}

func TestBackupsGoToAnotherNodeOrOverSFTPAndOutliveTheirNode(t *testing.T) {
	t.Parallel()
	a, b, vault := boot(t, "docker"), boot(t, "podman"), boot(t, "none")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.module("app", pairWriter+"own_secrets: {key: /etc/key}\n")
	sftp := fmt.Sprintf(`{to: "sftp:guest@%s:backups", host_key: %q, own_credentials: true}`, vault.address, vault.run("cat /etc/ssh/ssh_host_ed25519_key.pub"))
	nodeA := fmt.Sprintf("a: {ssh: %s, modules: [app]}", a.name)
	p.nodes(nodeA, fmt.Sprintf("b: {ssh: %s, modules: [app], backups: %s}", b.name, sftp), fmt.Sprintf("vault: {ssh: %s}", vault.name))
	p.backUpTo(`to: "node:vault"`)
	p.setSecret("outfit/backup-ssh-key.b", string(imagetest.Must(os.ReadFile(filepath.Join(os.Getenv("LAB_RUN"), "id")))))
	p.apply().Exits(0)
	p.settled()
	a.run(inApp + "sh -c 'echo of a >/data/order'")
	p.outfit("backup", "run").Exits(0).Says("a/app: backed up", "b/app: backed up")
	p.outfit("backup", "verify", "b").Exits(0)
	vault.expect("ls -d /var/lib/outfit-backups/*/config /home/guest/backups/*/config", "/home/guest/backups/b/config\n/var/lib/outfit-backups/a/config")

	t.Log("a server that is down fails at once")
	vault.run("systemctl stop outfit-repositories")
	p.outfit("backup", "run", "a").Exits(1).Says("node:vault/a can't be reached")

	t.Log("another node restores the data of one that is forgotten")
	p.edit("outfit.yaml", nodeA, "")
	p.edit("outfit.yaml", "modules: [app], backups: "+sftp, "modules: [app]")
	p.outfit("node", "forget", "a", "--yes").Exits(0)
	p.outfit("secret", "get", "outfit/backup-of.a.app.key").Exits(0).Says(a.run("cat /etc/key"))
	p.apply().Exits(0)
	p.outfit("status", "b").Says("its first backup is still to come").Lacks("backed up at")
	p.outfit("backup", "list", "a").Exits(2).Says("--via")
	lost := p.backups("a", "--via", "b")
	p.outfit("restore", "b/app", "--from", "a/app:"+lost[0].Snapshot, "--yes").Exits(0)
	b.expect(inApp+"cat /data/order", "of a")
	a.try("systemctl start outfit-job-outfit.backup-app || journalctl -u outfit-job-outfit.backup-app").Says("doesn't know this node's key")
}

const migratedApp = `
requires: [database]
settings: {version: "1"}
images: {client: postgres}
install:
  - id: migrate
    type: run
    image: client
    once: true
    env: &login
      PGHOST: "${bound:database:at}"
      PGPORT: "${bound:database:port}"
      PGUSER: "${bound:database:as}"
      PGDATABASE: "${bound:database:as}"
      PGPASSWORD: "${secret:database}"
    command: [psql, -c, "create table v${setting:version} ()"]
  - {id: web, type: container, image: client, entrypoint: [sleep, "999${setting:version}"], init: true}
`

func TestARollbackWithTheDataReturnsToBeforeAMigration(t *testing.T) {
	t.Parallel()
	h := boot(t, "docker")
	p := newProject(t)
	p.module("app", migratedApp)
	p.write("advisories/bitnami.json", string(imagetest.Advisory("SAMPLE-0003", "Bitnami", "postgresql", "1.0.0", "high")))
	p.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\n%ssettings: {postgres: {shared_buffers: 16MB}}\nnodes:\n  one: {ssh: %s, modules: [postgres, app]}\n",
		p.inLab("oci:"+string(catalogueImages().layout), "postgres/server=postgres", "app/client=postgres"), h.name))
	p.apply().Exits(0)
	const tables = `$engine exec outfit_postgres_db psql -U postgres -d one_app -Atc "select tablename from pg_tables where schemaname = 'public' order by 1" | xargs`

	t.Log("a backup that fails stops the release, also the one that brings backups")
	h.run("touch /srv/backups")
	p.backUpTo("to: /srv/backups")
	p.edit("modules/app/module.yaml", `version: "1"`, `version: "2"`)
	p.apply().Exits(1).Says("backing one/postgres up before a `once` step", "--skip-backup", "no resource was changed")
	h.expect("rm /srv/backups; "+tables, "v1")
	p.apply().Exits(0).Says("back one/postgres up first")
	p.edit("modules/app/module.yaml", `version: "2"`, `version: "3"`)
	p.apply().Exits(0)
	h.expect(tables, "v1 v2 v3")
	p.outfit("backup", "list").Exits(0).Says("from before release 2", "from before release 3")

	p.outfit("rollback", "--with-data").Exits(2).Says("it loses all that was written", "pass --yes")
	p.outfit("rollback", "--with-data", "--yes").Exits(0)
	h.expect(tables+"; pgrep -fc '^sleep 9992$'", "v1 v2\n1")

	t.Log("the migration runs again with the next apply")
	p.apply().Exits(0).Says("ran app.migrate")
	h.expect(tables, "v1 v2 v3")

	t.Log("another consumer's data is never rewound")
	p.edit("outfit.yaml", "[postgres, app]", "[postgres, app, {name: other, module: app}]")
	p.outfit("apply", "--yes", "--skip-backup").Exits(0).Lacks("backed")
	p.outfit("rollback", "--with-data", "--yes").Exits(3).Says("no backup was made before")
	p.edit("outfit.yaml", "16MB}", `16MB}, app: {version: "4"}`)
	p.apply().Exits(0)
	p.outfit("rollback", "--with-data", "--yes").Exits(3).Says("would also rewind the data of one/other")
	h.expect(tables, "v1 v2 v3 v4")
}
