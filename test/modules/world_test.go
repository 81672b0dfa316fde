// Package modules tests resolving through the command line, against real repositories. The
// contract suite runs against olareg, a web server and git-http-backend, and with the tag
// e2e against docker-registry and Gitea.
package modules

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestMain(m *testing.M) { clitest.Main(m, cli.Main) }

// world is a project with one local node, and its repositories.
type world struct {
	t      *testing.T
	folder string
	kind   kind
	// core is the first of the repositories.
	core         *repository
	repositories []*repository
	// on are the node's modules, and rest is further lines of outfit.yaml.
	on, rest string
	env      []string
}

func newWorld(t *testing.T, k kind) *world {
	t.Parallel()
	w := &world{t: t, folder: t.TempDir(), kind: k}
	w.core = w.add("core", k, "")
	return w
}

func onEachKind(t *testing.T, test func(*world)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) { test(newWorld(t, k)) })
	}
}

// add starts a repository, and lists it in the project with some further keys.
func (w *world) add(name string, k kind, keys string) *repository {
	r := &repository{world: w, name: name, keys: keys}
	k.start(r)
	w.repositories = append(w.repositories, r)
	return r
}

func (w *world) path(name string) string { return filepath.Join(w.folder, name) }

func (w *world) write(name, content string) { imagetest.WriteFile(w.path(name), []byte(content)) }

func (w *world) read(name string) string {
	content, _ := os.ReadFile(w.path(name)) // one that is missing is empty
	return string(content)
}

func (w *world) dropCache() { imagetest.Check(os.RemoveAll(w.path(".outfit"))) }

func (w *world) command(args ...string) *exec.Cmd {
	project := fmt.Sprintf("outfit: 1\nname: shop\nnodes: {here: {local: true, root: node, modules: [%s]}}\nrepositories:\n", w.on)
	for _, r := range w.repositories {
		project += fmt.Sprintf("  - {name: %s, source: %s, %s}\n", r.name, r.source, r.keys)
	}
	w.write("outfit.yaml", project+w.rest)
	return clitest.Outfit(w.t, w.folder, w.env, args...)
}

func (w *world) outfit(args ...string) clitest.Result { return clitest.Show(w.t, w.command(args...)) }

// refuses runs a command that must end with code, and leave the lock as it was.
func (w *world) refuses(code int, args ...string) clitest.Result {
	w.t.Helper()
	before := w.read("outfit.lock")
	result := w.outfit(args...).Exits(code)
	if after := w.read("outfit.lock"); after != before {
		w.t.Errorf("the lock was changed:\n%s\nto:\n%s", before, after)
	}
	return result
}

func (w *world) lock() lockfile.Lock {
	return imagetest.Must(lockfile.Parse("outfit.lock", []byte(w.read("outfit.lock"))))
}

// locks runs `outfit lock`, and checks all the versions that result: "app 1.0.0, lib 2.0.0".
func (w *world) locks(want string, flags ...string) clitest.Result {
	w.t.Helper()
	result := w.outfit(append([]string{"lock"}, flags...)...).Exits(0)
	var got []string
	pins := w.lock().Modules
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		got = append(got, name+" "+pins[name].Version.String())
	}
	if strings.Join(got, ", ") != want {
		w.t.Fatalf("the lock has %s, want %s:\n%s", strings.Join(got, ", "), want, result)
	}
	return result
}

// installs applies, and checks what a module wrote: the note that it was published with.
func (w *world) installs(module, want string, flags ...string) {
	w.t.Helper()
	w.outfit(append([]string{"apply", "--yes"}, flags...)...).Exits(0)
	if got := w.read("node/" + module); got != want {
		w.t.Errorf("%s installed %q, want %q", module, got, want)
	}
}

// silently checks that work makes no request.
func (w *world) silently(work func()) {
	w.t.Helper()
	for _, r := range w.repositories {
		r.Take()
	}
	work()
	for _, r := range w.repositories {
		if requests := r.Take(); len(requests) > 0 {
			w.t.Errorf("%s was asked:\n%s", r.name, requests)
		}
	}
}
