//go:build e2e

package e2e

import (
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

const storeModule = boxImages + `
own_secrets: {admin: "/etc/${module:name}.secret"}
install:
  - {id: server, type: container, image: box, command: sleep 999, network: none, stop_timeout: 0, volumes: ["data:/data"]}
`

func TestDataSurvivesRenamesOnARealEngine(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		const module = "modules/db/module.yaml"
		p := newProject(t)
		p.box(v1.ImageConfig{Volumes: map[string]struct{}{"/own": {}}})
		p.module("db", storeModule)
		p.only(h, "db")
		p.apply().Exits(0).Says("+ volume db/data: new and empty (outfit_db_data)", "+ volume db.server:/own: new and empty")
		h.run("$engine exec outfit_db_server sh -c 'echo 500 > /data/orders; echo 7 > /own/users'")
		password := h.run("cat /etc/db.secret")

		p.only(h, "{name: store, module: db}")
		p.apply().Exits(3).Says("db/data (outfit_db_data, 4B)", "renamed_from: db", "--abandon-data one/db")

		t.Log("the module, its container and its volume are renamed, and the image's volume gets a name")
		p.only(h, "{name: store, module: db, renamed_from: db}")
		p.edit(module, "id: server", "id: main, renamed_from: server")
		p.edit(module, `["data:/data"]}`, `["rows:/data", "users:/own"]}`+"\nvolumes: {rows: {renamed_from: data}}")
		p.apply().Exits(0).Says("= volume store/rows: keeps the data of db/data").Lacks("new and empty")
		h.expect("$engine exec outfit_store_main cat /data/orders /own/users; cat /etc/store.secret", "500\n7\n"+password)
		p.outfit("status", "--check").Exits(0).Says("volume store/rows (outfit_db_data, 4B)")

		h.run("$engine exec outfit_store_main sh -c 'echo 501 > /data/orders'")
		p.outfit("rollback", "--yes").Exits(0)
		h.expect("$engine exec outfit_db_server cat /data/orders /own/users; cat /etc/db.secret", "501\n7\n"+password)
		h.expect("$engine volume ls -q | wc -l", "2")
	})
}

func TestAMoveBetweenRealEnginesWaitsForTheData(t *testing.T) {
	t.Parallel()
	from, to := boot(t, "docker"), boot(t, "podman")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.module("db", storeModule)
	p.nodes("one: {ssh: "+from.name+", modules: [db]}", "two: {ssh: "+to.name+"}")
	p.apply().Exits(0)
	from.run("$engine exec outfit_db_server sh -c 'echo 500 > /data/orders'")

	p.nodes("one: {ssh: "+from.name+"}", "two: {ssh: "+to.name+", modules: [db]}")
	p.outfit("apply", "two", "--yes").Exits(3).Says("the data of one/db is in the volume db/data", "--abandon-data one/db")
	to.expect("$engine volume ls -q", "")

	to.run(`echo 500 > "$($engine volume inspect -f '{{.Mountpoint}}' $($engine volume create outfit_db_data))/orders"`)
	p.apply().Exits(0).Says("db/data: starts on the data that is there", "db/data: no longer used, and stays")
	to.expect("$engine exec outfit_db_server cat /data/orders", "500")
	p.outfit("status", "one").Exits(0).Says("volume db/data (outfit_db_data, 4B): nothing uses it")

	t.Log("a rollback waits for the newer data too, and leaves the older as it is")
	to.run("$engine exec outfit_db_server sh -c 'echo 508 > /data/orders'")
	p.outfit("rollback", "--yes").Exits(3).Says("into a new volume outfit_db_data-2 on one", "--abandon-data two/db")
	from.run(`echo 508 > "$($engine volume inspect -f '{{.Mountpoint}}' $($engine volume create outfit_db_data-2))/orders"`)
	p.outfit("rollback", "--yes").Exits(0)
	from.expect("$engine exec outfit_db_server cat /data/orders", "508")
	from.expect(`cat "$($engine volume inspect -f '{{.Mountpoint}}' outfit_db_data)/orders"`, "500")

	from.run("$engine run -d --network none --name intruder -v outfit_db_data-2:/data $($engine images -q | head -1) sleep 999")
	p.outfit("status", "one", "--check").Exits(4).Says("db.server", "the container intruder")
}

func TestASecondWriterIsRefusedOnARealEngine(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		const module = "modules/db/module.yaml"
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.module("db", storeModule)
		p.only(h, "db")
		p.apply().Exits(0)
		h.run(`mkdir -p /srv/stack/pg; ln -s stack/pg /srv/link; image=$($engine images -q | head -1)
			$engine run -d --network none --name stack-db-1 -v /srv/link:/data $image sleep 999
			$engine run -d --network none --name stack-queue-1 -v outfit_db_queue:/data $image sleep 999
			$engine run -d --network none --name monitor -v /srv:/host $image sleep 999`)

		p.edit(module, `"data:/data"`, `"data:/data", "/srv/stack/pg:/pg", "queue:/queue"`)
		p.apply().Exits(3).Says("the container stack-db-1", "the container stack-queue-1").Lacks("monitor")

		h.run("$engine kill stack-queue-1")
		p.edit(module, "install:", "accesses: [{path: /srv/stack/pg, shared: true}]\ninstall:")
		p.apply().Exits(0)
	})
}
