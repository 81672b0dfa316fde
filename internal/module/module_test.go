package module

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func write(path, content string) {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
}

// workspace is a project with two repositories on a web server, high and low.
type workspace struct {
	*testing.T
	folder   string
	served   string
	url      string
	now      time.Time
	requests atomic.Int32
	down     atomic.Bool
}

func newWorkspace(t *testing.T) *workspace {
	w := &workspace{T: t, folder: t.TempDir(), served: t.TempDir(), now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.requests.Add(1)
		if w.down.Load() && strings.HasPrefix(r.URL.Path, "/high/") {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		http.FileServer(http.Dir(w.served)).ServeHTTP(rw, r)
	}))
	t.Cleanup(server.Close)
	w.url = server.URL
	for _, name := range []string{"high", "low"} {
		write(filepath.Join(w.served, name, "index.json"), `{"index": 1, "modules": {}}`)
	}
	w.want("{}")
	return w
}

// want has the project's node run web, under some constraints.
func (w *workspace) want(constraints string) {
	write(filepath.Join(w.folder, "outfit.yaml"), fmt.Sprintf(`outfit: 1
name: shop
repositories:
  - {name: low, priority: 1, source: {type: http, http: {url: "%[1]s/low"}}}
  - {name: high, priority: 2, source: {type: http, http: {url: "%[1]s/high"}}}
modules: %s
nodes:
  a: {ssh: 192.0.2.1, modules: [web]}
`, w.url, constraints))
}

func (w *workspace) options(options Options) Options {
	options.Progress = progress.NewLines(io.Discard)
	options.Now = func() time.Time { return w.now }
	return options
}

func (w *workspace) tryPublish(repository, name, version, more string) (Publication, error) {
	folder := w.TempDir()
	write(filepath.Join(folder, "module.yaml"), fmt.Sprintf("name: %s\nversion: %s\n%s", name, version, more))
	publisher := project.Empty(must(project.LayoutOf(w.TempDir())))
	return Publish(w.Context(), publisher, folder, "http-layout:"+filepath.Join(w.served, repository), w.options(Options{}))
}

func (w *workspace) publish(repository, name, version, more string) {
	must(w.tryPublish(repository, name, version, more))
}

func (w *workspace) load(options Options) (*project.Project, error) {
	return Load(w.Context(), w.folder, w.options(options))
}

// wantLocked loads the project, checks its modules, and writes its lock.
func (w *workspace) wantLocked(options Options, want string) *project.Project {
	w.Helper()
	p := must(w.load(options))
	var got []string
	for _, name := range slices.Sorted(maps.Keys(p.Locked.Modules)) {
		pin := p.Locked.Modules[name]
		got = append(got, fmt.Sprint(name, " ", pin.Version, " ", pin.Repository))
	}
	if strings.Join(got, ", ") != want {
		w.Errorf("the modules are %q, want %q", got, want)
	}
	check(p.WriteLock(p.Locked))
	return p
}

func (w *workspace) wantFailure(options Options, kind fault.Kind, want string) {
	w.Helper()
	if _, err := w.load(options); err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), want) {
		w.Errorf("got %v, want an error of kind %d with %q", err, kind, want)
	}
}

func updating(names ...string) Options {
	return Options{Update: lockfile.Update{All: len(names) == 0, Names: names}}
}

func TestAPinStaysAndCostsNoRequestUntilItIsUpdated(t *testing.T) {
	w := newWorkspace(t)
	w.publish("low", "db", "1.0.0", "")
	w.publish("low", "web", "1.0.0", "dependencies: {db: ^1}")
	w.wantLocked(Options{}, "db 1.0.0 low, web 1.0.0 low")

	w.publish("low", "db", "1.1.0", "")
	w.publish("low", "db", "2.0.0", "")
	w.publish("low", "web", "1.1.0", "dependencies: {db: ^1}")
	w.now = w.now.AddDate(1, 0, 0)
	w.requests.Store(0)
	p := w.wantLocked(Options{}, "db 1.0.0 low, web 1.0.0 low")
	if n := w.requests.Load(); n != 0 {
		t.Errorf("%d requests were made", n)
	}

	db := must(Outdated(t.Context(), p, w.options(Options{})))[0]
	if got := fmt.Sprint(db.Current, db.Wanted, db.Latest, len(db.HeldBy)); got != "1.0.0 1.1.0 2.0.0 1" {
		t.Errorf("db is %s", got)
	}
	w.wantLocked(updating("web"), "db 1.0.0 low, web 1.1.0 low")
	w.wantLocked(updating(), "db 1.1.0 low, web 1.1.0 low")
}

func TestTheFirstRepositoryWithANameHidesTheRest(t *testing.T) {
	w := newWorkspace(t)
	w.publish("low", "web", "9.0.0", "")
	w.publish("high", "web", "1.0.0", "")
	w.down.Store(true)
	w.wantFailure(Options{}, fault.Failed, "repository high")

	w.down.Store(false)
	w.want("{web: ^9}")
	w.wantFailure(Options{}, fault.Invalid, "repository high has web 1.0.0")
	w.want("{}")
	p := w.wantLocked(Options{}, "web 1.0.0 high")
	matches := must(Search(t.Context(), p, Query{Words: []string{"WEB"}, RepositoryType: "extensions"}, w.options(Options{})))
	if len(matches) != 2 || matches[0].HiddenBy != "" || matches[1].HiddenBy != "high" {
		t.Errorf("the search found %v", matches)
	}

	write(filepath.Join(w.folder, "modules/web/module.yaml"), "name: web\nversion: 0.1.0")
	w.wantLocked(Options{}, "web 0.1.0 ./modules")
}

func TestALockedVersionWhoseContentChangedIsRefused(t *testing.T) {
	w := newWorkspace(t)
	w.publish("low", "web", "1.0.0", "")
	p := w.wantLocked(Options{}, "web 1.0.0 low")
	if again := must(w.tryPublish("low", "web", "1.0.0", "")); again.Published {
		t.Error("the same content was published twice")
	}
	if _, err := w.tryPublish("low", "web", "1.0.0", "description: other"); err == nil {
		t.Error("a published version was overwritten")
	}

	check(os.RemoveAll(filepath.Join(w.served, "low")))
	w.publish("low", "web", "1.0.0", "description: other")
	w.wantFailure(updating(), fault.Failed, "its content has changed since it was locked")
	check(os.RemoveAll(p.Cache))
	w.wantFailure(Options{}, fault.Failed, "its content has changed since it was locked")
}

func TestOfflineOnlyTheCacheIsUsed(t *testing.T) {
	w := newWorkspace(t)
	w.publish("low", "web", "1.0.0", "")
	p := w.wantLocked(Options{}, "web 1.0.0 low")
	w.requests.Store(0)
	w.wantLocked(Options{Offline: true}, "web 1.0.0 low")

	check(os.RemoveAll(p.Cache))
	w.wantFailure(Options{Offline: true}, fault.Failed, "--offline forbids")
	if unread := must(Check(t.Context(), w.folder, w.options(Options{}))).Unread; len(unread) != 1 {
		t.Errorf("a check left %v unread", unread)
	}
	if n := w.requests.Load(); n != 0 {
		t.Errorf("%d requests were made", n)
	}
}

func TestARequiredModuleIsInstalledOnlyWhileItIsRequired(t *testing.T) {
	w := newWorkspace(t)
	w.publish("low", "cache", "1.0.0", "")
	w.publish("low", "web", "1.0.0", "requires: [cache]")
	p := w.wantLocked(Options{}, "cache 1.0.0 low, web 1.0.0 low")
	if path := must(Why(p, "cache")).Nodes[0].Path; fmt.Sprint(path) != "[web cache]" || !p.Locked.Modules["cache"].Implied {
		t.Errorf("cache is there through %v", path)
	}
	w.publish("low", "web", "2.0.0", "")
	w.wantLocked(updating(), "web 2.0.0 low")
}

func TestALockThatIsNotEnoughIsOutOfDateEvenIfItsRepositoryIsDown(t *testing.T) {
	w := newWorkspace(t)
	w.publish("high", "web", "1.0.0", "")
	w.wantLocked(Options{}, "web 1.0.0 high")
	w.want("{web: ^2}")
	w.down.Store(true)
	w.wantFailure(Options{Locked: true}, fault.Differs, "outfit.lock is out of date")
}
