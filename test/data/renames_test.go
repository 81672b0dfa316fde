package data

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func edit(body string) func(site) { return func(s site) { s.Module("db", body) } }

func listed(modules string) func(site) { return func(s site) { s.Declare("a="+modules, "b") } }

// forgetVolumes leaves a node's ledger as 0.1.0 wrote it.
func (s site) forgetVolumes(node string) {
	path := node + "/var/lib/outfit/ledger.json"
	var ledger map[string]json.RawMessage
	imagetest.Check(json.Unmarshal([]byte(s.Read(path)), &ledger))
	delete(ledger, "volumes")
	s.Write(path, string(imagetest.Must(json.Marshal(ledger))))
}

func TestAChangeWithinANodeKeepsTheDataOrIsRefused(t *testing.T) {
	implicit := install("data", container("server"))
	bound := install("plain", folder("/srv/${module:name}"), container("server", mounts("/srv/${module:name}:/data")))
	for name, c := range map[string]struct {
		before string
		// refused is a change that must be refused with a message, and kept one after which the row is at a place.
		refused func(site)
		says    string
		kept    func(site)
		at      string
	}{
		"an instance is renamed": {
			database, listed("{name: store, module: db}"), "`renamed_from: db`",
			listed("{name: store, module: db, renamed_from: db}"), "store.server:/data",
		},
		"a module is renamed with its folder": {
			implicit, func(s site) {
				s.Module("store", implicit)
				s.Declare("a=store", "b")
			}, "`renamed_from: db`",
			func(s site) { s.Module("store", "renamed_from: db\n"+implicit) }, "store.server:/data",
		},
		"a module is renamed and gets a new image": {
			database, func(s site) {
				s.Module("store", install("other", container("server", mounts("data:/data"))))
				s.Declare("a=store", "b")
			}, "`renamed_from: db`",
			listed("{name: store, renamed_from: db}"), "store.server:/data",
		},
		"a container with its image's volume is renamed": {
			implicit, edit(install("data", container("main"))), "`renamed_from: server`",
			edit(install("data", container("main", "renamed_from: server"))), "db.main:/data",
		},
		"a container with a named volume is renamed": {
			before: database, kept: edit(install("plain", container("main", mounts("data:/data")))), at: "db.main:/data",
		},
		"a volume is renamed": {
			database, edit(install("plain", container("server", mounts("rows:/data")))), "{rows: {renamed_from: data}}",
			edit("volumes: {rows: {renamed_from: data}}\n" + install("plain", container("server", mounts("rows:/data")))), "db.server:/data",
		},
		"a volume, its container and its path are renamed": {
			database, edit(install("plain", container("main", mounts("rows:/rows")))), "{rows: {renamed_from: data}}",
			edit("volumes: {rows: {renamed_from: data}}\n" + install("plain", container("main", mounts("rows:/rows")))), "db.main:/rows",
		},
		"a container goes to another module": {
			database, func(s site) {
				s.Module("db", install("other", container("web")))
				s.Module("store", database)
				s.Declare("a=db, store", "b")
			}, "{data: {renamed_from: db/data}}",
			func(s site) { s.Module("store", "volumes: {data: {renamed_from: db/data}}\n"+database) }, "store.server:/data",
		},
		"the image's volume gets a name": {
			before: implicit, kept: edit(install("data", container("server", mounts("rows:/data")))), at: "db.server:/data",
		},
		"the image's volume loses its name": {
			before: install("data", container("server", mounts("rows:/data"))), kept: edit(implicit), at: "db.server:/data",
		},
		"a new image moves its volume": {
			implicit, edit(install("moved", container("server"))), "{NAME: {renamed_from: /data}}",
			edit("volumes: {rows: {renamed_from: /data}}\n" + install("moved", container("server", mounts("rows:/moved")))), "db.server:/moved",
		},
		"a new image moves its volume away from a named one": {
			install("data", container("server", mounts("rows:/data"))), edit(install("moved", container("server", mounts("rows:/data")))), `"rows:/moved"`,
			edit(install("moved", container("server", mounts("rows:/moved")))), "db.server:/moved",
		},
		"a volume is mounted elsewhere": {
			before: database, kept: edit(install("plain", container("server", mounts("data:/rows")))), at: "db.server:/rows",
		},
		"a volume is mounted away from where the image wants it": {
			before:  install("data", container("server", mounts("rows:/data"))),
			refused: edit(install("data", container("server", mounts("rows:/typo")))), says: `"rows:/data"`,
		},
		"a volume becomes a folder": {
			database, edit(bound), "into /srv/db on a",
			func(s site) { s.Write("a/srv/db/row", "") }, "db.server:/data",
		},
		"a folder becomes a volume": {before: bound, refused: edit(database), says: "in the folder /srv/db"},
		"a module's folder is named after it": {
			bound, listed("{name: store, module: db, renamed_from: db}"), "into /srv/store on a",
			func(s site) { s.Write("a/srv/store/row", "") }, "store.server:/data",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := withRow(t, c.before)
			s.forgetVolumes("a")
			s.settled()
			if c.refused != nil {
				c.refused(s)
				s.refuses(c.says)
				s.refuses("--abandon-data a/db")
			}
			if c.kept == nil {
				s.apply("a/db")
				s.lacks("a/db.server:/data/row")
				s.settled()
				s.rollBack("1")
				s.has("a/db.server:/data/row")
				return
			}
			c.kept(s)
			if p := s.apply(); slices.ContainsFunc(changes(p), func(line string) bool { return strings.HasPrefix(line, "create") }) {
				t.Errorf("the plan has %q", changes(p))
			}
			s.has("a/" + c.at + "/row")
			s.settled()
			if strings.HasPrefix(c.says, "into ") { // the data was copied, so the first place has the older
				fleettest.RequireError(t, s.tryRollBack("1"), fault.Refused, "would start on older data")
				s.rollBack("1", spec.Instance{Node: "a", Module: "db"})
			} else {
				s.rollBack("1")
			}
			s.has("a/db.server:/data/row")
			s.apply()
			s.has("a/" + c.at + "/row")
		})
	}
}

func TestAVolumeIsNotMountedOverData(t *testing.T) {
	s := withRow(t, database)
	s.write("a/db.server:/data/rows/1")
	s.Module("db", install("nested", container("server", mounts("data:/data"))))
	s.refuses("under /data/rows")
	s.Module("db", install("plain", container("server", mounts("data:/data", "logs:/data/logs"))))
	s.requireChanges(s.apply(), "create db/logs")
}

func TestAThrowawayContainerKeepsItsVolumesToo(t *testing.T) {
	s := newSite(t)
	job := func(id, script, keys string) string {
		return install("data", "{id: "+id+", type: run, image: box, command: '"+script+"', "+keys+"}")
	}
	s.Module("db", job("seed", "touch /data/row", ""))
	s.Declare("a=db")
	s.requireChanges(s.apply(), "create db.seed:/data")
	s.Module("db", job("check", "test -e /data/row", ""))
	s.refuses("`renamed_from: seed`")
	s.Module("db", job("check", "test -e /data/row", "renamed_from: seed"))
	s.requireChanges(s.apply(), "rename db.check:/data")
	s.settled()
}

func TestRenamesAddUpAndOutlastTheirKeys(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a={name: store, module: db, renamed_from: db}")
	s.requireChanges(s.apply(), "rename store/data")
	s.Declare("a={name: vault, module: db, renamed_from: store}")
	s.Module("db", "volumes: {rows: {renamed_from: data}}\n"+install("plain", container("server", mounts("rows:/data"))))
	s.apply()
	s.Declare("a={name: vault, module: db}")
	s.Module("db", install("plain", container("server", mounts("rows:/data"))))
	s.settled()
	s.has("a/vault.server:/data/row")

	s.rollBack("2")
	s.has("a/store.server:/data/row")
	s.apply()
	s.Declare("a")
	s.requireChanges(s.apply(), "leave vault/rows")
	s.Declare("a={name: vault, module: db}")
	s.requireChanges(s.apply(), "reuse vault/rows")
	s.has("a/vault.server:/data/row")
}

func TestARenameInTwoAppliesIsFoundToo(t *testing.T) {
	s := withRow(t, install("data", container("server")))
	s.forgetVolumes("a")
	s.Declare("a")
	s.apply()
	s.Declare("a={name: store, module: db}")
	s.refuses("`renamed_from: db`")
	s.Declare("a={name: store, module: db, renamed_from: db}")
	s.apply()
	s.has("a/store.server:/data/row")
}

func TestAVolumeThatTheFirstReleaseOfOutfitLeftBehindIsFound(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a")
	s.apply()
	s.forgetVolumes("a")
	s.Declare("a={name: store, module: db}")
	s.refuses("`renamed_from: db`")
	s.Declare("a=db")
	s.requireChanges(s.apply(), "reuse db/data")
	s.has("a/db.server:/data/row")
}

func TestAnOldNameGoesToANewModuleWithoutTheData(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a={name: store, module: db, renamed_from: db}")
	s.apply()
	s.Declare("a={name: store, module: db, renamed_from: db}, db")
	s.requireChanges(s.apply(), "create db/data")
	s.lacks("a/db.server:/data/row")
	s.has("a/store.server:/data/row")
	s.settled()
	fleettest.RequireError(t, s.tryRollBack("1"), fault.Refused, "another has taken its name")
	s.rollBack("2")
	s.has("a/store.server:/data/row")
}

func TestAFailedRenameGoesBackToTheData(t *testing.T) {
	const check = "{id: check, type: run, command: 'test ! -e ill-${module:name}'}"
	body := "own_secrets: {admin: /admin}\n" + install("plain", container("server", mounts("data:/data")), check)
	s := withRow(t, body)
	password := s.Read("a/admin")
	s.Write("a/ill-store", "")
	s.Declare("a={name: store, module: db, renamed_from: db}")
	_, err := s.try()
	fleettest.RequireError(t, err, fault.Failed, "store.check")
	s.has("a/db.server:/data/row")

	s.Declare("a=db", "b")
	s.settled()
	s.Remove("a/ill-store")
	s.Declare("a={name: store, module: db, renamed_from: db}")
	s.apply()
	s.has("a/store.server:/data/row")
	if s.Read("a/admin") != password {
		t.Error("the password has changed")
	}
}

func TestAFailedRenameThatCannotBeRevertedRunsOneServer(t *testing.T) {
	const check = "{id: check, type: run, command: 'test ${module:name} = db'}"
	s := withRow(t, "revert: false\n"+install("plain", container("server", mounts("data:/data")), check))
	s.Declare("a={name: store, module: db, renamed_from: db}")
	_, err := s.try()
	fleettest.RequireError(t, err, fault.Failed, "store.check")
	s.has("a/store.server:/data/row")
	if running := imagetest.Must(s.Engine.Running(t.Context())); len(running) != 1 {
		t.Errorf("running: %+v", running)
	}
}

func TestAFailedApplyAbandonsNothing(t *testing.T) {
	s := withRow(t, database)
	fresh := "{id: server, type: container, image: box, command: 'touch /data/fresh; sleep 999', volumes: ['rows:/data']}"
	s.Module("db", install("plain", fresh, "{id: check, type: run, command: 'false'}"))
	_, err := s.try("a/db")
	fleettest.RequireError(t, err, fault.Failed, "db.check")
	s.has("a/db.server:/data/row")
	s.Module("db", install("plain", fresh))
	s.refuses("would start on older data")
}

func TestARenamedModuleKeepsItsSecretsPortAndLogin(t *testing.T) {
	s := newSite(t)
	s.Module("db", `provides: [database]
listens: [{port: 45432, from: anywhere}]
grants: {database: "/${module:name}/grants"}
receives: {database: /received}
own_secrets: {admin: /admin, cluster: {path: /cluster, shared: true}}
`+install("plain", container("server", mounts("data:/data"), `ports: ["45432"]`)))
	s.Module("web", "requires: [database]\nsecrets: {database: /secret}\nbinds: {database: /binding}")
	s.Declare("a=db", "b=web")
	s.apply()
	held := func() []string {
		return []string{s.Read("a/admin"), s.Read("a/cluster"), s.Read("b/secret"), s.Read("b/binding")}
	}
	before := held()
	requireSame := func(grant string) {
		t.Helper()
		if !slices.Equal(held(), before) || s.Read(grant) != before[2] || !strings.Contains(s.Read("a/received"), `"b_web"`) {
			t.Fatalf("got %q and %s, want %q", held(), s.Read("a/received"), before)
		}
	}

	s.Declare("a={name: store, module: db, renamed_from: db}", "b={name: shop, module: web, renamed_from: web}")
	if p := s.apply(); len(p.Minted)+len(p.Bindings) > 0 {
		t.Errorf("the plan mints %v and binds %v", p.Minted, p.Bindings)
	}
	requireSame("a/store/grants/b.shop.secret")
	s.Declare("a={name: store, module: db}", "b={name: shop, module: web}")
	s.settled()
	s.rollBack("1")
	requireSame("a/db/grants/b.web.secret")
	s.apply("a")
	s.apply()
	requireSame("a/store/grants/b.shop.secret")
	if shared := s.OpenBare(project.WithState).Project.State.Shared; len(shared) != 1 {
		t.Errorf("the state has %d shared secrets", len(shared))
	}
}

func TestOrdinaryChangesAreNotRefused(t *testing.T) {
	cache := install("other", container("main", mounts("data:/data")))
	for name, c := range map[string]struct {
		change func(site)
		want   []string
	}{
		"a copy on another node": {func(s site) { s.Declare("a=db", "b=db") }, []string{"create db/data"}},
		"a second instance":      {listed("db, {name: test, module: db}"), []string{"create test/data"}},
		"a new image":            {edit(install("other", container("server", mounts("data:/data")))), nil},
		"a second volume":        {edit(install("plain", container("server", mounts("data:/data", "logs:/logs")))), []string{"create db/logs"}},
		"a removal":              {listed(""), []string{"leave db/data"}},
		"an image that begins to declare the volume": {edit(install("data", container("server", mounts("data:/data")))), nil},
		"another module in its place": {func(s site) {
			s.Module("cache", cache)
			s.Declare("a=cache", "b")
		}, []string{"create cache/data", "leave db/data"}},
		"another module on another node": {func(s site) {
			s.Module("cache", cache)
			s.Declare("a", "b=cache")
		}, []string{"leave db/data", "create cache/data"}},
		"a rename with no data": {func(s site) {
			imagetest.Check(os.Remove(s.Path("volumes/" + s.root("a").VolumeName("db", "data") + "/row")))
			s.Declare("a={name: store, module: db}", "b")
		}, []string{"create store/data"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := withRow(t, database)
			c.change(s)
			s.requireChanges(s.apply(), c.want...)
			s.settled()
		})
	}
}

func TestStatusListsVolumesWithTheirSizes(t *testing.T) {
	s := withRow(t, install("plain", container("server", mounts("data:/data", "logs:/logs"))))
	s.Write("volumes/"+s.root("a").VolumeName("db", "logs")+"/today", "12345")
	s.Module("db", database)
	s.apply()
	got := imagetest.Must(inventory.Status(t.Context(), s.Open(), []string{"a"})).Nodes[0].Volumes
	if len(got) != 2 {
		t.Fatalf("got %+v", got)
	}
	if data := got[0]; data.Name != "db/data" || data.Size.Files != 1 || !slices.Equal(data.UsedBy, []string{"db.server"}) {
		t.Errorf("got %+v", data)
	}
	if logs := got[1]; logs.Name != "db/logs" || logs.Size.Bytes != 5 || len(logs.UsedBy) > 0 {
		t.Errorf("got %+v", logs)
	}
}

func TestAToolThatMountsTheDataHidesNoRename(t *testing.T) {
	own := install("plain", folder("/srv/${module:name}"), container("server", mounts("/srv/${module:name}:/data")))
	for _, watched := range []string{"/srv", "/srv/db"} {
		t.Run(watched, func(t *testing.T) {
			s := withRow(t, own)
			s.Module("backup", install("other", container("tool", mounts(watched+":/source"))))
			s.Declare("a=db, backup")
			s.apply()
			s.Declare("a={name: store, module: db}, backup")
			s.refuses("into /srv/store on a")
			s.Write("a/srv/store/row", "")
			s.apply()
			s.settled()
		})
	}
}

func TestAFullShareDoesNotPassForCopiedData(t *testing.T) {
	withShare := func(tag string) string {
		return install(tag, container("server", mounts("data:/data", "/mnt/media:/media")))
	}
	start := func(t *testing.T) site {
		s := newSite(t)
		s.Write("a/mnt/media/film", "")
		s.Write("b/mnt/media/film", "")
		s.Module("db", withShare("plain"))
		s.Declare("a=db", "b")
		s.apply()
		s.write("a/db.server:/data/row")
		return s
	}
	t.Run("in a move from a deleted node", func(t *testing.T) {
		s := start(t)
		s.Declare("b=db")
		s.refuses("--abandon-data a/db")
	})
	t.Run("in a rename with a new image", func(t *testing.T) {
		s := start(t)
		s.Declare("a", "b")
		s.apply()
		s.Module("db", withShare("other"))
		s.Declare("a={name: store, module: db}", "b")
		s.refuses("`renamed_from: db`")
	})
}

func TestARenameOnManyNodesIsRefusedOnceForEach(t *testing.T) {
	s := newSite(t)
	s.Module("db", database)
	var before, after []string
	for _, node := range []string{"a", "b", "c"} {
		before = append(before, node+"=db")
		after = append(after, node+"={name: store, module: db}")
	}
	s.Declare(before...)
	s.apply()
	for _, node := range []string{"a", "b", "c"} {
		s.write(node + "/db.server:/data/row")
	}
	s.Declare(after...)
	_, err := s.try()
	if count := strings.Count(fmt.Sprint(err), "would start on"); count != 3 {
		t.Errorf("got %d refusals: %v", count, err)
	}
	_, err = s.try("a/db")
	if count := strings.Count(fmt.Sprint(err), "would start on"); count != 2 {
		t.Errorf("got %d refusals: %v", count, err)
	}
}

func TestARenamedConsumerGetsNoNewDatabaseUnasked(t *testing.T) {
	for name, c := range map[string]struct{ listed, login string }{
		"with renamed_from":   {"{name: shop, module: web, renamed_from: web}", "b_web"},
		"with its old login":  {"{name: shop, module: web, login: b_web}", "b_web"},
		"with a new login":    {"{name: shop, module: web, login: b_shop}", "b_shop"},
		"as another module":   {"{name: wiki, login: b_wiki}", "b_wiki"},
		"beside the old name": {"web, {name: shop, module: web}", "b_shop"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Module("db", "provides: [database]\nlistens: [{port: 45432, from: anywhere}]\ngrants: {database: /grants}\nreceives: {database: /received}")
			for _, consumer := range []string{"web", "wiki"} {
				s.Module(consumer, "requires: [database]\nsecrets: {database: '/${module:name}.secret'}")
			}
			s.Declare("a=db", "b=web")
			s.apply()
			s.Declare("a=db", "b={name: shop, module: web}")
			s.refuses("renamed_from: web")
			s.Declare("a=db", "b=wiki")
			s.refuses("renamed_from: web")
			s.Declare("a=db", "b="+c.listed)
			s.apply()
			if received := s.Read("a/received"); !strings.Contains(received, `"`+c.login+`"`) {
				t.Errorf("got %s", received)
			}
		})
	}
}

func TestAConsumerThatIsRenamedAndMovedAtOnceMustStateItsLogin(t *testing.T) {
	s := newSite(t)
	s.Module("db", "provides: [database]\nlistens: [{port: 45432, from: anywhere}]\ngrants: {database: /grants}\nreceives: {database: /received}")
	s.Module("web", "requires: [database]\nsecrets: {database: '/${module:name}.secret'}")
	s.Declare("a=db", "b=web", "c")
	s.apply()
	s.Declare("a=db", "b", "c={name: shop, module: web, renamed_from: web}")
	s.refuses("b_web")
	s.Declare("a=db", "b", "c={name: shop, module: web, renamed_from: web, login: b_web}")
	s.apply()
	if received := s.Read("a/received"); !strings.Contains(received, `"b_web"`) || strings.Contains(received, "c_shop") {
		t.Errorf("got %s", received)
	}
}

func TestASeedIsDataOnceItsProgramHasChangedIt(t *testing.T) {
	s := newSite(t)
	s.Module("db", install("plain",
		"{id: config, type: file, path: /srv/db/config, content: default, seed: true}", container("server", mounts("/srv/db:/data"))))
	s.Declare("a=db", "b")
	s.apply()
	s.Declare("a", "b=db")
	s.apply()
	s.Write("b/srv/db/config", "changed")
	s.Declare("a=db", "b")
	s.refuses("--abandon-data b/db")
}

func TestARenameKeepsASharedLoginThroughARollback(t *testing.T) {
	s := newSite(t)
	s.Module("db", "provides: [database]\nlistens: [{port: 45432, from: anywhere}]\ngrants: {database: /grants}\nreceives: {database: /received}")
	s.Module("web", "requires: [database]\nsecrets: {database: /secret}")
	s.Declare("a=db", "b={name: web, login: shop}", "c={name: web, login: shop}")
	s.apply()
	password := s.Read("b/secret")
	requireSame := func(grants ...string) {
		t.Helper()
		for _, file := range append(grants, "b/secret", "c/secret") {
			if s.Read(file) != password {
				t.Fatalf("%s has another password", file)
			}
		}
	}

	const renamed = "={name: shop, module: web, renamed_from: web, login: shop}"
	s.Declare("a={name: store, module: db, renamed_from: db}", "b"+renamed, "c"+renamed)
	s.apply("a", "b")
	requireSame("a/grants/b.shop.secret")
	s.apply()
	requireSame("a/grants/b.shop.secret", "a/grants/c.shop.secret")
	s.rollBack("")
	requireSame("a/grants/b.web.secret", "a/grants/c.web.secret")
	s.Declare("a={name: store, module: db, renamed_from: db}", "b"+renamed, "c"+renamed, "d"+renamed)
	s.apply()
	requireSame("a/grants/d.shop.secret", "d/secret")
}

func TestTheHintForAContainerThatIsRenamedWithItsModuleKeepsTheData(t *testing.T) {
	s := withRow(t, install("data", container("server")))
	s.Module("db", install("data", container("engine")))
	s.Declare("a={name: store, module: db, renamed_from: db}", "b")
	s.refuses("write `renamed_from: server` in the resource store.engine")
	s.Module("db", install("data", container("engine", "renamed_from: server")))
	s.apply()
	s.has("a/store.engine:/data/row")
}
