//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// laterImages has the tags postgres, of version 17, and mariadb.
var laterImages = sync.OnceValue(func() imagetest.Layout {
	layout := imagetest.Layout(imagetest.Must(os.MkdirTemp(os.Getenv("LAB_RUN"), "later-")))
	root := debian(os.Getenv("LAB_LATER"))
	path := []string{"PATH=/usr/local/bin:/usr/lib/postgresql/17/bin:/usr/sbin:/usr/bin"}
	layout.Tag("mariadb", layout.Image(runtime.GOARCH, v1.ImageConfig{Env: path, Volumes: map[string]struct{}{"/var/lib/mysql": {}}}, root))
	layout.Tag("postgres", layout.Image(runtime.GOARCH, v1.ImageConfig{Env: path, Entrypoint: []string{"docker-entrypoint.sh"}, StopSignal: "SIGINT"}, root,
		imagetest.Gzip(imagetest.Tar("usr/local/bin/docker-entrypoint.sh="+postgresEntrypoint, "usr/local/bin/gosu="+string(imagetest.Must(os.ReadFile(gosuPath)))))))
	return layout
})

func newCatalogueProject(t *testing.T, h *host, modules string, images ...string) *project {
	p := newProject(t)
	p.write("advisories/bitnami.json", string(imagetest.Advisory("SAMPLE-0003", "Bitnami", "postgresql", "1.0.0", "high")))
	p.write("advisories/later.json", string(imagetest.Advisory("SAMPLE-0004", "Debian:13", "not-installed", "1", "high")))
	p.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\n%snodes:\n  one: {ssh: %s, modules: [%s]}\n",
		p.inLab("oci:"+string(catalogueImages().layout), images...), h.name, modules))
	return p
}

func (p *project) useLater(tag string) {
	p.edit("outfit.yaml", fmt.Sprint(catalogueImages().layout, ":", tag), fmt.Sprint(laterImages(), ":", tag))
}

func TestRedisAndTheProxyAreDumpedAndRestored(t *testing.T) {
	t.Parallel()
	h := boot(t, "podman")
	p := newCatalogueProject(t, h, "redis, client, proxy", "redis/server=redis", "client/client=redis", "proxy/server=caddy")
	p.module("client", cacheClient)
	p.backUpTo("to: /srv/backups")
	p.apply().Exits(0)
	h.expect(asConsumer("one_client", "set one_client:k kept"), "OK")
	h.run("$engine exec outfit_proxy_server sh -c 'echo kept >/data/certificate'")
	p.outfit("backup", "run").Exits(0).Says("one/redis: backed up", "one/proxy: backed up", "one/client: it has no data")
	p.outfit("backup", "verify").Exits(0)
	h.expect(asConsumer("one_client", "set one_client:k changed"), "OK")
	h.run("$engine exec outfit_proxy_server rm /data/certificate")
	p.outfit("restore", "one/redis", "--yes").Exits(0)
	p.outfit("restore", "one/proxy", "--yes").Exits(0)
	p.outfit("restart", "one", "redis").Exits(0)
	h.expect(asConsumer("one_client", "get one_client:k")+"; $engine exec outfit_proxy_server cat /data/certificate", "kept\nkept")
}

const sqlClient = `
requires: [database]
images: {client: mariadb}
secrets: {database: "/etc/${module:name}/password"}
install:
  - id: idle
    type: container
    image: client
    entrypoint: [sleep, infinity]
    init: true
    env: {LOGIN: "-h ${bound:database:at} -P ${bound:database:port} -u ${bound:database:as}"}
    volumes: ["/etc/${module:name}:/own:ro"]
backup: false
`

func TestMariaDBGivesEachConsumerADatabaseAndIsRestored(t *testing.T) {
	t.Parallel()
	h := boot(t, "docker")
	p := newCatalogueProject(t, h, "mariadb, client, {name: second, module: client}", "mariadb/server=mariadb", "client/client=mariadb")
	p.useLater("mariadb")
	p.module("client", sqlClient)
	p.backUpTo("to: /srv/backups")
	p.apply().Exits(0)
	sql := func(statements string) string {
		return fmt.Sprintf(`$engine exec outfit_client_idle sh -c 'MYSQL_PWD=$(cat /own/password) mariadb $LOGIN --skip-ssl -Nse "%s" 2>&1'`, statements)
	}
	h.run(sql("create table one_client.orders select 42 as n"))
	h.try(sql("use one_second")).Says("Access denied")
	h.try(sql("create database onexclient")).Says("Access denied")
	p.outfit("backup", "run").Exits(0)
	p.outfit("backup", "verify").Exits(0)

	t.Log("after a restore the logins are today's")
	before := h.run("$engine inspect --format '{{.State.StartedAt}}' outfit_mariadb_db")
	p.outfit("secret", "rotate", "one/client/database").Exits(0)
	p.edit("outfit.yaml", ", {name: second, module: client}", "")
	p.apply().Exits(0)
	h.expect("$engine inspect --format '{{.State.StartedAt}}' outfit_mariadb_db", before)
	h.run(sql("drop table one_client.orders"))
	p.outfit("restore", "one/mariadb", "--yes").Exits(0)
	h.expect(sql("select n from one_client.orders"), "42")
	h.try(`$engine exec outfit_mariadb_db mariadb -e 'show create user one_second'`).Says("ACCOUNT LOCK")
	p.settled()
}

func TestANewMajorPostgreSQLNeverStartsOnTheOldData(t *testing.T) {
	t.Parallel()
	h := boot(t, "podman")
	p := newCatalogueProject(t, h, "postgres", "postgres/server=postgres")
	p.apply().Exits(0)
	h.run(query("create table visits as select 42 as n"))
	state := query("select n, left(current_setting('server_version'), 2) from visits")
	started := h.run(containerIdentity)
	p.useLater("postgres")
	p.apply().Exits(3).Says("the data is of PostgreSQL 15, and the image has 17", "--upgrade-data one/postgres", "no resource was changed")
	h.expect(containerIdentity, started)

	t.Log("an upgrade that fails leaves the old version on the old data")
	h.run(query("create function gone(int) returns int language internal as 'int4abs'; update pg_proc set prosrc = 'gone' where proname = 'gone'"))
	p.outfit("apply", "--yes", "--upgrade-data", "one/postgres").Exits(1).Says("the restore command failed", "reverted")
	h.expect(state+"; $engine volume ls -q", "42|15\noutfit_postgres_data")

	h.run(query("drop function gone"))
	p.outfit("apply", "--yes", "--upgrade-data", "one/postgres").Exits(0).Says("stays in the volume outfit_postgres_data.before-")
	h.expect(state+"; cat $($engine volume inspect --format '{{.Mountpoint}}' $($engine volume ls -q | grep before))/PG_VERSION", "42|17\n15")
	p.settled()
	p.outfit("rollback", "--yes").Exits(3).Says("the data is of PostgreSQL 17, and the image has 15")
	h.expect(state, "42|17")
}
