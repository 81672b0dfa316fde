//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// ledgerWriter commits numbered rows with its own login, and notes each that the server has confirmed.
const ledgerWriter = `
requires: [database]
images: {client: postgres}
secrets: {database: /etc/writer/password}
install:
  - id: script
    type: file
    path: /etc/writer/write.sh
    content: |
      export PGPASSWORD=$(cat /own/password)
      psql -qc 'create table if not exists rows (id bigint primary key)'
      while :; do
        id=$(date +%s%N)
        psql -qc "insert into rows values ($id)" && echo $id >>/log/committed
        sleep 0.05
      done
  - id: loop
    type: container
    image: client
    entrypoint: [sh, /own/write.sh]
    init: true
    env:
      PGHOST: "${bound:database:at}"
      PGPORT: "${bound:database:port}"
      PGUSER: "${bound:database:as}"
      PGDATABASE: "${bound:database:as}"
      PGCONNECT_TIMEOUT: "2"
    volumes: ["/etc/writer:/own:ro", "log:/log"]
`

// countedMigration fails if it runs twice on one database.
const countedMigration = `  - id: migrate
    type: run
    image: client
    once: true
    env: {PGHOST: "${bound:database:at}", PGPORT: "${bound:database:port}", PGUSER: "${bound:database:as}", PGPASSWORD: "${secret:database}"}
    command: [psql, -c, "create table migrated ()"]
`

func TestPostgreSQLUnderWritesMovesAndLosesNoCommittedRow(t *testing.T) {
	t.Parallel()
	a, b := boot(t, "docker"), boot(t, "podman")
	p := newProject(t)
	p.module("writer", ledgerWriter+countedMigration)
	p.write("advisories/bitnami.json", string(imagetest.Advisory("SAMPLE-0003", "Bitnami", "postgresql", "1.0.0", "high")))
	p.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\n%snodes:\n  a: {ssh: %s, modules: [postgres, writer]}\n  b: {ssh: %s, modules: []}\n",
		p.inLab("oci:"+string(catalogueImages().layout), "postgres/server=postgres", "writer/client=postgres"), a.name, b.name))
	p.edit("outfit.yaml", "nodes:", "settings: {postgres: {shared_buffers: 16MB}}\nnodes:")
	p.apply().Exits(0)
	const committed = "$engine exec outfit_writer_loop cat /log/committed"
	a.await("test $(" + committed + " | wc -l) -ge 10")

	p.edit("outfit.yaml", "[postgres, writer]", "[writer]")
	p.edit("outfit.yaml", "modules: []", "modules: [postgres]")
	p.outfit("apply", "--yes").Exits(3).Says("--move-data")
	moved := p.outfit("apply", "--yes", "--move-data").Exits(0).Says("move the data of a/postgres to b/postgres", "the move's pause lasted at most")
	p.settled()
	a.await(fmt.Sprintf("test $(%s | wc -l) -ge %d", committed, len(strings.Fields(a.run(committed)))+5))

	ids := strings.Fields(a.run(committed))
	rows := b.run(`$engine exec outfit_postgres_db psql -U postgres -d a_writer -Atc 'select id from rows'`)
	var pause, last int64
	for _, id := range ids {
		if !strings.Contains(rows, id) {
			t.Errorf("the committed row %s is lost", id)
		}
		at, _ := strconv.ParseInt(id, 10, 64) // any other text is no row either
		if last > 0 {
			pause = max(pause, at-last)
		}
		last = at
	}
	t.Logf("%d rows were committed, and writes paused for %.1f s\n%s", len(ids), float64(pause)/1e9, moved.Stderr)

	t.Log("the old volume is superseded, until it is removed")
	p.outfit("rollback", "--yes").Exits(3).Says("is superseded")
	p.outfit("volume", "list").Exits(0).Says("superseded", "used by postgres.db")
	p.outfit("__complete", "volume", "remove", "a", "").Says("outfit_postgres_data")
	p.outfit("volume", "remove", "b", "postgres/data", "--yes").Exits(3).Says("in use")
	p.outfit("volume", "remove", "a", "postgres/data").Exits(2).Says("pass --yes")
	p.outfit("volume", "remove", "a", "postgres/data", "--yes").Exits(0).Says("a rollback may need it")
	a.expect("$engine volume ls -q", "outfit_writer_log")
}
