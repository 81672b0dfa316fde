//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const startPostgres = `#!/bin/sh
set -e
if [ ! -s "$PGDATA/PG_VERSION" ]; then
	chown postgres "$PGDATA"
	setpriv --reuid postgres --regid postgres --init-groups initdb --auth=trust --no-sync
fi
chown postgres /run/postgresql
exec setpriv --reuid postgres --regid postgres --init-groups "$@"
`

const postgresModule = `
settings: {max_connections: 100}
images: {server: %s}
install:
  - id: db
    type: container
    image: server
    command: [postgres, -c, "max_connections=${setting:max_connections}", -c, "cluster_name=${node:name}"]
    volumes: ["data:/var/lib/postgresql/data"]
    tmpfs: [/run/postgresql]
    ready: {command: pg_isready -h 127.0.0.1}
  - {id: schema, type: run, container: db, user: postgres, command: [psql, -c, "create table visits as select 42 as n"]}
`

// debian is a layer with one of the lab's root file systems.
func debian(path string) imagetest.Layer {
	root := imagetest.Must(os.ReadFile(path))
	diffID := imagetest.Must(digest.FromReader(imagetest.Must(gzip.NewReader(bytes.NewReader(root)))))
	return imagetest.Layer{MediaType: v1.MediaTypeImageLayerGzip, Content: root, DiffID: diffID}
}

// pushPostgres builds the image from Debian's packages, pushes it with skopeo, and returns
// its digest as the registry tells it.
func pushPostgres(t *testing.T, reference string, more ...imagetest.Layer) string {
	t.Helper()
	layout := imagetest.Layout(t.TempDir())
	layout.Tag("15", layout.Image(runtime.GOARCH, v1.ImageConfig{
		Entrypoint: []string{"/usr/local/bin/start"}, StopSignal: "SIGINT",
		Env: []string{"PATH=/usr/lib/postgresql/15/bin:/usr/sbin:/usr/bin", "PGDATA=/var/lib/postgresql/data"},
	}, append([]imagetest.Layer{
		debian(postgresRoot),
		imagetest.Gzip(imagetest.Tar("usr/local/bin/start=" + startPostgres)),
	}, more...)...))
	clitest.Execute(t, "skopeo", "copy", "--dest-tls-verify=false", "oci:"+string(layout)+":15", "docker://"+reference).Exits(0)
	return strings.TrimSpace(clitest.Execute(t, "skopeo", "inspect", "--tls-verify=false", "--format={{.Digest}}", "docker://"+reference).Exits(0).Stdout)
}

type mirrored struct {
	Images []struct {
		Name, Digest, Verdict string
		Packages              int
		Findings              []struct{ ID, Package, Fixed string }
	}
}

func query(sql string) string {
	return fmt.Sprintf("$engine exec --user postgres outfit_postgres_db psql -Atc %q", sql)
}

const containerIdentity = "$engine inspect --format '{{.Id}} {{.State.StartedAt}}' outfit_postgres_db"

func TestPostgreSQLGoesThroughTheGateOntoDockerAndPodman(t *testing.T) {
	t.Parallel()
	registry, stopRegistry := registrytest.StartDocker(t, "127.0.0.1")
	reference := registry + "/debian/postgres:15"
	pushed := pushPostgres(t, reference)
	hosts := []*host{boot(t, "docker"), boot(t, "podman")}
	p := newProject(t)
	p.module("postgres", fmt.Sprintf(postgresModule, reference))
	nodes := []string{
		fmt.Sprintf("on-docker: {ssh: %s, modules: [postgres]}", hosts[0].name),
		fmt.Sprintf("on-podman: {ssh: admin@%s, modules: [postgres], settings: {postgres: {max_connections: 50}}}", hosts[1].name),
	}
	p.nodes(nodes...)

	t.Log("an advisory that its packages fall under keeps it from fresh hosts")
	flaw := strings.Replace(string(imagetest.Advisory("SAMPLE-0001", "Debian:12", "postgresql-15", "15.99-0+deb12u1", "high")),
		`"summary"`, `"upstream": ["CVE-2099-0001"], "summary"`, 1)
	p.write("advisories/flaw.json", flaw)
	p.apply().Exits(3).Says("postgres/server is rejected", "CVE-2099-0001", "libpq5", "postgresql-15", "fixed in 15.99-0+deb12u1", "outfit waive postgres/server")
	for _, h := range hosts {
		h.expect("test ! -e /var/lib/outfit; $engine images -q; $engine ps -aq", "")
	}

	t.Log("without it, one apply from nothing pins, scans, admits and starts it")
	for _, leftover := range []string{"advisories/flaw.json", "outfit.lock", ".outfit"} {
		imagetest.Check(os.RemoveAll(filepath.Join(p.folder, leftover)))
	}
	p.apply().Exits(0).Says("accepted", "Applied 6 changes on 2 nodes, as release 1.")
	if lock := imagetest.Must(os.ReadFile(filepath.Join(p.folder, "outfit.lock"))); !bytes.Contains(lock, []byte(pushed)) {
		t.Errorf("the lock lacks the pushed digest %s:\n%s", pushed, lock)
	}
	hosts[0].expect(query("select n, current_setting('max_connections'), current_setting('cluster_name') from visits"), "42|100|on-docker")
	hosts[1].expect(query("select n, current_setting('max_connections'), current_setting('cluster_name') from visits"), "42|50|on-podman")
	found := clitest.Decode[mirrored](p.outfit("mirror", "--json").Exits(0)).Images[0]
	hosts[0].expect("$engine exec outfit_postgres_db dpkg-query -W | wc -l", fmt.Sprint(found.Packages))
	stored := clitest.Execute(t, "skopeo", "inspect", "--format={{.Digest}}", "oci:"+p.folder+"/.outfit/store:mirror/postgres/server:15")
	if got := strings.TrimSpace(stored.Exits(0).Stdout); got != pushed || found.Digest != pushed {
		t.Errorf("pushed %s, but the store has %s and mirror says %s", pushed, got, found.Digest)
	}

	t.Log("a second apply changes nothing")
	fingerprint := containerIdentity + "; find /var/lib/outfit -type f -printf '%p %s %T@\n' | sort"
	before := []string{hosts[0].run(fingerprint), hosts[1].run(fingerprint)}
	p.settled()
	for i, h := range hosts {
		h.expect(fingerprint, before[i])
	}

	t.Log("a moved tag is followed only when asked, and then only the new layer travels")
	pushPostgres(t, reference, imagetest.Gzip(imagetest.Tar("etc/patched=yes")))
	p.outfit("plan", "--check").Exits(0)
	p.outfit("lock", "--update").Exits(0)
	p.apply().Exits(0).Says("on-docker: sending 3 of 5 blobs", "on-podman: sending 3 of 5 blobs").Lacks("ran postgres.schema")
	for _, h := range hosts {
		h.expect("$engine exec outfit_postgres_db cat /etc/patched; echo; "+query("select n from visits")+"; $engine images -q | wc -l", "yes\n42\n1")
	}

	t.Log("a new advisory is loud, stops no repair even with upstream gone, and keeps it from a new node")
	stopRegistry()
	p.write("advisories/flaw.json", flaw)
	hosts[1].run("$engine rm -f outfit_postgres_db; $engine rmi -a")
	p.outfit("status", "--check").Exits(4).Says("on-docker: ok", "it is missing", "CVE-2099-0001")
	p.apply().Exits(0).Says("warning: image postgres/server is rejected", "repaired container postgres.db")
	hosts[1].expect(query("select n from visits"), "42")
	fresh := boot(t, "podman")
	p.nodes(append(nodes, fmt.Sprintf("fresh: {ssh: %s, modules: [postgres]}", fresh.name))...)
	p.apply().Exits(3).Says("CVE-2099-0001")
	fresh.run("test ! -e /var/lib/outfit")

	t.Log("it comes back after a power cut, with no controller")
	for _, h := range hosts {
		h.reboot()
		h.await(query("select n from visits") + " | grep -x 42")
	}
}
