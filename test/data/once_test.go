package data

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/secret"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const migration = `{id: migrate, type: run, image: box, command: "echo ${node:name}", once: true}`

// shipping is a site that logs which of the module app's containers are started and stopped.
type shipping struct {
	site
	mu  sync.Mutex
	log []string
	// refused is the entry that fails.
	refused string
}

func newShipping(t *testing.T) *shipping {
	s := &shipping{site: newSite(t)}
	s.Image("third", "lib")
	s.Module("db", "provides: [database]\ngrants: {database: /grants}\n"+install("plain", container("server")))
	s.Engine.Before = func(verb, name string) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, node := range []string{"a", "b", "c"} {
			for _, id := range []string{"migrate", "web", "www", "store"} {
				entry := fmt.Sprintf("%s %s/%s", verb, node, id)
				if name != s.root(node).ContainerName("app."+id) || verb != "start" && (verb != "stop" || id == "migrate") {
					continue
				}
				s.log = append(s.log, entry)
				if entry == s.refused {
					s.refused = ""
					return errors.New("refused")
				}
			}
		}
		return nil
	}
	return s
}

// app writes the module, with the retries that a module has by default.
func (s *shipping) app(head, tag string, resources ...string) {
	s.Write("modules/app/module.yaml", "name: app\nversion: 1.0.0\n"+head+install(tag, resources...))
}

// did returns the log since it was last asked for.
func (s *shipping) did() []string {
	log := s.log
	s.log = nil
	return log
}

// migratedFirst checks that the log begins with the migrations on some nodes, and has no other.
func (s *shipping) migratedFirst(nodes ...string) {
	s.t.Helper()
	var want []string
	for _, node := range nodes {
		want = append(want, "start "+node+"/migrate")
	}
	log := s.did()
	first := slices.Sorted(slices.Values(log[:min(len(want), len(log))]))
	if !slices.Equal(first, want) || strings.Count(strings.Join(log, " "), "migrate") != len(want) {
		s.t.Fatalf("got %q, want it to begin with %q and to have no other migration\n%s", log, want, s.Log())
	}
}

func (s *shipping) applyWith(ctx context.Context, options rollout.Options, prepare func(*rollout.Rollout)) (rollout.Result, error) {
	r := s.start(nil)
	defer r.Close()
	prepare(r)
	p, err := r.Plan(ctx, func([]gate.Result) {})
	if err != nil {
		return rollout.Result{}, err
	}
	return r.Apply(ctx, p, options)
}

const (
	needsDatabase = "requires: [database]\nsecrets: {database: /secret}\n"
	sharedLogin   = "{name: app, login: shop}"
)

func TestAMigrationComesBeforeEveryNewContainer(t *testing.T) {
	for name, c := range map[string]struct {
		head      string
		nodes     []string
		runner    string
		allAtOnce bool
		batch     int
	}{
		"in turns":    {nodes: []string{"a=app", "b=app", "c=app"}, runner: "a", batch: 8},
		"one by one":  {nodes: []string{"a=app", "b=app", "c=app"}, runner: "a", batch: 1},
		"all at once": {nodes: []string{"a=app", "b=app", "c=app"}, runner: "a", batch: 8, allAtOnce: true},
		"beside the provider": {
			head: needsDatabase, nodes: []string{"a=" + sharedLogin, "b=" + sharedLogin, "c=db," + sharedLogin}, runner: "c", batch: 8, allAtOnce: true,
		},
	} {
		for order, resources := range map[string][]string{"first": {migration, container("web")}, "last": {container("web"), migration}} {
			t.Run(name+", listed "+order, func(t *testing.T) {
				s := newShipping(t)
				s.Declare(c.nodes...)
				for _, tag := range []string{"plain", "other"} {
					s.app(c.head, tag, resources...)
					result := imagetest.Must(s.applyWith(t.Context(), rollout.Options{Batch: c.batch}, func(r *rollout.Rollout) { r.AllAtOnce = c.allAtOnce }))
					if started := strings.Count(strings.Join(s.log, " "), "start"); started != 4 || len(result.Once[0].Copies) != 3 {
						t.Errorf("got %q, for %v", s.log, result.Once)
					}
					s.migratedFirst(c.runner)
				}
				s.settled()
			})
		}
	}
}

func TestAFailedMigrationLeavesTheOldVersionAlone(t *testing.T) {
	conf := func(content string) string { return "{id: conf, type: file, path: /conf, content: " + content + "}" }
	for name, next := range map[string][]string{
		"a new image":         {conf("one"), migration, container("web", "restart_on: [conf, migrate]")},
		"a new file":          {conf("two"), container("web", "restart_on: [conf]"), migration},
		"a renamed container": {conf("one"), migration, container("www")},
	} {
		for _, stop := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", stop ", stop), func(t *testing.T) {
				s := newShipping(t)
				s.Declare("a=app", "b=app")
				s.app("", "plain", conf("one"), migration, container("web", "restart_on: [conf, migrate]"))
				s.apply()
				s.did()
				s.app("", "other", next...)
				s.refused = "start a/migrate"
				result, err := s.applyWith(t.Context(), rollout.Options{Batch: 8, Stop: stop}, func(r *rollout.Rollout) { r.AllAtOnce = true })
				if log := s.did(); err == nil || !slices.Equal(log, []string{"start a/migrate"}) || result.Once[0].Outcome != resource.OnceFailed {
					t.Fatalf("got %v, %q and %+v", err, log, result.Once)
				}
				if !stop {
					s.app("", "plain", conf("one"), migration, container("web", "restart_on: [conf, migrate]"))
					s.settled()
					s.app("", "other", next...)
				}
				if p := s.apply(); p.Once[0].Earlier == nil || p.Once[0].Earlier.Outcome != resource.OnceFailed {
					t.Errorf("the plan doesn't tell of the failure: %+v", p.Once)
				}
				s.migratedFirst("a")
				s.settled()
			})
		}
	}
}

func TestAMigrationThatPassedIsNotRunAgain(t *testing.T) {
	s := newShipping(t)
	version := func(tag string) { s.app(needsDatabase, tag, migration, container("web")) }
	s.Declare("a="+sharedLogin, "b="+sharedLogin, "db=db")
	version("plain")
	s.apply()
	s.migratedFirst("a")

	// One node is applied before the others.
	version("other")
	s.apply("b")
	s.migratedFirst("b")
	s.apply()
	s.migratedFirst()

	s.rollBack("1")
	s.migratedFirst()
	s.apply()
	s.migratedFirst()

	// The new container fails, and is reverted.
	version("third")
	s.refused = "start b/web"
	if _, err := s.try(); err == nil {
		t.Fatal("the release passed")
	}
	s.migratedFirst("a")
	s.apply()
	s.migratedFirst()

	// A copy comes, and the one that ran it goes.
	s.Declare("a", "b="+sharedLogin, "c="+sharedLogin, "db=db")
	s.apply()
	s.migratedFirst()
	s.settled()
}

func TestEachDatabaseGetsItsMigration(t *testing.T) {
	store := "{id: store, type: container, image: store, command: sleep 999, volumes: ['rows:/rows']}"
	t.Run("by login", func(t *testing.T) {
		s := newShipping(t)
		s.Declare("a="+sharedLogin, "b="+sharedLogin, "c=app", "db=db")
		s.app(needsDatabase, "plain", migration, container("web"))
		s.apply()
		s.migratedFirst("a", "c")
		s.Declare("a="+sharedLogin, "b={name: app, login: other}", "c=app", "db=db")
		s.apply()
		s.migratedFirst("b")
	})
	t.Run("on a new machine", func(t *testing.T) {
		s := newShipping(t)
		s.Declare("a="+sharedLogin, "b="+sharedLogin, "db=db")
		s.app(needsDatabase, "plain", migration, container("web"))
		s.apply()
		s.did()
		p := s.OpenBare(project.WithState).Project
		imagetest.Check(imagetest.Must(secret.Forget(p, "db")).Save(p))
		s.apply()
		s.migratedFirst("a")
		s.settled()
	})
	t.Run("by provider", func(t *testing.T) {
		s := newShipping(t)
		on := func(node string) string { return "{name: app, login: shop, providers: {database: " + node + "}}" }
		s.Declare("a="+on("one"), "b="+on("two"), "c="+on("two"), "one=db", "two=db")
		s.app(needsDatabase, "plain", migration, container("web"))
		s.apply()
		s.migratedFirst("a", "b")
	})
	t.Run("in the module", func(t *testing.T) {
		s := newShipping(t)
		s.Declare("a=app", "b=app")
		body := install("plain", store, container("web"), migration)
		s.Module("app", strings.Replace(body, "images: {", "images: {store: 'oci:../../layout:other', ", 1))
		s.apply()
		want := []string{"start a/store", "start a/migrate", "start b/store", "start b/migrate", "start a/web", "start b/web"}
		log := slices.DeleteFunc(s.did(), func(entry string) bool { return strings.HasPrefix(entry, "stop") })
		if !slices.Equal(log, want) {
			t.Errorf("got %q, want %q", log, want)
		}
	})
	t.Run("by instance", func(t *testing.T) {
		s := newShipping(t)
		s.Declare("a=app,{name: blog, module: app}", "b={name: blog, module: app},app")
		s.app("", "plain", migration, container("web"))
		p := s.apply()
		if len(p.Once) != 2 || len(p.Once[0].Copies) != 2 || len(p.Once[1].Copies) != 2 || p.Once[0].ID == p.Once[1].ID {
			t.Errorf("got %+v", p.Once)
		}
		s.settled()
	})
	t.Run("not by instance, with one login", func(t *testing.T) {
		s := newShipping(t)
		s.Declare("a="+sharedLogin, "b={name: green, module: app, login: shop}", "db=db")
		s.app(needsDatabase, "plain", migration, container("web"))
		if p := s.apply(); len(p.Once) != 1 {
			t.Errorf("got %+v", p.Once)
		}
	})
}

func TestNoCopyGoesOnIfAFaultHoldsTheMigrationBack(t *testing.T) {
	s := newShipping(t)
	s.Module("cache", "provides: [cache]\nhealth_checks: [{command: 'test ! -e ill', failure_threshold: 1, retries: 0}]\n"+
		"install: [{id: conf, type: file, path: /cache, content: x}]")
	beside := func(node string) string {
		return node + "=cache,{name: app, login: shop, providers: {cache: " + node + "}}"
	}
	s.Declare(beside("a"), beside("b"), "db=db")
	head := "requires: [database, cache]\nsecrets: {database: /secret}\n"
	s.app(head, "plain", migration, container("web"))
	s.apply()
	s.migratedFirst("a")

	s.Write("a/ill", "")
	s.Remove("a/cache")
	s.app(head, "other", migration, container("web"))
	result, err := s.applyWith(t.Context(), rollout.Options{Batch: 8}, func(*rollout.Rollout) {})
	if log := s.did(); err == nil || len(log) > 0 || len(result.Nodes[1].Held) != 1 {
		t.Fatalf("got %v, %q and %+v", err, log, result.Nodes[1].Held)
	}
	s.Remove("a/ill")
	s.apply()
	s.migratedFirst("a")
}

func TestAMigrationThatWasCutOffWaitsForTheUser(t *testing.T) {
	const slow = "{id: migrate, type: run, image: box, once: true, volumes: ['/flags:/flags'], command: 'test -e /flags/slow && sleep 9; exit 0'}"
	for choice, runners := range map[rollout.UnknownOnce][]string{rollout.RerunUnknown: {"a"}, rollout.AcceptUnknown: nil} {
		t.Run(string(choice), func(t *testing.T) {
			s := newShipping(t)
			s.Declare("a=app", "b=app")
			s.app("", "plain", migration, container("web"))
			s.apply()
			s.did()
			s.Write("a/flags/slow", "")
			s.Write("b/flags/slow", "")
			s.app("", "other", slow, container("web"))
			logging := s.Engine.Before
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			s.Engine.Before = func(verb, _ string) error {
				if verb == "start" {
					interrupt()
				}
				return nil
			}
			result, err := s.applyWith(ctx, rollout.Options{Batch: 1}, func(*rollout.Rollout) {})
			if err == nil || result.Once[0].Outcome != resource.OnceUnknown {
				t.Fatalf("got %v and %+v", err, result.Once)
			}
			s.refuses("the outcome of app.migrate is unknown: it was cut off on a in release 2")
			s.refuses("release 2 gave it to a", "b")
			s.Engine.Before = logging
			s.Remove("a/flags/slow")
			imagetest.Must(s.applyWith(t.Context(), rollout.Options{Batch: 1}, func(r *rollout.Rollout) { r.UnknownOnce = choice }))
			s.migratedFirst(runners...)
			s.settled()
			s.app("", "third", migration, container("web"))
			s.apply()
			s.migratedFirst("a")
		})
	}
}

func TestAMigrationCannotRunInAContainerThatServes(t *testing.T) {
	s := newShipping(t)
	s.Declare("a=app")
	s.app("listens: [{port: 80, from: machine}]\n", "plain", container("web", "ports: ['80']"), "{id: migrate, type: run, container: web, command: x, once: true}")
	_, err := module.Check(t.Context(), s.Folder, module.Options{Progress: s.Progress, Now: time.Now})
	fleettest.RequireError(t, err, fault.Invalid, "app.web would take traffic before a `once` step could run in it")
}

func TestNoRenameRunsAMigrationAgain(t *testing.T) {
	s := newShipping(t)
	s.app(needsDatabase, "plain", migration)
	s.Declare("a=app", "b=db")
	s.apply()
	s.migratedFirst("a")
	s.Declare("a=app", "b={name: store, module: db, renamed_from: db}")
	s.apply()
	s.settled()
	if log := s.did(); len(log) > 0 {
		t.Errorf("the rename did %q", log)
	}
}
